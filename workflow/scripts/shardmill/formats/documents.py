"""A batch of tokenized documents as two flat arrays, with no Python object per token."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

NO_LABEL = -100  # what PyTorch's loss ignores


class Documents(NamedTuple):
    ids: NDArray[Any]  # every document's ids, end to end
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, each: list[NDArray[Any]]) -> "Documents":
        return cls(np.concatenate(each), np.fromiter(map(len, each), np.int64, len(each)))

    def select(self, wanted: NDArray[np.bool_]) -> "Documents":
        if wanted.all():
            return self
        if not wanted.any():
            return Documents(self.ids[:0], self.lengths[:0])
        return Documents(self.ids[np.repeat(wanted, self.lengths)], self.lengths[wanted])

    def framed(self, bos: Sequence[int], eos: Sequence[int], dtype: str) -> "Documents":
        """Each document between `bos` and `eos`, as `dtype`."""
        lengths = self.lengths + len(bos) + len(eos)
        ends = np.cumsum(lengths)
        ids = np.empty(lengths.sum(), dtype)
        is_text = np.ones(len(ids), bool)
        for starts, tokens in ((ends - lengths, bos), (ends - len(eos), eos)):
            for offset, token in enumerate(tokens):
                ids[starts + offset] = token
                is_text[starts + offset] = False
        ids[is_text] = self.ids.astype(dtype, copy=False)
        return Documents(ids, lengths)

    def each(self) -> list[NDArray[Any]]:
        return np.split(self.ids, np.cumsum(self.lengths))[:-1]


class Ranges:
    """Things of known sizes, end to end."""

    def __init__(self, sizes: list[int]) -> None:
        self.starts = list(accumulate(sizes, initial=0))
        self.total = self.starts[-1]

    def find(self, position: int) -> tuple[int, int]:
        """The thing that holds a position, and the position within it."""
        index = bisect_right(self.starts, position) - 1
        return index, position - self.starts[index]


def read_rest(file: BinaryIO, dtype: str) -> Iterator[NDArray[Any]]:
    """The ids from here to the end of the file, in batches."""
    while block := file.read(8 << 20):
        yield np.frombuffer(block, dtype)


def edges_of(sizes: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of these things starts, end to end, and where the last stops."""
    edges = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=edges[1:])
    return edges


def batches_of(starts: NDArray[np.int64], size: int) -> Iterator[slice]:
    """Of the things that start within each stretch of this size."""
    firsts = np.flatnonzero(np.diff(starts // size, prepend=-1)).tolist()
    return map(slice, firsts, [*firsts[1:], len(starts)])
