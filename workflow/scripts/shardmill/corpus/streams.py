"""Open a shard's bytes: hashed on the way in, and decompressed.

Every stream of a file is read, and a cut or damaged one is an error. `lzma.open` and `bz2.open`
would take a damaged stream, or padding, for the end of the file.
"""

import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

from shardmill.corpus.readers import BATCH_BYTES, UnreadableError
from shardmill.overlap import ahead

_STEP_BYTES = 1 << 16  # a decompressor takes this much at a time


class _EnoughError(BaseException):
    """Passes through a decompressor without being taken for damage."""


class HashingReader(io.RawIOBase):
    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._sha256 = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer) or 0
        self._sha256.update(memoryview(buffer)[:count])
        return count

    def tell(self) -> int:
        return self._file.tell()

    def sha256(self) -> str:
        """The whole file's hash, with any bytes that the reader left unread."""
        while self.read(BATCH_BYTES):
            pass
        return self._sha256.hexdigest()


class BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest, self._position = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count

    def tell(self) -> int:
        return self._position


def open_stream(raw: io.RawIOBase, compression: str, threads: int = 1) -> io.BufferedReader:
    if compression:
        blocks = _unpacked(iter(partial(raw.read, _STEP_BYTES), b""), compression, BATCH_BYTES)
        raw = BlockReader(ahead(blocks, threads))
    return io.BufferedReader(raw, 1 << 16)


def unpack_start(file: BinaryIO, compression: str, wanted: int) -> tuple[bytes, int | None]:
    """The first bytes unpacked, and how many stored ones they took: None if there are no more."""
    content, taken = bytearray(), 0

    def steps() -> Iterator[bytes]:
        nonlocal taken
        # A decompressor asks for more only once it has unpacked all that it had.
        while len(content) < wanted:
            if not (step := file.read(4096)):
                return
            taken += len(step)
            yield step
        raise _EnoughError

    with suppress(_EnoughError):
        for block in _unpacked(steps(), compression, 4096) if compression else steps():
            content += block
            if len(content) > 2 * wanted + (1 << 20):
                raise _EnoughError
        return bytes(content), None
    return bytes(content), taken


def _unpacked(steps: Iterator[bytes], compression: str, size: int) -> Iterator[bytes]:
    stream = _decompressor(steps, compression)
    while True:
        try:
            block = stream.read(size)
        except Exception as error:  # each library has its own
            raise UnreadableError(
                f"the {compression} data is cut short or damaged ({error}). Get the file again"
            ) from error
        if not block:
            return
        yield block


def _decompressor(steps: Iterator[bytes], compression: str) -> Any:
    start: Callable[[], Any]
    if compression == "gzip":
        from isal import igzip

        return igzip.open(BlockReader(steps))
    if compression == "zstd":
        zstd = zstd_module()

        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
        start = partial(zstd.ZstdDecompressor, options=options)
    elif compression == "xz":
        import lzma

        start = lzma.LZMADecompressor
    else:
        import bz2

        start = bz2.BZ2Decompressor
    padding = b"" if compression == "zstd" else b"\0"
    return BlockReader(_every_stream(steps, start, padding))


def _every_stream(
    steps: Iterator[bytes], start: Callable[[], Any], padding: bytes
) -> Iterator[bytes]:
    stream = start()
    for data in steps:
        while data or not (stream.eof or stream.needs_input):
            if stream.eof:
                if not (data := data.lstrip(padding)):
                    break
                stream = start()
            if block := stream.decompress(data, BATCH_BYTES):
                yield block
            data = stream.unused_data
    if not stream.eof:
        raise EOFError("it ends inside a stream")


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
