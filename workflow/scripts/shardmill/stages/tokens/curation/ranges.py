"""Take more records than memory holds in the order of a key, one range of it at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import blocks_of
from shardmill.jobs.run import Run
from shardmill.stages.tokens.curation.spec import FOLDER

HELD_RECORDS = 3_000_000
_MOST_FILES = 1024

Records = NDArray[Any]


def by_ranges(
    pieces: Iterable[Records], count: int, key_of: Callable[[Records], Any], keys: range, run: Run
) -> Iterator[Records]:
    """`count` records come in `pieces`. Those of one key stay together, and in their order."""
    if count <= 1.5 * HELD_RECORDS or len(keys) == 1:
        yield from [np.concatenate(list(pieces))] if count else ()
        return
    step = -(-len(keys) // min(-(-count // HELD_RECORDS), _MOST_FILES))
    paths = [run.temporary(FOLDER) for _ in keys[::step]]
    for records in _joined(pieces):
        numbers = ((key_of(records).astype(np.int64) - keys.start) // step).astype(np.uint16)
        ends = np.cumsum(np.bincount(numbers, minlength=len(paths)))
        parts = np.split(records.take(np.argsort(numbers, kind="stable")), ends)
        for path, part in zip(paths, parts, strict=False):
            with open(path, "ab") as file:
                file.write(part.data)
    dtype = records.dtype
    del records, parts, part, numbers
    for number, path in enumerate(paths):
        own, size = keys[number * step :][:step], os.path.getsize(path) // dtype.itemsize
        yield from by_ranges((block for _, block in blocks_of(path, dtype)), size, key_of, own, run)
        os.unlink(path)


def _joined(pieces: Iterable[Records]) -> Iterator[Records]:
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece)) >= HELD_RECORDS:
            yield np.concatenate(held)
            held, count = [], 0
    if held:
        yield np.concatenate(held)
