"""Read the first rows of a local or remote file, and tell what share of it they are."""

import io
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from msgspec.structs import replace

from shardmill.corpus.read import ShardReader
from shardmill.corpus.readers import Rows, UnreadableError
from shardmill.corpus.shard import Shard
from shardmill.corpus.streams import _decompressor
from shardmill.errors import ShardmillError
from shardmill.fetch.download import DownloadSpec, get_whole
from shardmill.fetch.network import locate, with_retries
from shardmill.urls import is_http

MOST_BYTES = 64 << 20  # of one file, when its first row is longer than was asked for
_REMOTE_BLOCK = 1 << 18
_STEP = 4 << 10  # how finely the place in a compressed file is known


class Head(NamedTuple):
    texts: list[str]  # one for each row that was read; empty for a dropped one
    bad_rows: int
    share: float | None  # of the file's rows, if that can be told
    cut: float = 1  # of a file that is one document, the share of it in `texts`


class NotSampledError(ShardmillError):
    """The file may be sound, but cannot be looked into cheaply."""


def stored_size(shard: Shard) -> int | None:
    return shard.remote.size if shard.remote else os.path.getsize(shard.path)


def read_head(shard: Shard, address: str, budget: int, skip_bad_rows: bool) -> Head:
    """About `budget` bytes of text, from the file's first row whatever the shard's slice."""
    if (size := stored_size(shard)) == 0:
        return Head([], 0, 1)
    if os.path.isfile(shard.path) and os.path.getsize(shard.path) == size:
        address = ""  # a build has downloaded it
    take = {"parquet": _parquet, "arrow": _arrow, "python": _by_reader}.get(shard.format, _stream)
    source = _File(replace(shard, start=0, stop=None), address, budget, skip_bad_rows)
    try:
        return with_retries(address, lambda: take(source)) if address else take(source)
    except (UnreadableError, OSError) as error:
        raise ShardmillError(f"{shard.origin}: {error}.") from None


class _File(NamedTuple):
    shard: Shard
    address: str  # empty if it is on disk
    budget: int
    skip_bad_rows: bool

    def open(self, seekable: bool) -> BinaryIO:
        if not self.address:
            return open(self.shard.path, "rb")
        system, path = locate(self.address)
        # Not every web server gives ranges, but a stream can be dropped at any point.
        streamed = is_http(self.address) and not seekable
        file: BinaryIO = system.open(path, block_size=0 if streamed else _REMOTE_BLOCK)
        if seekable:
            try:  # fsspec raises this for a server that ignores ranges
                file.seek(-1, os.SEEK_END)
                file.read(1)
            except ValueError:
                raise NotSampledError("its server does not send parts of a file") from None
            file.seek(0)
        return file

    def texts(self, file: Any, budget: float) -> tuple[list[str], int, bool]:
        """The rows' texts, how many were bad, and whether they are all that `file` has."""
        module = import_module(f"shardmill.corpus.readers.{self.shard.format}")
        reader = _GivenRows(self, module.read(file, self.shard))
        texts: list[str] = []
        for batch in reader:
            texts += batch.texts
            budget -= sum(map(len, batch.texts)) + 32 * len(batch.texts)
            if budget < 0:
                return texts, reader.dropped["bad_row"], False
        return texts, reader.dropped["bad_row"], True


class _GivenRows(ShardReader):
    def __init__(self, file: _File, rows: Iterable[Rows]) -> None:
        super().__init__(file.shard, (lambda _: None) if file.skip_bad_rows else None)
        self._rows = rows

    def _read(self) -> Iterator[Rows]:
        return iter(self._rows)


def _parquet(source: _File) -> Head:
    import pyarrow.parquet as pq

    with source.open(seekable=True) as file:
        texts, bad, whole = source.texts(file, source.budget)
        return Head(texts, bad, 1 if whole else len(texts) / pq.read_metadata(file).num_rows)


def _arrow(source: _File) -> Head:
    import pyarrow as pa

    with source.open(seekable=True) as file:
        texts, bad, whole = source.texts(file, source.budget)
        if whole:
            return Head(texts, bad, 1)
        # Arrow has no count of rows, so see how far into the file the first batches reach.
        file.seek(0)
        file.seek(8 * (file.read(6) == b"ARROW1"))  # the file format wraps a stream
        rows = 0
        for batch in pa.ipc.open_stream(file):
            if (rows := rows + len(batch)) >= len(texts):
                break
        size = stored_size(source.shard)
        return Head(texts, bad, size and len(texts) / rows * file.tell() / size)


def _by_reader(source: _File) -> Head:
    shard = source.shard
    with tempfile.TemporaryDirectory() as folder:
        if source.address and shard.remote:
            if shard.remote.size is None or shard.remote.size > source.budget:
                raise NotSampledError("a `reader` needs the whole file, which is not downloaded")
            path = f"{folder}/{os.path.basename(shard.path)}"
            get_whole(DownloadSpec(shard.source, shard.remote, path), source.address, path)
            shard = replace(shard, path=path)
        texts, bad, whole = source._replace(shard=shard).texts(None, source.budget)
    return Head(texts, bad, 1 if whole else None)


def _stream(source: _File) -> Head:
    shard, budget, size = source.shard, source.budget, stored_size(source.shard)
    is_one_document = shard.format == "text" and not shard.per_line
    while True:
        with source.open(seekable=False) as file:
            content, consumed = _start(file, shard.compression, budget)
        if consumed is None:
            rows, share = content, 1.0
            break
        if rows := _whole_rows(content, shard):
            share = len(rows) / len(content) * consumed / size if size else 0
            break
        if (budget := budget * 8) > MOST_BYTES:
            raise NotSampledError(f"its first row is longer than {len(content) >> 20} MiB")
    texts, bad, _ = source.texts(io.BufferedReader(io.BytesIO(rows)), float("inf"))
    if is_one_document and share:
        return Head(texts, bad, 1, share)
    return Head(texts, bad, share or None)


class _Trickle(io.RawIOBase):
    """Gives a decompressor a little at a time, so that what it has taken is what it has used."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.given = 0
        self.failed = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.failed = True
        block = self._file.read(min(len(buffer), _STEP))
        self.failed = False
        buffer[: len(block)] = block
        self.given += len(block)
        return len(block)


def _start(file: BinaryIO, compression: str, budget: int) -> tuple[bytes, int | None]:
    """The first bytes unpacked, and how many stored ones they took: None if there are no more."""
    raw = _Trickle(file)
    read = _decompressor(raw, compression).read1 if compression else raw.read
    content = bytearray()
    while True:
        given = raw.given
        try:
            block = read(_STEP)
        except Exception as error:  # each library has its own
            if raw.failed:  # the disk's or the network's fault, not the data's
                raise
            raise UnreadableError(
                f"the {compression} data is cut short or damaged ({error}). Get the file again"
            ) from None
        if not block:
            return bytes(content), None
        # It asks for more only once it has unpacked all that it had, also where blocks are large.
        if (len(content) >= budget and raw.given > given) or len(content) > MOST_BYTES:
            return bytes(content), given
        content += block


def _whole_rows(content: bytes, shard: Shard) -> bytes:
    """The start of a file without the row that it ends in."""
    if shard.format == "json_any" and re.match(
        rb"(?:\xef\xbb\xbf)?\s*(?:\[|\{[ \t]*[\r\n])", content
    ):
        return _whole_values(content)
    end = content.rfind(b"\n") + 1 or content.rfind(b"\r") + 1
    if shard.format == "table" and shard.quotes:
        quotes = content.count(b'"', 0, end)
        while quotes % 2:  # that line break is inside a cell
            before = content.rfind(b"\n", 0, end - 1) + 1
            quotes, end = quotes - content.count(b'"', before, end), before
        return content[:end] if content.count(b"\n", 0, end) > 1 else b""
    if shard.format == "text" and not shard.per_line:
        end = max(end, content.rfind(b" "))
    return content[:end]


def _whole_values(content: bytes) -> bytes:
    text, parse = content.decode("latin-1"), json.JSONDecoder(parse_int=str).raw_decode
    opening = re.match(r"(?:\xef\xbb\xbf)?\s*(\[?)", text)
    assert opening
    between, position, end = re.compile(r"[\s,]*"), opening.end(), 0
    with suppress(ValueError, RecursionError):
        while gap := between.match(text, position):
            end = position = parse(text, gap.end())[1]
    return content[:end] + b"]" * bool(end and opening[1])
