"""Between the rows of the sources and the documents of token shards."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError
from shardmill.jobs.built import Built, key_of, name_of, shard_of
from shardmill.jobs.receipt import Receipt
from shardmill.stages.mixes import spec as mixes
from shardmill.stages.mixes.gather import ORIGIN
from shardmill.stages.tokens.spec import SPLITS, fates_path, token_prefix

BLOCK_RECORDS = 1 << 20


class Row(NamedTuple):
    shard: Shard
    number: int  # in the shard, which a slice may start in the middle of its file

    @property
    def in_file(self) -> int:
        return self.shard.start + self.number

    def __str__(self) -> str:
        return f"row {self.in_file} of {self.shard.origin}"


class Stored(NamedTuple):
    """One token shard of a source or a mix."""

    prefix: str
    split: str
    receipt: Receipt

    @property
    def documents(self) -> int:
        return int(self.receipt.stats[self.split]["documents"])

    @property
    def is_mixed(self) -> bool:
        return self.receipt.entry.startswith("mixes/")

    @property
    def rows_path(self) -> str:
        """The file that ties its documents to rows."""
        return (mixes.origins_path if self.is_mixed else fates_path)(key_of(self.receipt))


def stored_shards(built: Built) -> dict[str, Stored]:
    """By prefix, and in order within each source or mix."""
    shards = [
        Stored(token_prefix(split, key_of(receipt)), split, receipt)
        for receipt in built.of_rule("tokenize")
        for split in SPLITS
    ]
    shards += [
        Stored(mixes.token_prefix(key_of(receipt)), receipt.spec["split"], receipt)
        for receipt in built.of_rule("gather")
    ]
    return {shard.prefix: shard for shard in shards}


def fates_of(reader: Receipt) -> str:
    """The fates file of a job that tokenized a shard or counted its rows."""
    return (fates_path if "dtype" in reader.stats else mixes.counted_fates_path)(key_of(reader))


def blocks_of(path: str, dtype: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    """A file of records, a block at a time, each with the number of its first."""
    with open(path, "rb") as file:
        first = 0
        while len(block := np.fromfile(file, dtype, BLOCK_RECORDS)):
            yield first, block
            first += len(block)


def rows_of(built: Built, stored: Stored, documents: list[int]) -> list[Row]:
    """The row of each of these documents, which are in rising order."""
    wanted, rows = np.array(documents, np.int64), list[Row]()
    if stored.is_mixed:
        members = built.members(name_of(stored.receipt))
        for document in documents:
            origin = np.fromfile(stored.rows_path, ORIGIN, 1, offset=document * ORIGIN.itemsize)
            rows += [Row(members[member].shard, row) for member, row in origin.tolist()]
    else:
        shard = shard_of(stored.receipt)
        for first, fates in blocks_of(stored.rows_path, np.uint8):
            own = first + np.flatnonzero(fates == SPLITS.index(stored.split))
            rows += [Row(shard, row) for row in own[wanted[wanted < len(own)]].tolist()]
            if not len(wanted := wanted[wanted >= len(own)] - len(own)):
                break
    if len(rows) != len(documents):
        raise damaged(stored.rows_path)
    return rows


def documents_of(built: Built, stored: Stored, row: Row) -> list[int]:
    """The row's copies in a split of its own shard, or in a mix's part, which may repeat it."""
    if stored.is_mixed:
        members = built.members(name_of(stored.receipt))
        numbers = [number for number, member in enumerate(members) if member.shard == row.shard]
        return [
            first + int(index)
            for number in numbers
            for first, origins in blocks_of(stored.rows_path, ORIGIN)
            for index in np.flatnonzero(origins["row"] == row.number)
            if origins["member"][index] == number
        ]
    fate, before = SPLITS.index(stored.split), 0
    for first, fates in blocks_of(stored.rows_path, np.uint8):
        before += int(np.count_nonzero(fates[: row.number - first] == fate))
        if row.number < first + len(fates):
            return [before] if fates[row.number - first] == fate else []
    raise damaged(stored.rows_path)


def require_whole(stored: Stored) -> None:
    """By size only: hashing is for `shardmill verify`."""
    for path in (f"{stored.prefix}.bin", f"{stored.prefix}.idx", stored.rows_path):
        if not os.path.isfile(path) or os.path.getsize(path) != stored.receipt.files[path].bytes:
            raise damaged(path)


def damaged(path: str) -> ShardmillError:
    return ShardmillError(
        f"{path} is missing or damaged. Run `shardmill verify --repair`, and build again."
    )
