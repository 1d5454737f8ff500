"""A source's totals, from the receipts of its shards."""

from collections import Counter
from typing import Any

from shardmill.corpus.accounted import BAD_ROWS_SHOWN
from shardmill.errors import ShardmillError
from shardmill.jobs.receipt import Receipt
from shardmill.stages.tokens.provenance import provenance
from shardmill.stages.tokens.spec import SPLITS, token_prefix
from shardmill.table import format_table

Ledger = dict[str, Any]


def source_ledger(name: str, receipts: list[Receipt]) -> Ledger:
    """`receipts` are of tokenizing jobs, or of those that count an untokenized source's rows."""
    dropped: Counter[str] = Counter()
    for receipt in receipts:
        dropped.update(receipt.stats["dropped"])
    shards = [receipt.stats for receipt in receipts]
    ledger: Ledger = {
        "files": len(shards),
        "documents": sum(stats["rows"] for stats in shards) - dropped.total(),
        "dropped": dict(dropped),
        "bad_rows": [row for stats in shards for row in stats["bad_rows"]][:BAD_ROWS_SHOWN],
        **provenance(name, receipts),
    }
    for count in ("rows", "repaired"):
        ledger[count] = sum(stats[count] for stats in shards)
    if "dtype" in shards[0]:
        ledger |= _token_counts(receipts)
    if not ledger["documents"]:
        example = "".join(f" The first bad row: {row['cause']}." for row in ledger["bad_rows"][:1])
        raise ShardmillError(
            f"sources.{name} has no text: its {len(shards):,} file(s) hold {ledger['rows']:,} "
            f"row(s), none usable.{example} Check its `files` and `text`."
        )
    return ledger


def _token_counts(receipts: list[Receipt]) -> Ledger:
    for receipt in receipts:
        _require_balance(receipt)
    counts = {"fallback_documents": sum(r.stats["fallback_documents"] for r in receipts)}
    for split in SPLITS:
        for count in ("documents", "tokens"):
            counts[f"{split}_{count}"] = sum(r.stats[split][count] for r in receipts)
    return counts


def _require_balance(receipt: Receipt) -> None:
    stats, key = receipt.stats, receipt.job.split("/", 1)[1]
    width = 2 if stats["dtype"] == "uint16" else 4
    accounted = sum(stats[split]["documents"] for split in SPLITS) + sum(stats["dropped"].values())
    if accounted != stats["rows"] or any(
        receipt.files[f"{token_prefix(split, key)}.bin"].bytes != stats[split]["tokens"] * width
        for split in SPLITS
    ):
        raise ShardmillError(
            f"the counts of {key} do not balance. Run again with `--forcerun "
            f"{token_prefix('train', key)}.bin`, and report it if that does not help."
        )


def token_totals(sources: dict[str, Ledger]) -> dict[str, Any]:
    """The short manifest beside the token shards."""
    keys = ("train_tokens", "val_tokens", "files")
    sources = {name: ledger for name, ledger in sources.items() if "train_tokens" in ledger}
    totals = {name: {key: ledger[key] for key in keys} for name, ledger in sources.items()}
    return totals | {"_total_train_tokens": sum(s["train_tokens"] for s in sources.values())}


def sources_table(sources: dict[str, Ledger]) -> str:
    header = ["source", "files", "documents", "dropped", "train tokens", "val tokens"]
    rows = [
        [name, s["files"], s["documents"], sum(s["dropped"].values())]
        + [s.get("train_tokens", 0), s.get("val_tokens", 0)]
        for name, s in sources.items()
    ]
    if len(rows) > 1:
        rows.append(["total", *map(sum, list(zip(*rows, strict=True))[1:])])
    return format_table(header, rows)
