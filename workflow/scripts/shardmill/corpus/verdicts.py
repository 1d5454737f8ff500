"""A row has one verdict: its split, or the named reason for which it was dropped.

A shard's verdicts are stored as a byte for each row, which indexes the names in its job's receipt.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardmill.corpus.filters import Filter
from shardmill.corpus.shard import FileRange, Shard

SPLITS = ("train", "val")
TRAIN, VAL, DROPPED = 0, 1, 2  # and each further reason has the next number
DUPLICATES = ("exact_duplicate", "near_duplicate")
# By the byte that stands for each in a file of `ShardSpec.curated`. The verdicts of the shard's
# scan follow.
CURATED = ("", *DUPLICATES, "contaminated")
BLOCK_RECORDS = 1 << 20

Verdicts = NDArray[np.uint8]


class Validation(msgspec.Struct, omit_defaults=True):
    fraction: float | None = None
    every: int | None = None

    @property
    def share(self) -> float:
        return 1 / self.every if self.every else self.fraction or 0

    def holds_out(self, numbers: Sequence[int], hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """For rows with these numbers in their files, and these `text_hashes`."""
        if self.every:
            return ~((np.array(numbers, np.int64) + 1) % self.every).astype(bool)
        return hashes < np.uint64(int(self.share * 2**64))


class ShardSpec(msgspec.Struct, omit_defaults=True):
    """All that decides a shard's texts and verdicts."""

    shard: Shard
    validation: Validation
    # How other sources read the same files. A row that one holds out is trained on by none.
    other_readings: list[FileRange] = []
    curated: list[str] = []  # files with a byte for each row, which drop those where it is not 0
    filters: list[Filter] = []
    screened: str = ""  # the scan that has run all filters, so that only the edits are left

    @property
    def runs_user_code(self) -> bool:
        files = (*self.shard.files, *self.other_readings)
        return any(f.reader or f.transform for f in files) or "python" in dict(self.filters)


def text_hashes(texts: list[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))


def blocks_of(
    path: str, dtype: Any = np.uint8, count: int = BLOCK_RECORDS
) -> Iterator[tuple[int, NDArray[Any]]]:
    """A file of records, a block at a time, each with the number of its first."""
    with open(path, "rb") as file:
        first = 0
        while len(block := np.fromfile(file, dtype, count)):
            yield first, block
            first += len(block)
