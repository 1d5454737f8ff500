"""Each dataset's counts, which must balance, and the list of files that its last job writes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.dataset_files import FinishedSplit
from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.job import digest
from shardmill.jobs.run import Run
from shardmill.printable import format_table
from shardmill.stages.datasets.kept import REASONS
from shardmill.stages.datasets.layout import Layout, layouts, layouts_of
from shardmill.stages.datasets.spec import IndexSpec, span_tokens
from shardmill.stages.datasets.text import ledger as text

Ledger = dict[str, Any]


def index_dataset(spec: IndexSpec, run: Run) -> dict[str, Any]:
    receipts = list(run.needed())
    hashes = {path: file.sha256 for receipt in receipts for path, file in receipt.files.items()}
    for split, layout in layouts_of(spec, receipts).items():
        ledger, folder, files = _ledger(layout), layout.folder, layout.files
        if split == "train":
            _require_training_data(layout, ledger)
        if files and (index := getattr(format_module(spec.dataset.format), "index", None)):
            fingerprint = digest([hashes[f"{folder}/{file.name}"] for file in files])[:16]
            finished = FinishedSplit(folder, split, files, fingerprint, spec.weights)
            for name, content in index(finished).items():
                run.write(f"{folder}/{name}", content.encode())
    return {}


def ledgers(built: Built) -> Ledger:
    datasets = {}
    for name, splits in layouts(built).items():
        spec, counts = splits["train"].spec, {key: _ledger(own) for key, own in splits.items()}
        datasets[name] = {"format": spec.dataset.format, "from": spec.sources, **counts}
    return {"datasets": datasets | text.ledgers(built)}


def _ledger(layout: Layout) -> Ledger:
    def total(count: str) -> int:
        return sum(getattr(shard, count) for shard in layout.shards)

    if not _balances(layout):
        raise UnbalancedError(layout.folder, layout.jobs)
    tokens, dataset = layout.written.total, layout.dataset
    ledger = {
        "documents": total("documents"),
        "dropped": {reason: total(reason) for reason in REASONS[1:] if total(reason)},
        "input_tokens": total("tokens") + total("dropped_tokens"),
        "dropped_tokens": total("dropped_tokens"),
        "tokens": tokens,
        "tail_tokens": total("tokens") - tokens,
        "blocks": tokens // dataset.block if dataset.block else None,
        "files": len(layout.files),
    }
    if dataset.labels:
        rows = ledger["blocks"] = sum(file.details["rows"] for file in layout.files)
        ledger["loss_tokens"] = sum(file.details["loss"] for file in layout.files)
        room = rows * (dataset.context_length or 0)
        ledger["fill"] = tokens / room if room else None
    return ledger


def _balances(layout: Layout) -> bool:
    """Each kept token must be in exactly one file, apart from less than a block."""
    reached: Counter[str] = Counter()
    sound = all(span_tokens(p.spans) == sum(file.tokens for file in p.files) for p in layout.parts)
    for span in layout.spans:
        sound &= span.start == reached[span.prefix]
        reached[span.prefix] = span.stop
    lost = [shard.tokens - reached[shard.prefix] for shard in layout.shards]
    block = layout.dataset.block or 1
    return (
        sound
        and 0 <= min(lost, default=0) <= sum(lost) < block
        and not any(file.tokens % block for file in layout.files)
        and len({file.name for file in layout.files}) == len(layout.files)
    )


def _require_training_data(layout: Layout, ledger: Ledger) -> None:
    name = layout.dataset.name
    if not ledger["tokens"]:
        remedies = ["Add data"]
        remedies += ["lower `context_length`"] if ledger["tail_tokens"] else []
        if ledger["dropped"].keys() - {"no_loss"}:
            remedies += ["widen `min_tokens` and `max_tokens`"]
            remedies += ["raise `context_length`"] if layout.dataset.packing else []
        cause = _cause_of_empty(layout.dataset.context_length, ledger)
        remedy = " or ".join(remedies)
        raise ShardmillError(f"datasets.{name} has nothing to train on: {cause}. {remedy}.")
    kept = {shard.source for shard in layout.shards if shard.tokens}
    for source in sorted(set(layout.spec.weights or ()) - kept):
        raise ShardmillError(
            f"datasets.{name} gives `{source}` a weight, but keeps no training document of it. "
            "Take it out of `from` and `weights`, or widen `min_tokens` and `max_tokens`."
        )


def _cause_of_empty(block: int | None, ledger: Ledger) -> str:
    if tokens := ledger["tail_tokens"]:
        return f"its {tokens:,} token(s) do not fill one block of {block:,}"
    if dropped := sum(ledger["dropped"].values()):
        if "no_loss" in ledger["dropped"]:
            return f"of its {dropped:,} documents, {ledger['dropped']['no_loss']:,} have no answer"
        return f"all {dropped:,} of its documents are too short or too long"
    return "it has no documents"


def summary(manifest: Ledger) -> Iterator[str]:
    for name, ledger in manifest["datasets"].items():
        if FORMATS[ledger["format"]].is_text:
            yield text.summary(name, ledger)
            continue
        settings = manifest["config"]["datasets"][name]
        block = settings["context_length"]
        splits = {key: own for key, own in ledger.items() if isinstance(own, dict)}
        header = [f"{name} ({ledger['format']})", "files", "documents", "dropped", "tokens"]
        more = {"with loss": "loss_tokens"} if settings.get("labels") else {}
        if settings.get("packing") in (None, "concat"):
            more |= {"blocks": "blocks", "tail lost": "tail_tokens"} if block else {}
        else:
            more |= {"rows": "blocks", "full": "fill"} if block else {"rows": "blocks"}
        header += more
        rows = [
            [split, s["files"], s["documents"], sum(s["dropped"].values()), s["tokens"]]
            + [f"{s[key] or 0:.2%}" if key == "fill" else s[key] for key in more.values()]
            for split, s in splits.items()
        ]
        notes = (
            f"results/datasets/{name}/{split} was not written: {_cause_of_empty(block, s)}."
            for split, s in splits.items()
            if not s["tokens"]
        )
        yield "\n".join([format_table(header, rows), *notes])
