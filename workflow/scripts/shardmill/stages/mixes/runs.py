"""Sorted runs: records in order of position, written in one pass and merged a window at a time.

`<prefix>.data` holds each record's text and then its tokens; `<prefix>.index` has an ENTRY for
each. A pair of files may hold several runs, one after another.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.formats.documents import batches_of, edges_of

ENTRY = np.dtype(
    [
        ("position", "<i8"),
        ("offset", "<i8"),
        ("row", "<i8"),
        ("member", "<i4"),
        ("label", "<i4"),
        ("text_bytes", "<i4"),
        ("token_bytes", "<i4"),
        ("own_length", "<i4"),
    ]
)
WINDOW_BYTES = 32 << 20
_WRITE_BYTES = 1 << 20
RECORD_OVERHEAD = 250  # bytes of memory for a record's entry and Python objects


class Records(NamedTuple):
    entries: NDArray[Any]
    bodies: list[bytes]

    def sorted(self) -> "Records":
        order = np.argsort(self.entries["position"])
        return Records(self.entries[order], [self.bodies[i] for i in order.tolist()])


def join(batches: list[Records]) -> Records:
    entries = np.concatenate([np.empty(0, ENTRY), *(batch.entries for batch in batches)])
    return Records(entries, [body for batch in batches for body in batch.bodies])


def cut_up(whole: Any, sizes: NDArray[Any]) -> list[bytes]:
    """Bytes, or a view of them."""
    return [whole[start:stop] for start, stop in pairwise(edges_of(sizes).tolist())]


def write_all(file: BinaryIO, pieces: list[bytes], sizes: NDArray[Any]) -> None:
    """A few at a time, since the memory for joining them all would have to be mapped anew."""
    for some in batches_of(edges_of(sizes)[:-1], _WRITE_BYTES):
        file.write(b"".join(pieces[some]))


def weight(entries: NDArray[Any]) -> int:
    """The memory that these records take."""
    return int(_sizes(entries).sum()) + RECORD_OVERHEAD * len(entries)


def _sizes(entries: NDArray[Any]) -> Any:
    return np.add(entries["text_bytes"], entries["token_bytes"], dtype=np.int64)


class RunWriter:
    def __init__(self, data: BinaryIO, index: BinaryIO) -> None:
        self._data, self._index = data, index
        self._offset = self._count = 0
        self.edges = [0]  # between runs, in entries

    def add(self, records: Records) -> None:
        entries, sizes = records.entries.copy(), _sizes(records.entries)
        entries["offset"] = self._offset + np.cumsum(sizes) - sizes
        self._index.write(entries.data)
        write_all(self._data, records.bodies, sizes)
        self._offset += int(sizes.sum())
        self._count += len(entries)

    def end_run(self) -> None:
        if self._count > self.edges[-1]:
            self.edges.append(self._count)


class _Cursor:
    def __init__(self, data: int, index: int, start: int, stop: int, position: int) -> None:
        self._data, self._index, self._stop = data, index, stop
        self._next = bisect_left(
            range(stop), position, start, key=lambda n: self._entries(n, 1)["position"][0]
        )
        self._guess = 16

    def _entries(self, start: int, count: int) -> NDArray[Any]:
        size = min(count, self._stop - start) * ENTRY.itemsize
        return np.frombuffer(_read(self._index, size, start * ENTRY.itemsize), ENTRY)

    def below(self, position: int) -> Records:
        while True:
            entries = self._entries(self._next, self._guess)
            count = int(np.searchsorted(entries["position"], position))
            if count < self._guess:
                break
            self._guess *= 2
        entries, self._next = entries[:count], self._next + count
        if not count:
            return Records(entries, [])
        sizes = _sizes(entries)
        block = _read(self._data, int(sizes.sum()), int(entries["offset"][0]))
        return Records(entries, cut_up(memoryview(block), sizes))


def _read(file: int, size: int, offset: int) -> bytes:
    block = os.pread(file, size, offset)
    while len(block) < size:  # one call gives at most 2 GB
        if not (more := os.pread(file, size - len(block), offset + len(block))):
            raise OSError("a file of the shuffle is cut short")
        block += more
    return block


def merge(
    files: list[tuple[str, str, list[int]]], positions: range, weight_per_position: float
) -> Iterator[Records]:
    """The records at `positions`, in order. `files` gives each data path, index path and edges.

    Positions are shuffled, so windows with equally many of them have about the same weight.
    """
    step = max(1, int(WINDOW_BYTES / max(weight_per_position, 1e-9)))
    opened: list[int] = []
    try:
        cursors = []
        for data, index, edges in files:
            opened += [os.open(data, os.O_RDONLY), os.open(index, os.O_RDONLY)]
            runs = pairwise(edges)
            cursors += [_Cursor(opened[-2], opened[-1], a, b, positions.start) for a, b in runs]
        for start in positions[::step]:
            stop = min(start + step, positions.stop)
            yield join([cursor.below(stop) for cursor in cursors]).sorted()
    finally:
        for file in opened:
            os.close(file)
