"""Between the documents of a mix's parts and the rows that they came from."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import SPLITS, blocks_of
from shardmill.errors import ShardmillError
from shardmill.jobs.built import Built, name_of
from shardmill.jobs.receipt import Receipt
from shardmill.stages.mixes.spec import ORIGIN, origins_path, token_prefix
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.samples import Samples, SourceTokens, Stored, by_entry


class MixPart(Stored):
    def __init__(self, receipt: Receipt, members: list[Judged]) -> None:
        key = receipt.key
        super().__init__(receipt, receipt.spec["split"], token_prefix(key), origins_path(key))
        self.members = members

    def rows_of(self, documents: list[int]) -> list[Row]:
        origins = np.memmap(self.rows_path, ORIGIN, "r")[documents].tolist()
        return [Row(self.members[member], position) for member, position in origins]

    def ids_of(self, document: int) -> NDArray[Any]:
        """From its source, once the mix's own were freed."""
        if not self.receipt.freed:
            return super().ids_of(document)
        (row,) = self.rows_of([document])
        for split in SPLITS if row.shard.receipt.job.startswith("tokenize/") else ():
            for number in (tokens := SourceTokens(row.shard, split)).documents_of(row):
                return tokens.ids_of(number)
        folder = os.path.dirname(self.prefix)
        raise ShardmillError(
            f"{self.prefix}.bin was freed. Build the target {folder} to get it back."
        )

    def documents_of(self, row: Row) -> list[int]:
        self.require_whole()
        numbers = [
            n for n, member in enumerate(self.members) if member.receipt is row.shard.receipt
        ]
        return [
            first + int(index)
            for first, origins in (blocks_of(self.rows_path, ORIGIN) if numbers else ())
            for index in np.flatnonzero(origins["row"] == row.position)
            if origins["member"][index] in numbers
        ]


def mix_parts(built: Built) -> dict[str, list[MixPart]]:
    """Of the mixes whose sources have their receipts."""
    parts = {}
    for selection in built.of_rule("select_rows"):
        jobs, mix = [member["job"] for member in selection.spec["members"]], name_of(selection)
        if built.missing.isdisjoint(jobs) and built.of_rule("gather", mix):
            members = [Judged(built.receipts[job]) for job in jobs]
            parts[mix] = [MixPart(receipt, members) for receipt in built.of_rule("gather", mix)]
    return parts


def samples(built: Built, length: int) -> dict[str, dict[str, Samples]]:
    return by_entry(part for parts in mix_parts(built).values() for part in parts)
