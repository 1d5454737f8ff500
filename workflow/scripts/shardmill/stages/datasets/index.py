"""The job that closes a dataset: it checks that the counts balance, and lists the files."""

from collections import Counter
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.formats.catalog import format_module
from shardmill.formats.dataset_files import Listing
from shardmill.jobs.job import digest
from shardmill.jobs.run import Run
from shardmill.stages.datasets.spec import Counts, Dataset, IndexSpec, Part, Stats, span_tokens
from shardmill.table import format_table

Ledger = dict[str, Any]


def index_dataset(spec: IndexSpec, run: Run) -> dict[str, Any]:
    dataset = spec.dataset
    all_counts: list[Counts] = []
    all_parts: list[Part] = []
    hashes: dict[str, str] = {}
    for receipt in run.needed():
        stats = msgspec.convert(receipt.stats, Stats)
        all_counts += stats.counts
        all_parts += stats.parts
        hashes.update((path, file.sha256) for path, file in receipt.files.items())

    ledgers = {}
    for split in spec.splits:
        counts = [shard for shard in all_counts if shard.split == split]
        parts = in_order([part for part in all_parts if part.split == split], counts)
        _require_balance(dataset, split, counts, parts)
        ledgers[split] = _ledger(dataset, counts, parts)
        if split == "train":
            _require_training_data(spec, ledgers[split], counts)
        files = [file for part in parts for file in part.files]
        if files and (index := getattr(format_module(dataset.format), "index", None)):
            folder = dataset.folder(split)
            fingerprint = digest([hashes[f"{folder}/{file.name}"] for file in files])[:16]
            listing = Listing(folder, split, files, fingerprint, spec.weights)
            for name, text in index(listing).items():
                run.write(f"{folder}/{name}", text.encode())
    return {
        "ledger": {"format": dataset.format, "from": spec.sources, **ledgers},
        "summary": _summary(dataset, ledgers),
    }


def in_order(parts: list[Part], shards: list[Counts]) -> list[Part]:
    """A split's parts as its loader reads them, whichever jobs wrote them."""
    rank = {shard.prefix: number for number, shard in enumerate(shards)}
    return sorted(parts, key=lambda p: (p.pooled, rank[p.spans[0].prefix], p.spans[0].start))


def _require_balance(dataset: Dataset, split: str, shards: list[Counts], parts: list[Part]) -> None:
    """Each kept token must be in exactly one file, apart from less than a block."""
    reached: Counter[str] = Counter()
    sound = True
    for part in parts:
        sound &= span_tokens(part.spans) == sum(file.tokens for file in part.files)
        for span in part.spans:
            sound &= span.start == reached[span.prefix]
            reached[span.prefix] = span.stop
    lost = [shard.tokens - reached[shard.prefix] for shard in shards]
    files = [file for part in parts for file in part.files]
    block = dataset.context_length or 1
    if not (
        sound
        and min(lost, default=0) >= 0
        and sum(lost) < block
        and not any(file.tokens % block for file in files)
        and len({file.name for file in files}) == len(files)
    ):
        raise ShardmillError(
            f"the counts of {dataset.folder(split)} do not balance. Delete that folder and run "
            "again, and report it if that does not help."
        )


def _ledger(dataset: Dataset, shards: list[Counts], parts: list[Part]) -> Ledger:
    def total(count: str) -> int:
        return sum(getattr(shard, count) for shard in shards)

    tokens = sum(file.tokens for part in parts for file in part.files)
    return {
        "documents": total("documents"),
        "dropped": {reason: total(reason) for reason in ("too_short", "too_long") if total(reason)},
        "input_tokens": total("tokens") + total("dropped_tokens"),
        "dropped_tokens": total("dropped_tokens"),
        "tokens": tokens,
        "tail_tokens": total("tokens") - tokens,
        "blocks": tokens // dataset.context_length if dataset.context_length else None,
        "files": sum(len(part.files) for part in parts),
    }


def _require_training_data(spec: IndexSpec, ledger: Ledger, shards: list[Counts]) -> None:
    name = spec.dataset.name
    if not ledger["tokens"]:
        remedies = ["add data"]
        remedies += ["lower `context_length`"] * bool(ledger["tail_tokens"])
        remedies += ["widen `min_tokens` and `max_tokens`"] * bool(ledger["dropped"])
        raise ShardmillError(
            f"datasets.{name} has nothing to train on: {_why_empty(spec.dataset, ledger)}. "
            f"{' or '.join(remedies).capitalize()}."
        )
    for source in sorted(set(spec.weights or ()) - {s.source for s in shards if s.tokens}):
        raise ShardmillError(
            f"datasets.{name} gives `{source}` a weight, but keeps no training document of it. "
            "Take it out of `from` and `weights`, or widen `min_tokens` and `max_tokens`."
        )


def _why_empty(dataset: Dataset, ledger: Ledger) -> str:
    dropped, tokens = sum(ledger["dropped"].values()), ledger["tail_tokens"]
    if tokens:
        return f"its {tokens:,} token(s) do not fill one block of {dataset.context_length:,}"
    if dropped:
        return f"all {dropped:,} of its documents are too short or too long"
    return "it has no documents"


def _summary(dataset: Dataset, ledgers: dict[str, Ledger]) -> str:
    header = [f"{dataset.name} ({dataset.format})", "files", "documents", "dropped", "tokens"]
    header += ["blocks", "tail lost"]
    rows = [
        [split, s["files"], s["documents"], sum(s["dropped"].values())]
        + [s["tokens"], s["blocks"], s["tail_tokens"]]
        for split, s in ledgers.items()
    ]
    shown = slice(None if dataset.context_length else -2)
    notes = [
        f"{dataset.folder(split)} was not written: {_why_empty(dataset, ledger)}."
        for split, ledger in ledgers.items()
        if not ledger["tokens"]
    ]
    return "\n".join([format_table(header[shown], [row[shown] for row in rows]), *notes])
