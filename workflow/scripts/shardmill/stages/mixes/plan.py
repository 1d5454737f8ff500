"""Plan each mix's jobs."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardmill.config.model import Config
from shardmill.corpus.verdicts import SPLITS
from shardmill.fetch.listing import Listing
from shardmill.formats.token_shard import endings
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.plan import TEXT_BYTES_PER_TOKEN, Plan, TokenShard
from shardmill.stages.mixes.draws import Draws
from shardmill.stages.mixes.spec import (
    BudgetSpec,
    GatherSpec,
    Member,
    MixSpec,
    ScatterSpec,
    SliceSpec,
    part_name,
    token_prefix,
)
from shardmill.stages.tokens.plan import (
    COPY_BYTES_PER_MINUTE,
    TEXT_BYTES_PER_MINUTE,
    TEXT_BYTES_PER_THREAD,
)
from shardmill.stages.tokens.rereading import add_reading_needs
from shardmill.stages.tokens.spec import DECIDES_IDS, TOKENIZING
from shardmill.tokenizer.frozen import FREEZE_JOB

SCATTER_BYTES = 192 << 20  # of text per job; small shards share one
ENCODING_BYTES = 32 << 20  # the same where it tokenizes, which is slower and less even
MOST_SCATTERS = 512  # every gather job reads from each, so this keeps the shuffle linear
SMALL_PART_BYTES, MANY_PARTS, LARGE_PART_BYTES = 128 << 20, 64, 2 << 30
SELECT_BYTES_PER_ROW = 24


def add_jobs(plan: Plan, config: Config, listings: dict[str, Listing]) -> None:
    for name in config.mixes:
        _add_mix(plan, config, Draws(name, config, listings).spec())


def _add_mix(plan: Plan, config: Config, selection: SliceSpec | BudgetSpec) -> None:
    name, members = selection.mix, selection.members
    mix, sizes = config.mixes[name], [plan.jobs[member.job].work for member in members]
    with_text, with_fields = bool(mix.parquet), name in config.written_as_text()
    reads, with_loss = with_text or with_fields, name in config.with_loss()
    # A mix that tokenizes takes over the sources' workers, which have the engine loaded.
    any_encodes = not all(member.tokenized for member in members)
    kind, job_bytes = (TOKENIZING, ENCODING_BYTES) if any_encodes else ("", SCATTER_BYTES)

    def add(rule: str, key: str, title: str, step: str, spec: Any, **fields: Any) -> str:
        fields |= {"entry": f"mixes/{name}", "step": f"shardmill.stages.mixes.{step}"}
        return plan.add(
            Job(rule=rule, key=key, title=title, spec=spec, kind=kind, mem_mb=1000, **fields)
        )

    has_test = any(cut.test for cut in mix.slices.values())
    select = add(
        "select_rows",
        name,
        f"Select and order the rows of the mix {name}",
        "slices:select_slices" if isinstance(selection, SliceSpec) else "budget:select_budget",
        selection,
        # All that the scatters need, since its result must change whenever one of theirs may.
        needs=_needs_of(plan, members, with_text, with_fields, ["ranges"] if has_test else []),
        is_scratch=True,
        mem_per_row=math.ceil(SELECT_BYTES_PER_ROW + 8 * max(mix.max_epochs - 1, 0)),
        minutes=10 + sum(sizes) // (20 * COPY_BYTES_PER_MINUTE),
    )
    scatters = []
    for number, (start, stop) in enumerate(_even_groups(sizes, job_bytes)):
        group, work = members[start:stop], sum(sizes[start:stop])
        encodes = not all(member.tokenized for member in group)
        scatter = add(
            "scatter",
            f"{name}/{number:03d}",
            f"Sort the rows that {name} takes from {len(group)} shard(s)",
            "scatter:scatter",
            ScatterSpec(name, number, start, group, with_text, with_fields, with_loss),
            needs={select: []} | _needs_of(plan, group, with_text, with_fields, []),
            parquet=[p for m in group if reads or encodes for p in plan.jobs[m.job].parquet],
            is_scratch=True,
            frozen=max(
                (plan.jobs[m.job].frozen for m in group if reads or not m.tokenized), default=""
            ),
            stage="Shuffle",
            work=work,
            threads=1 + work // TEXT_BYTES_PER_THREAD if encodes else 2 if reads else 1,
            minutes=10 + work // (TEXT_BYTES_PER_MINUTE if encodes else COPY_BYTES_PER_MINUTE),
        )
        scatters.append(scatter)
    barrier = add(
        "list_runs",
        name,
        f"List the sorted runs of {name}",
        "scatter:list_runs",
        MixSpec(name),
        needs={job: [] for job in (select, *scatters)},
        is_scratch=True,
    )

    plan.token_shards[name] = {}
    for split, size in _split_sizes(plan, selection, sizes).items():
        parts = _default_parts(size)
        parts = parts if not mix.parts else mix.parts if split == "train" else min(mix.parts, parts)
        made = plan.token_shards[name][split] = []
        for part in range(parts):
            key = part_name(name, split, part)
            gather = add(
                "gather",
                key,
                f"Write the mix's part {key}",
                "gather:gather",
                GatherSpec(
                    name, split, part, parts, selection.labels, with_text, with_fields, with_loss
                ),
                needs={barrier: []},
                stage="Write mixes",
                work=size // parts,
                threads=2,
                minutes=10 + size // parts // COPY_BYTES_PER_MINUTE,
            )
            shard_key = f"{name}/part-{part:05d}"
            made.append(TokenShard(shard_key, token_prefix(key), gather, size // parts, with_loss))
    add("close_mix", name, f"Account for {name}", "ledger:close_mix", MixSpec(name), is_final=True)


def _needs_of(
    plan: Plan, members: list[Member], with_text: bool, with_fields: bool, also: list[str]
) -> Needs:
    """What it takes to copy these members' rows. Their text takes what their own jobs need."""
    needs, tokenizer = Needs(), DECIDES_IDS
    for member in members:
        needs[member.job] = used = [member.verdicts, *also]
        if member.tokenized:
            ends = endings(plan.jobs[member.job].spec.shard.files[0].with_loss)
            used += [member.token_prefix(split) + end for split in SPLITS for end in ends]
        elif plan.jobs[member.job].spec.shard.files[0].with_loss:
            used.append("ranges")  # a message's weight is not in its text
        if with_text or with_fields or not member.tokenized:
            add_reading_needs(needs, plan.jobs[member.job], with_fields)
            tokenizer = max(tokenizer, needs.get(FREEZE_JOB, []), key=len)
    return needs | {FREEZE_JOB: tokenizer}


def _even_groups(sizes: list[int], job_bytes: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of about equal size."""
    total = sum(sizes) + 1
    count = min(math.ceil(total / job_bytes), MOST_SCATTERS)
    start = before = group = 0
    for index, size in enumerate(sizes):
        here = (before + size // 2) * count // total
        if here != group and index > start:
            yield start, index
            start = index
        group, before = here, before + size
    yield start, len(sizes)


def _split_sizes(plan: Plan, selection: SliceSpec | BudgetSpec, sizes: list[int]) -> dict[str, int]:
    """About how many bytes of text each split will hold."""
    if isinstance(selection, BudgetSpec):
        jobs = {member.job for member in selection.members}
        sources = {source for source, _ in selection.labels}
        asked = selection.tokens * TEXT_BYTES_PER_TOKEN or sum(sizes)
        held_out = (shard for source in sources for shard in plan.token_shards[source]["val"])
        return {
            # A budget that is far too large must fail in its selection, not plan a million parts.
            "train": int(min(asked, 4 * sum(sizes) * selection.max_epochs)),
            "val": sum(shard.text_bytes for shard in held_out if shard.job in jobs),
        }
    by_label: Counter[int] = Counter()
    for member, size in zip(selection.members, sizes, strict=True):
        by_label[member.label] += size
    return {
        split: int(sum(by_label[s.label] * s.share for s in selection.slices if s.split == split))
        for split in ("train", "test")
        if split == "train" or any(s.split == split for s in selection.slices)
    }


def _default_parts(text_bytes: int) -> int:
    """Small parts until there are enough to keep a machine busy, then larger ones."""
    small, large = (math.ceil(text_bytes / n) for n in (SMALL_PART_BYTES, LARGE_PART_BYTES))
    return max(1, min(small, max(MANY_PARTS, large)))
