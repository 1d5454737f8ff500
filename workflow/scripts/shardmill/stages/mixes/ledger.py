"""Each mix's counts, which must balance, and the dataset card that its last job writes."""

from collections import Counter, defaultdict
from typing import Any

from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.run import Run
from shardmill.paths import RESULTS
from shardmill.printable import format_table
from shardmill.stages.mixes.spec import MixSpec

Ledger = dict[str, Any]


def close_mix(spec: MixSpec, run: Run) -> dict[str, Any]:
    built = Built(run.job.needs, with_needs=False)
    ledger = _mix(built, spec.mix)
    if built.of_rule("gather")[0].spec["with_text"]:
        run.write(f"{RESULTS}/mixes/{spec.mix}/README.md", _card(spec.mix, ledger).encode())
    return {}


def ledgers(built: Built) -> Ledger:
    return {"mixes": {r.key: _mix(built, r.key) for r in built.of_rule("close_mix")}}


def summary(manifest: Ledger) -> list[str]:
    return [_table(mix, ledger) for mix, ledger in manifest["mixes"].items()]


def _mix(built: Built, mix: str) -> Ledger:
    (selection,), scatters, gathers = (
        built.of_rule(rule, mix) for rule in ("select_rows", "scatter", "gather")
    )
    ledger: Ledger = {"splits": {}}
    for split in dict.fromkeys(receipt.spec["split"] for receipt in gathers):
        parts = [receipt.stats[split] for receipt in gathers if receipt.spec["split"] == split]
        own = _split_ledger(_counts_by_label(split, scatters), selection.spec["labels"])
        ledger["splits"][split] = own | {"parts": len(parts)}
        written = [sum(part[count] for part in parts) for count in ("documents", "tokens")]
        if written != [selection.stats["documents"][split], own["tokens"]]:
            raise UnbalancedError(
                f"{mix}/{split}", (r.job for r in (selection, *scatters, *gathers))
            )
    if "slices" in selection.spec:
        return ledger | {"slices": selection.stats["slices"]}
    return ledger | {"weights": _weights(selection, _counts_by_label("train", scatters))}


def _counts_by_label(split: str, scatters: list[Receipt]) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for receipt in scatters:
        for label, own in receipt.stats["counts"][split].items():
            if own["documents"]:
                counts[int(label)].update(own)
    return counts


def _split_ledger(counts: dict[int, Counter[str]], labels: list[list[str]]) -> Ledger:
    ledger: Ledger = {"documents": 0, "tokens": 0, "sources": {}}
    for label, own in sorted(counts.items()):
        source, subset = labels[label]
        totals = ledger["sources"].setdefault(source, {"documents": 0, "tokens": 0, "subsets": {}})
        if subset:
            totals["subsets"][subset] = dict(own)
        for count in ("documents", "tokens"):
            ledger[count] += own[count]
            totals[count] += own[count]
    return ledger


def _weights(selection: Receipt, train: dict[int, Counter[str]]) -> Ledger:
    total = sum(own["tokens"] for own in train.values())
    ledger = {}
    for weight in selection.spec["weights"]:
        tokens = sum(train[label]["tokens"] for label in weight["labels"])
        ledger[weight["name"]] = {
            "share_asked": weight["share"] if selection.spec["tokens"] else tokens / max(total, 1),
            "share_reached": tokens / max(total, 1),
            "tokens": tokens,
            "epochs": tokens / max(selection.stats["available"][weight["name"]], 1),
        }
    return ledger


def _table(mix: str, ledger: Ledger) -> str:
    rows = [
        [f"{split}: {source}", own["documents"], own["tokens"]]
        + [f"{own['tokens'] / max(totals['tokens'], 1):6.1%}"]
        for split, totals in ledger["splits"].items()
        for source, own in totals["sources"].items()
    ]
    return format_table([f"mix {mix}", "documents", "tokens", " share"], rows)


def _card(mix: str, ledger: Ledger) -> str:
    from shardmill.formats.dataset_card import card

    splits = [split for split, totals in ledger["splits"].items() if totals["documents"]]
    text = (
        "A shuffled mix of documents, built with Shardmill. The columns are `text`, `source`, "
        "`subset` and `num_tokens`, the length that the tokenizer gives the text by itself. The "
        "table counts tokens as written for training, with their EOS.\n\n"
        f"```\n{_table(mix, ledger)}\n```"
    )
    return card(mix, {split: f"{split}/part-*.parquet" for split in splits}, text)
