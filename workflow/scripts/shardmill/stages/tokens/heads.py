"""Read the first rows of a local or remote file, and tell what share of it they are."""

import io
import os
import tempfile
from typing import Any, BinaryIO, NamedTuple

from msgspec.structs import replace

from shardmill.corpus.compose import Composer
from shardmill.corpus.filters import Filters
from shardmill.corpus.filters.pages import RowError
from shardmill.corpus.read import FileReader, skip
from shardmill.corpus.readers import BATCH_BYTES, UnreadableError
from shardmill.corpus.readers.any_type import no_rows
from shardmill.corpus.shard import FileRange
from shardmill.corpus.streams import open_stream, unpack_start
from shardmill.errors import ShardmillError
from shardmill.fetch.download import DownloadSpec, get_whole
from shardmill.network import WAITS, locate, with_retries
from shardmill.urls import is_http

MOST_BYTES = 64 << 20  # of one file, when its first row is longer than was asked for
_REMOTE_BLOCK = 1 << 18


class Head(NamedTuple):
    texts: list[str]  # one for each row that was read; empty for a dropped one
    bad_rows: int
    share: float | None  # of the file's rows, if that can be told
    cut: float = 1  # of a file that is one document, the share of it in `texts`
    filtered: dict[int, tuple[str, str]] = {}  # by row: the reason, and the text


class NotSampledError(ShardmillError):
    """The file may be sound, but cannot be looked into cheaply."""


class _Start(io.BytesIO):
    """The start of a file. A reader that needs more is stopped, so it never sees half a row."""

    was_stopped = False

    def read(self, size: int | None = -1) -> bytes:
        if size and self.tell() + size > len(self.getbuffer()):
            self._stop()
        return super().read(size)

    def readline(self, size: int | None = -1) -> bytes:
        if not (line := super().readline(size)).endswith(b"\n"):
            self._stop()
        return line

    def _stop(self) -> None:
        self.was_stopped = True
        raise EOFError

    def peek(self) -> bytes:
        return bytes(self.getbuffer()[self.tell() :][: 1 << 16])


def _opened(content: bytes) -> io.BufferedReader:
    return open_stream(io.BytesIO(content), "")  # type: ignore[arg-type]


class HeadReader:
    """About `budget` bytes of text, from the file's first row whatever the range."""

    def __init__(
        self, source: FileRange, address: str, budget: int, skip_bad_rows: bool, filters: Filters
    ) -> None:
        self._source = replace(source, start=0, stop=None, carried=filters.fields)
        self._size, self._filters = source.stored_bytes(), filters
        is_here = os.path.isfile(source.path) and os.path.getsize(source.path) == self._size
        self._address = "" if is_here else address
        self._budget, self._on_bad_row = budget, skip if skip_bad_rows else None
        self._done = 0.0  # as the reader told it, at the last row that was taken

    def read(self) -> Head:
        ways = {"parquet": self._columns, "arrow": self._columns, "python": self._by_reader}
        ways["zip"] = self._zip
        take = ways.get(self._source.archive or self._source.format, self._stream)
        try:
            if self._size == 0:
                return Head(list(no_rows(self._source)), 0, 1)  # type: ignore[arg-type]
            return with_retries(self._address, take, waits=WAITS[:1]) if self._address else take()
        except (UnreadableError, OSError) as error:
            raise ShardmillError(f"{self._source.origin}: {error}.") from None

    def _open(self, seekable: bool) -> BinaryIO:
        if not self._address:
            return open(self._source.path, "rb")
        system, path = locate(self._address)
        # Not every web server gives ranges, but a stream can be dropped at any point.
        streamed = is_http(self._address) and not seekable
        file: BinaryIO = system.open(path, block_size=0 if streamed else _REMOTE_BLOCK)
        if seekable:
            try:  # fsspec raises this for a server that ignores ranges
                file.seek(-1, os.SEEK_END)
                file.read(1)
            except ValueError:
                raise NotSampledError("its server does not send parts of a file") from None
            file.seek(0)
        return file

    def _texts(self, file: Any, budget: float) -> tuple[Head, int]:
        """Its `share` is 1 or None. Also how far into the file these rows reach."""
        texts, bad, reached = list[str](), 0, 0
        reader = FileReader(self._source, self._on_bad_row, unpacked=file)
        composer = Composer(self._source, self._filters.masked) if self._source.whole_rows else None
        filtered: dict[int, tuple[str, str]] = {}
        try:
            for batch in reader.texts(composer):
                position = file.tell() if file else reached + 1
                if budget < 0 and (position != reached or not isinstance(file, _Start)):
                    break
                edited, reasons = self._filters.apply(batch.texts, batch.fields)
                filtered |= {len(texts) + i: (why, batch.texts[i]) for i, why in reasons.items()}
                texts += edited
                reached, self._done = position, reader.done
                bad += list(batch.dropped.values()).count("bad_row")
                budget -= sum(map(len, batch.texts)) + 32 * len(batch.texts)
            else:
                return Head(texts, bad, 1, filtered=filtered), reached
        except RowError as error:
            row = len(texts) + error.index
            raise ShardmillError(f"{self._source.origin}, row {row}: {error}.") from None
        except (EOFError, ShardmillError):  # a library may take the stop for damage
            if not getattr(file, "was_stopped", False):
                raise
        return Head(texts, bad, None, filtered=filtered), reached

    def _zip(self) -> Head:
        with self._open(seekable=True) as file:
            head, _ = self._texts(file, self._budget)
        return head._replace(share=head.share or self._done)

    def _columns(self) -> Head:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._open(seekable=True) as file:
            head, _ = self._texts(file, self._budget)
            if head.share or not self._size:
                return head
            if self._source.format == "parquet":
                return head._replace(share=len(head.texts) / pq.read_metadata(file).num_rows)
            # Arrow has no count of rows, so see how far into the file the first batches reach.
            file.seek(0)
            file.seek(8 if file.read(6) == b"ARROW1" else 0)  # the file format wraps a stream
            rows = 0
            for batch in pa.ipc.open_stream(file):
                if (rows := rows + len(batch)) >= len(head.texts):
                    break
            return head._replace(share=len(head.texts) / rows * file.tell() / self._size)

    def _by_reader(self) -> Head:
        with tempfile.TemporaryDirectory() as folder:
            if self._address and (remote := self._source.remote):
                if remote.size is None or remote.size > self._budget:
                    raise NotSampledError(
                        "a `reader` needs the whole file, which is not downloaded"
                    )
                path = f"{folder}/{os.path.basename(self._source.path)}"
                get_whole(DownloadSpec("", remote, path), self._address, path)
                self._source = replace(self._source, path=path)
            return self._texts(None, self._budget)[0]

    def _stream(self) -> Head:
        wanted = self._budget + BATCH_BYTES  # the reader's last block is lost
        while wanted <= MOST_BYTES:
            with self._open(seekable=False) as file:
                content, taken = unpack_start(file, self._source.compression, wanted)
            whole = _opened(content)
            if taken is None and len(content) <= self._budget // 8:
                return self._texts(whole, float("inf"))[0]
            per_byte = (taken or self._size or 0) / len(content) / (self._size or float("inf"))
            if self._source.is_one_document:
                end = max(content.rfind(b"\n"), content.rfind(b" ")) if taken else len(content)
                if end > 0 and per_byte:
                    return self._texts(_opened(content[:end]), 0)[0]._replace(cut=end * per_byte)
            else:
                head, reached = self._texts(_Start(content) if taken else whole, self._budget)
                if head.texts or head.share:
                    return head._replace(share=head.share or reached * per_byte or None)
            wanted *= 8
        raise NotSampledError(f"its first row is longer than {wanted >> 23} MiB")
