"""One gzip member from blocks that were compressed apart, so that threads cannot change a byte.

Each block is raw deflate that ends on a byte. It cannot refer to the last, so make them large.
"""

import struct
import zlib
from typing import BinaryIO, NamedTuple

import isal
from isal import isal_zlib

# ISA-L's levels 1 and 2 now and then give other bytes for the same input, so they are never used.
FAST_LEVEL = 3

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate; no name, time or system
_LAST_BLOCK = b"\x03\0"  # empty, and marked final


class GzipBlock(NamedTuple):
    deflated: bytes
    crc: int
    size: int


def compress_block(content: bytes, level: int) -> GzipBlock:
    """Releases the GIL."""
    compressor = (
        isal_zlib.compressobj(FAST_LEVEL, wbits=-15)
        if level <= FAST_LEVEL
        else zlib.compressobj(level, wbits=-15)
    )
    deflated = compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
    return GzipBlock(deflated, isal_zlib.crc32(content), len(content))


def compressor_version(level: int) -> dict[str, str]:
    return (
        {"isal": isal.__version__} if level <= FAST_LEVEL else {"zlib": zlib.ZLIB_RUNTIME_VERSION}
    )


class GzipWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._crc = self._size = 0
        file.write(_HEADER)

    def add(self, block: GzipBlock) -> None:
        self._file.write(block.deflated)
        self._crc = isal_zlib.crc32_combine(self._crc, block.crc, block.size)
        self._size += block.size

    def close(self) -> int:
        """Complete the member, and return the size of its content."""
        self._file.write(_LAST_BLOCK + struct.pack("<II", self._crc, self._size % 2**32))
        self._file.close()
        return self._size
