"""Select a slice mix: the rows, and the order, of `shuffle(seed).shard(...)` in `datasets`.

Each subset is shuffled and cut; the cuts are joined and shuffled again. Rows that may not be used
are taken out last, so they move no other row into or out of the mix.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import DROPPED, TRAIN, VAL
from shardmill.errors import ShardmillError
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.stages.mixes.picks import (
    chunks,
    numbered_chunks,
    position_type,
    read_verdicts,
    shuffled,
    write_picks,
)
from shardmill.stages.mixes.spec import Member, Slice, SliceSpec

IN_TEST = 3  # a further verdict, for rows that the test split takes
_REASONS = {DROPPED: "empty_or_bad", VAL: "validation", IN_TEST: "in_test"}
Array = NDArray[Any]


class _Subset:
    """The rows of one subset's shards, numbered straight through."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.edges = np.cumsum([0, *(os.path.getsize(member.verdicts) for member in members)])
        self.rows = int(self.edges[-1])

    def by_member(self, per_row: Array) -> Iterator[tuple[Member, Array]]:
        return zip(self.members, np.split(per_row, self.edges[1:-1]), strict=True)

    def by_file(self, per_row: Array) -> Iterator[tuple[str, int, Array]]:
        """Each range's file and first row there, which are the same for any source of it."""
        for member in self.members:
            for file, start, rows in load_receipt(member.job).stats["ranges"]:
                yield file, start, per_row[:rows]
                per_row = per_row[rows:]

    def cut(self, cut: Slice, seed: int) -> Array:
        order = shuffled(self.rows, seed)
        size, larger = divmod(self.rows, cut.pieces)
        bounds = ([size * n + min(n, larger) for n in (i, i + 1)] for i in cut.indices)
        return np.concatenate([order[start:stop] for start, stop in bounds])


def select_slices(spec: SliceSpec, run: Run) -> dict[str, Any]:
    by_label = defaultdict(list)
    for member in spec.members:
        by_label[member.label].append(member)
    subsets = [_Subset(by_label[label]) for label in range(len(spec.labels))]
    rows = [subsets[cut.label].cut(cut, spec.seed) for cut in spec.slices]
    usable, ledger = _usable_rows(spec, subsets, rows)

    documents: dict[str, int] = {}
    positions: dict[int, Array] = {}
    for split in ("train", "test"):
        numbers = [number for number, cut in enumerate(spec.slices) if cut.split == split]
        kept = [usable[number] for number in numbers]
        placed = _positions(kept, spec.seed, first=sum(documents.values()))
        positions.update(zip(numbers, placed, strict=False))
        documents[split] = sum(int(mask.sum()) for mask in kept)
    if not any(documents.values()):
        raise ShardmillError(
            f"mixes.{spec.mix}: its slices hold no usable row. Use fewer `shards`."
        )

    def picks() -> Iterator[tuple[int, Array, Array]]:
        member_numbers = count()
        for label, subset in enumerate(subsets):
            position_of = np.full(subset.rows, -1, position_type(sum(documents.values())))
            for number in (n for n, cut in enumerate(spec.slices) if cut.label == label):
                for some, places in zip(
                    chunks(rows[number]), chunks(positions[number]), strict=True
                ):
                    position_of[some[places >= 0]] = places[places >= 0]
            for (_, own), member in zip(
                subset.by_member(position_of), member_numbers, strict=False
            ):
                for first, places in numbered_chunks(own):
                    yield member, first + np.flatnonzero(places >= 0), places[places >= 0]

    write_picks(spec.mix, len(spec.members), picks(), run)
    return {"documents": documents, "slices": ledger}


def _usable_rows(
    spec: SliceSpec, subsets: list[_Subset], rows: list[Array]
) -> tuple[list[Array], list[dict[str, Any]]]:
    """For each slice, which of its rows stay, and its counts."""
    in_test: dict[str, Array] = {}  # by file, a mask of its rows
    for cut, chosen in zip(spec.slices, rows, strict=True):
        if cut.split == "test":
            taken = np.zeros(subsets[cut.label].rows, bool)
            taken[chosen] = True
            for file, start, mask in subsets[cut.label].by_file(taken):
                own = in_test.get(file, np.zeros(0, bool))
                in_test[file] = np.pad(own, (0, max(start + len(mask) - len(own), 0)))
                in_test[file][start : start + len(mask)] |= mask

    usable, ledger = [], []
    for cut, chosen in zip(spec.slices, rows, strict=True):
        subset, (source, name) = subsets[cut.label], spec.labels[cut.label]
        verdicts = np.concatenate([read_verdicts(member) for member in subset.members])
        verdicts.clip(max=DROPPED, out=verdicts)
        if cut.split == "test":
            verdicts[verdicts == VAL] = TRAIN  # test is no training output, so it keeps such rows
        for file, start, own in subset.by_file(verdicts) if in_test else ():
            if cut.split == "train" and file in in_test:
                mask = in_test[file][start : start + len(own)]
                own[: len(mask)][mask & (own[: len(mask)] != DROPPED)] = IN_TEST
        verdicts = verdicts[chosen]
        dropped = {reason: int(np.count_nonzero(verdicts == n)) for n, reason in _REASONS.items()}
        if dropped["in_test"] and verdicts.all():
            raise ShardmillError(
                f"mixes.{spec.mix}: every row that `train` takes from {source}/{name} is also in "
                "`test`. Give `test` a smaller fraction, or take the subset out of one of them."
            )
        usable.append(verdicts == TRAIN)
        ledger.append(
            {
                "source": source,
                "subset": name,
                "split": cut.split,
                "subset_rows": subset.rows,
                "rows": len(chosen),
                "share_asked": cut.share,
                "share_reached": len(chosen) / max(subset.rows, 1),
                "dropped": {reason: lost for reason, lost in dropped.items() if lost},
            }
        )
    return usable, ledger


def _positions(kept: list[Array], seed: int, first: int) -> list[Array]:
    """Shuffle the joined slices. For each slice, give its rows' positions, or -1 if not kept."""
    keep = np.concatenate([np.empty(0, bool), *kept])
    positions = np.full(len(keep), -1, position_type(first + len(keep)))
    for order in chunks(shuffled(len(keep), seed)):
        order = order[keep[order]]
        positions[order] = np.arange(first, first + len(order))
        first += len(order)
    return np.split(positions, np.cumsum([len(mask) for mask in kept[:-1]], dtype=int))
