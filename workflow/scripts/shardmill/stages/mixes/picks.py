"""The selection on disk: for each member in turn, its chosen rows and their positions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.jobs.run import Run
from shardmill.stages.mixes.spec import Member, scratch_folder

PICK = np.dtype([("row", "<i8"), ("position", "<i8")])
CHUNK_ROWS = 1 << 20  # NumPy widens index arrays to 8 bytes, so large ones go a chunk at a time
BATCH_PICKS = 1 << 16


def shuffled(count: int, seed: int | list[int]) -> NDArray[Any]:
    """`default_rng(seed).permutation(count)`, which `datasets.shuffle` uses, in half the memory."""
    order = np.arange(count, dtype=position_type(count))
    np.random.default_rng(seed).shuffle(order)
    return order


def position_type(count: int) -> type[np.int32 | np.int64]:
    return np.int32 if count < 2**31 else np.int64


def chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (array[start : start + CHUNK_ROWS] for start in range(0, len(array), CHUNK_ROWS))


def numbered_chunks(array: NDArray[Any], copies: int = 1) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each chunk with the index of its first item, leaving room for `copies` of every item."""
    size = max(1, CHUNK_ROWS // copies)
    return ((start, array[start : start + size]) for start in range(0, len(array), size))


def read_verdicts(member: Member) -> NDArray[np.uint8]:
    return np.fromfile(member.verdicts, np.uint8)


def write_picks(mix: str, members: int, pieces: Iterator[tuple[int, Any, Any]], run: Run) -> None:
    """Each piece is a member's number, some of its rows, and their positions, in rising order."""
    counts = np.zeros(members + 1, "<i8")
    with run.create(f"{scratch_folder(mix)}/picks") as file:
        for member, rows, positions in pieces:
            picks = np.empty(len(rows), PICK)
            picks["row"], picks["position"] = rows, positions
            file.write(picks.data)
            counts[member + 1] += len(picks)
    run.write(f"{scratch_folder(mix)}/edges", np.cumsum(counts).tobytes())
    run.versions["numpy"] = np.__version__  # its generator decides the order


class Picks:
    """One member's picks, read front to back."""

    def __init__(self, mix: str, member: int) -> None:
        edges = np.fromfile(f"{scratch_folder(mix)}/edges", "<i8", 2, offset=8 * member)
        self._path = f"{scratch_folder(mix)}/picks"
        self._next, self._stop = edges.tolist()
        self._held = np.empty(0, PICK)

    def __bool__(self) -> bool:
        return bool(len(self._held) or self._next < self._stop)

    def within(self, rows: range) -> Iterator[tuple[range, NDArray[Any]]]:
        """The next `rows` and their picks, in pieces that stay small however often rows repeat."""
        while rows:
            ahead = self._read(self._next - len(self._held) + BATCH_PICKS, 1)["row"]
            stop = min([rows.stop, *(ahead + 1).tolist()])
            yield range(rows.start, stop), self._below(stop)
            rows = range(stop, rows.stop)

    def _read(self, start: int, count: int) -> NDArray[Any]:
        count = max(0, min(count, self._stop - start))
        return np.fromfile(self._path, PICK, count, offset=start * PICK.itemsize)

    def _below(self, row: int) -> NDArray[Any]:
        while self._next < self._stop and not (len(self._held) and self._held["row"][-1] >= row):
            more = self._read(self._next, BATCH_PICKS)
            self._held, self._next = np.concatenate([self._held, more]), self._next + len(more)
        taken, self._held = np.split(self._held, [np.searchsorted(self._held["row"], row)])
        return taken
