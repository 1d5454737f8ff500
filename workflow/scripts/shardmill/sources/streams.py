"""Open a shard's bytes: hashed on the way in, and decompressed.

Each decompressor here reads every member of its file and raises on a cut one. Several faster or
better-known ones return short data instead.
"""

import hashlib
import io
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill.overlap import ahead
from shardmill.sources.readers import BATCH_BYTES, UnreadableError

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz", ".bz2": "bz2"}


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

    def sha256(self) -> str:
        """The whole file's hash, with any bytes that the reader left unread."""
        while self.read(BATCH_BYTES):
            pass
        return self._sha256.hexdigest()


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def open_stream(raw: io.RawIOBase, compression: str, in_thread: bool) -> io.BufferedReader:
    if compression:
        blocks = _decompressed_blocks(io.BufferedReader(raw, 1 << 18), compression)
        raw = _BlockReader(ahead(blocks) if in_thread else blocks)
    return io.BufferedReader(raw, 1 << 16)


def _decompressed_blocks(file: BinaryIO, compression: str) -> Iterator[bytes]:
    stream = _decompressor(file, compression)
    while True:
        try:
            block = stream.read(BATCH_BYTES)
        except Exception as error:  # each library has its own
            raise UnreadableError(
                f"the {compression} data is cut short or damaged ({error}). Get the file again"
            ) from None
        if not block:
            return
        yield block


def _decompressor(file: BinaryIO, compression: str) -> Any:
    if compression == "gzip":
        from isal import igzip

        return igzip.open(file)
    if compression == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})
    if compression == "xz":
        import lzma

        return lzma.open(file)
    import bz2

    return bz2.open(file)
