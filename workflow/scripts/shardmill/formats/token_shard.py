"""Token shards: a headerless little-endian .bin with a Megatron .idx beside it.

The .idx holds a header, each sequence's length (int32) and byte offset (int64), and the number of
each document's first sequence (int64). Shardmill writes one sequence per document.
"""

import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents

MASK = ".mask"  # beside a .bin, a byte for each token: 1 where it has loss
_MAGIC = b"MMIDIDX\0\0"
_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents + 1
_DTYPE_CODES = {"uint16": 8, "int32": 4}
_INDEX_ROWS = 1 << 20  # handled at a time, so that memory does not follow the shard


def endings(has_mask: bool) -> list[str]:
    return [".bin", ".idx", MASK] if has_mask else [".bin", ".idx"]


class Index(NamedTuple):
    """An .idx on disk. Its tables are read by range."""

    path: str
    dtype: str
    sequences: int

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return self._read("<i4", _HEADER.size, start, stop)

    def byte_offsets(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return self._read("<i8", _HEADER.size + 4 * self.sequences, start, stop)

    def length_blocks(self) -> Iterator[NDArray[np.int64]]:
        for start in range(0, self.sequences, _INDEX_ROWS):
            yield self.lengths(start, start + _INDEX_ROWS)

    def _read(self, dtype: str, table: int, start: int, stop: int | None) -> NDArray[np.int64]:
        count = max(0, (self.sequences if stop is None else min(stop, self.sequences)) - start)
        offset = table + start * np.dtype(dtype).itemsize
        return np.fromfile(self.path, dtype, count, offset=offset).astype(np.int64, copy=False)


def read_index(path: str) -> Index:
    with open(path, "rb") as file:
        magic, version, code, sequences, _ = _HEADER.unpack(
            file.read(_HEADER.size).ljust(_HEADER.size)
        )
    dtypes = {code: dtype for dtype, code in _DTYPE_CODES.items()}
    if (magic, version) != (_MAGIC, 1):
        raise ShardmillError(f"{path} is not a Megatron index: its header is wrong.")
    if code not in dtypes:
        raise ShardmillError(
            f"{path} has dtype code {code}; token ids are uint16 (8) or int32 (4)."
        )
    # The document table is not checked: GPT-NeoX writes it short.
    if os.path.getsize(path) < _HEADER.size + 12 * sequences:
        raise ShardmillError(f"{path} is cut short: it cannot hold {sequences:,} sequences.")
    return Index(path, dtypes[code], sequences)


def read_document(prefix: str, number: int) -> NDArray[Any]:
    index = read_index(f"{prefix}.idx")
    lengths, offsets = index.lengths(number, number + 1), index.byte_offsets(number, number + 1)
    if not len(lengths) or min(lengths[0], offsets[0]) < 0:
        raise ShardmillError(f"{prefix}.idx has no document {number:,}. Run `shardmill verify`.")
    return np.fromfile(f"{prefix}.bin", index.dtype, int(lengths[0]), offset=int(offsets[0]))


def read_mask(prefix: str, number: int) -> NDArray[np.uint8]:
    """Of one document. Without a mask, every token has loss."""
    index = read_index(f"{prefix}.idx")
    length = int(index.lengths(number, number + 1)[0])
    if not os.path.exists(prefix + MASK):
        return np.ones(length, np.uint8)
    start = int(index.byte_offsets(number, number + 1)[0]) // np.dtype(index.dtype).itemsize
    return np.fromfile(prefix + MASK, np.uint8, length, offset=start)


def has_own_document_table(index: Index) -> bool:
    """Whether each sequence is one document, as Shardmill writes it, and nothing follows."""
    count = index.sequences + 1
    with open(index.path, "rb") as file:
        *_, declared = _HEADER.unpack(file.read(_HEADER.size))
        file.seek(12 * index.sequences, os.SEEK_CUR)
        for start in range(0, count, _INDEX_ROWS):
            numbers = np.arange(start, min(start + _INDEX_ROWS, count), dtype="<i8").tobytes()
            if file.read(len(numbers)) != numbers:
                return False
        return declared == count and not file.read(1)


class TokenShardWriter:
    def __init__(self, bin_file: BinaryIO, index_path: str, dtype: str) -> None:
        self._bin = bin_file
        self._index = open(index_path, "wb")  # noqa: SIM115
        self._index.seek(_HEADER.size)
        self._dtype = dtype
        self._documents = self._tokens = 0

    def add(self, documents: Documents) -> None:
        assert documents.ids.dtype == self._dtype
        self._bin.write(documents.ids.data)
        self._index.write(documents.lengths.astype("<i4").data)
        self._documents += len(documents.lengths)
        self._tokens += len(documents.ids)

    def close(self) -> dict[str, Any]:
        """Complete the index, and return the shard's counts."""
        self._bin.close()
        count, width = self._documents, np.dtype(self._dtype).itemsize
        with self._index as file:
            file.flush()
            offset = 0
            for lengths in Index(file.name, self._dtype, count).length_blocks():
                ends = offset + np.cumsum(lengths * width)
                file.write((ends - lengths * width).data)
                offset = ends[-1]
            for start in range(0, count + 1, _INDEX_ROWS):
                file.write(np.arange(start, min(start + _INDEX_ROWS, count + 1), dtype="<i8").data)
            file.seek(0)
            file.write(_HEADER.pack(_MAGIC, 1, _DTYPE_CODES[self._dtype], count, count + 1))
        return {"documents": count, "tokens": self._tokens}
