"""A mix's last job: check that its counts balance, and write its ledger and dataset card."""

from collections import Counter, defaultdict
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.run import Run
from shardmill.paths import RESULTS
from shardmill.stages.mixes.spec import MixSpec
from shardmill.table import format_table

Ledger = dict[str, Any]
_HUB_SPLITS = {"train": "train", "test": "test", "val": "validation"}


def close_mix(spec: MixSpec, run: Run) -> dict[str, Any]:
    by_rule: dict[str, list[Receipt]] = defaultdict(list)
    for receipt in run.needed():
        by_rule[receipt.job.split("/")[0]].append(receipt)
    (selection,) = by_rule["select_rows"]
    splits = dict.fromkeys(receipt.spec["split"] for receipt in by_rule["gather"])
    counts = {split: _counts_by_label(split, by_rule["scatter"]) for split in splits}

    ledger: Ledger = {"splits": {}}
    for split in splits:
        parts = [r.stats[split] for r in by_rule["gather"] if split in r.stats]
        own = ledger["splits"][split] = _split_ledger(counts[split], selection.spec["labels"])
        own["parts"] = len(parts)
        written = [sum(part[count] for part in parts) for count in ("documents", "tokens")]
        if written != [selection.stats["documents"][split], own["tokens"]]:
            raise ShardmillError(
                f"the counts of {spec.mix}/{split} do not balance. Run with `--forcerun "
                "select_rows`, and report it if that does not help."
            )
    if "slices" in selection.stats:
        ledger["slices"] = selection.stats["slices"]
    else:
        ledger["weights"] = _weights(selection, counts["train"])

    table = _table(spec.mix, ledger)
    if by_rule["gather"][0].spec["with_text"]:
        run.write(f"{RESULTS}/mixes/{spec.mix}/README.md", _card(spec.mix, ledger, table).encode())
    return {"ledger": ledger, "summary": table}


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
            "share_asked": weight["share"],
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


def _card(mix: str, ledger: Ledger, table: str) -> str:
    files = "".join(
        f"  - split: {_HUB_SPLITS[split]}\n    path: {split}/part-*.parquet\n"
        for split, totals in ledger["splits"].items()
        if totals["documents"]
    )
    return (
        f"---\nconfigs:\n- config_name: default\n  data_files:\n{files}---\n\n# {mix}\n\n"
        "A shuffled mix of documents, built with Shardmill. The columns are `text`, `source`, "
        "`subset` and `num_tokens`, the length that the tokenizer gives the text by itself. The "
        f"table counts tokens as written for training, with their EOS.\n\n```\n{table}\n```\n"
    )
