"""Anyone's Megatron or GPT-NeoX token file: an .idx beside one .bin, or beside numbered pieces.

Pieces (`document-00000-of-00020.bin`, ...) are one .bin cut at byte counts, so a row or even an id
may begin in one and end in the next. A row is one sequence of the index.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError, some
from shardmill.formats.documents import Documents, batches_of, edges_of
from shardmill.formats.token_shard import read_index

_INDEX_ROWS = 1 << 18  # handled at a time
_ROW_TOKENS = 16  # what a row counts for by itself, which bounds a batch of tiny rows


class ByteRange(NamedTuple):
    """A range of bytes in one piece."""

    path: str
    start: int
    stop: int


class TokenFile:
    """Opening it checks the files' sizes against the index's last row, and reads no id."""

    def __init__(self, prefix: str) -> None:
        if not os.path.isfile(f"{prefix}.idx"):
            raise ShardmillError(f"{prefix}.idx does not exist under {os.getcwd()}.")
        self.index = read_index(f"{prefix}.idx")
        self.rows = self.index.sequences
        self._width = np.dtype(self.index.dtype).itemsize
        self._sizes = {path: os.path.getsize(path) for path in _find_pieces(prefix)}
        self._bytes = sum(self._sizes.values())

        described = 0
        if self.rows:
            last = self.rows - 1
            described = self.index.byte_offsets(last)[0] + self.index.lengths(last)[0] * self._width
        if described != self._bytes:
            raise ShardmillError(
                f"{self.index.path} does not match {some(list(self._sizes), 3)}: it describes "
                f"{described:,} bytes of ids, and there are {self._bytes:,}. A file is missing, "
                "cut short or from another dataset."
            )

    def check_first_rows(self) -> None:
        """All of a small index. The rest of a large one is checked as it is read."""
        self._checked_lengths(0, min(self.rows, _INDEX_ROWS))

    def spans(self, start: int, stop: int) -> list[ByteRange]:
        """Where the rows from `start` up to `stop` are."""
        first, end = self._offset(start), self._offset(stop)
        if not 0 <= first <= end <= self._bytes:
            raise self._damaged(start)
        return self._byte_spans(first, end)

    def batches(self, start: int, stop: int, batch_tokens: int) -> Iterator[Documents]:
        """The rows from `start` up to `stop`, each one whole."""
        position = self._offset(start)
        for row in range(start, stop, _INDEX_ROWS):
            block = self._checked_lengths(row, min(row + _INDEX_ROWS, stop))
            costs = block + _ROW_TOKENS
            for lengths in map(block.__getitem__, batches_of(edges_of(costs)[:-1], batch_tokens)):
                end = position + int(lengths.sum()) * self._width
                content = b"".join(map(_read, self._byte_spans(position, end)))
                yield Documents(np.frombuffer(content, self.index.dtype), lengths)
                position = end

    def _offset(self, row: int) -> int:
        if row == self.rows:
            return self._bytes
        return int(self.index.byte_offsets(row, row + 1)[0]) if row else 0

    def _checked_lengths(self, start: int, stop: int) -> NDArray[np.int64]:
        """The rows' lengths, if each row ends where the next begins."""
        lengths = self.index.lengths(start, stop)
        offsets = np.append(self.index.byte_offsets(start, stop), self._offset(stop))
        wrong = (lengths < 0) | (np.diff(offsets) != lengths * self._width)
        wrong |= offsets[1:] > self._bytes
        if wrong.any() or offsets[0] != self._offset(start):
            raise self._damaged(start + int(wrong.argmax()))
        return lengths

    def _byte_spans(self, start: int, stop: int) -> list[ByteRange]:
        spans = []
        for path, size in self._sizes.items():
            if max(start, 0) < min(stop, size):
                spans.append(ByteRange(path, max(start, 0), min(stop, size)))
            start, stop = start - size, stop - size
        return spans

    def _damaged(self, row: int) -> ShardmillError:
        return ShardmillError(
            f"{self.index.path} is damaged: its offsets and lengths disagree from row {row:,}. "
            "Download or write it again."
        )


def _read(span: ByteRange) -> bytes:
    with open(span.path, "rb") as file:
        file.seek(span.start)
        content = file.read(span.stop - span.start)
    if len(content) != span.stop - span.start:
        raise ShardmillError(f"{span.path} is shorter than it was. Run again once it is complete.")
    return content


def _find_pieces(prefix: str) -> list[str]:
    if os.path.isfile(f"{prefix}.bin"):
        return [f"{prefix}.bin"]
    folder, stem = os.path.split(prefix)
    pattern = re.compile(rf"{re.escape(stem)}-(\d+)-of-(\d+)\.bin")
    found = sorted(filter(None, map(pattern.fullmatch, os.listdir(folder or "."))), key=_number)
    if not found:
        raise ShardmillError(
            f"{prefix}.idx has neither {stem}.bin nor pieces such as {stem}-00000-of-00020.bin "
            "beside it."
        )
    numbers, totals = set(map(_number, found)), {int(match[2]) for match in found}
    if len(totals) > 1 or len(numbers) < len(found):
        raise ShardmillError(f"{prefix}-*.bin are pieces of more than one set. Keep one.")
    # Sets count from 0 or from 1, so only the sizes can tell that an end is missing.
    if missing := [number for number in range(1, totals.pop()) if number not in numbers]:
        raise ShardmillError(f"{prefix}-*.bin lacks the piece(s) numbered {some(missing)}.")
    return [os.path.join(folder, match[0]) for match in found]


def _number(piece: re.Match[str]) -> int:
    return int(piece[1])
