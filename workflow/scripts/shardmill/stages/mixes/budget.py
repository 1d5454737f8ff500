"""Select a budget mix.

A source gives all its documents once per whole epoch, and then a prefix of one shuffled order that
depends only on the seed and its name. So a smaller budget's documents lie within a larger one's.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import TRAIN, VAL
from shardmill.errors import ShardmillError
from shardmill.formats.token_shard import read_index
from shardmill.jobs.run import Run
from shardmill.stages.mixes.picks import (
    chunks,
    numbered_chunks,
    read_verdicts,
    shuffled,
    write_picks,
)
from shardmill.stages.mixes.spec import BudgetSpec, Member, Weight


class _Draw(NamedTuple):
    epochs: int  # whole ones
    once_more: NDArray[np.bool_]  # for each training document of the source


def select_budget(spec: BudgetSpec, run: Run) -> dict[str, Any]:
    counts = {receipt.job: receipt.stats for receipt in run.needed()}
    weight_of = {label: weight.name for weight in spec.weights for label in weight.labels}
    members: dict[str, list[Member]] = {weight.name: [] for weight in spec.weights}
    for member in spec.members:
        members[weight_of[member.label]].append(member)
    available = {
        name: sum(counts[member.job]["train"]["tokens"] for member in own)
        for name, own in members.items()
    }
    if problem := shortfall(spec, available):
        raise ShardmillError(problem)

    draws = {w.name: _draw(spec, w, members[w.name], available[w.name]) for w in spec.weights}
    train = sum(d.epochs * len(d.once_more) + int(d.once_more.sum()) for d in draws.values())
    val = sum(counts[member.job]["val"]["documents"] for member in spec.members)
    if not train:
        few = f"{spec.tokens} tokens are too few for a document"
        raise ShardmillError(f"mixes.{spec.mix}: {few if spec.tokens else 'it has no document'}.")

    def picks() -> Iterator[tuple[int, Any, Any]]:
        free = {TRAIN: shuffled(train, spec.seed), VAL: shuffled(val, spec.seed) + np.int64(train)}
        unseen = {name: draw.once_more for name, draw in draws.items()}
        for number, member in enumerate(spec.members):
            name = weight_of[member.label]
            for first, verdicts in numbered_chunks(read_verdicts(member), draws[name].epochs + 1):
                copies = (verdicts == VAL).astype(np.int64)
                own, unseen[name] = np.split(unseen[name], [np.count_nonzero(verdicts == TRAIN)])
                copies[verdicts == TRAIN] = own + draws[name].epochs
                rows = np.repeat(np.arange(len(verdicts)), copies)
                positions = np.empty(len(rows), np.int64)
                for verdict in free:
                    wanted = verdicts[rows] == verdict
                    positions[wanted], free[verdict] = np.split(free[verdict], [wanted.sum()])
                yield number, first + rows, positions

    write_picks(spec.mix, len(spec.members), picks(), run)
    return {"documents": {"train": train, "val": val}, "available": available}


def largest_budget(spec: BudgetSpec, available: dict[str, int]) -> tuple[int, str]:
    """The most tokens that the weights allow, and the source that runs out there."""
    tokens, scarce = min(
        (available[w.name] * spec.max_epochs / w.share, w.name) for w in spec.weights if w.share
    )
    # The factor keeps a share of 1/3 from costing a token to rounding.
    return int(tokens * (1 + 1e-15)), scarce


def shortfall(spec: BudgetSpec, available: dict[str, int]) -> str:
    """What to tell the user, if the budget cannot be met."""
    largest, scarce = largest_budget(spec, available)
    if spec.tokens <= largest:
        return ""
    return (
        f"mixes.{spec.mix}: a budget of {spec.tokens:,} tokens cannot be met. {scarce} has "
        f"{available[scarce]:,} training tokens, so with these weights and `max_epochs: "
        f"{spec.max_epochs:g}` the largest is `tokens: {largest}`. Lower the budget or that "
        "source's weight, or raise `max_epochs`."
    )


def _draw(spec: BudgetSpec, weight: Weight, members: list[Member], available: int) -> _Draw:
    indexes = (read_index(f"{m.token_prefix('train')}.idx") for m in members)
    lengths = np.concatenate([index.lengths().astype(np.int32) for index in indexes])
    once_more = np.zeros(len(lengths), bool)
    if not spec.tokens:
        return _Draw(1, once_more)
    epochs, wanted = divmod(round(spec.tokens * weight.share), max(available, 1))
    for order in chunks(shuffled(len(lengths), [spec.seed, zlib.crc32(weight.name.encode())])):
        if wanted <= 0:
            break
        ends = np.cumsum(lengths[order], dtype=np.int64)
        # A document is taken if its middle is within the budget, which leaves the least error.
        once_more[order[ends - lengths[order] // 2 <= wanted]] = True
        wanted -= int(ends[-1])
    return _Draw(epochs, once_more)
