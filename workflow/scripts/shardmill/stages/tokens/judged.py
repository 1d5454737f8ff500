"""A shard whose rows have their verdicts, as its job's receipt describes it."""

from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import ShardSpec
from shardmill.jobs.built import Built, name_of
from shardmill.jobs.receipt import Receipt
from shardmill.stages.tokens.spec import members_path, verdicts_path


class Judged:
    def __init__(self, receipt: Receipt) -> None:
        self.receipt, self.stats, self.source = receipt, receipt.stats, name_of(receipt)
        self.verdicts = verdicts_path(receipt.job)

    @cached_property
    def spec(self) -> ShardSpec:
        return msgspec.convert(self.receipt.spec, ShardSpec)

    def files(self) -> list[tuple[FileRange, range]]:
        """Each file, with the numbers of the rows that were read of it."""
        rows = (range(start, start + count) for _, start, count in self.stats["ranges"])
        return list(zip(self.spec.shard.files, rows, strict=True))

    def row_keys(self, positions: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """For positions among the shard's rows: the index of each one's file, and its row there."""
        _, starts, counts = map(np.array, zip(*self.stats["ranges"], strict=True))
        files = np.searchsorted(np.cumsum(counts[:-1]), positions, "right")
        return files, positions + (starts + counts - np.cumsum(counts))[files]


class Row(NamedTuple):
    shard: Judged
    position: int  # among the shard's rows

    def place(self) -> tuple[str, int]:
        """Its file, and its number there."""
        file, number = self.shard.row_keys(self.position)
        return self.shard.spec.shard.files[int(file)].origin, int(number)

    def member(self) -> str:
        """The member of an archive that holds it, if it is from one."""
        name = ""
        if self.shard.spec.shard.files[int(self.shard.row_keys(self.position)[0])].archive:
            with open(members_path(self.shard.receipt.job), "rb") as lines:
                for start, own in map(msgspec.json.decode, lines):
                    if start > self.position:
                        break
                    name = own
        return name

    def __str__(self) -> str:
        return "row {1} of {0}".format(*self.place())


def judged_shards(built: Built, source: str = "") -> list[Judged]:
    return list(
        map(Judged, built.of_rule("tokenize", source) + built.of_rule("count_rows", source))
    )
