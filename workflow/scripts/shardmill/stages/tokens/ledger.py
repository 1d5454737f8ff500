"""Each source's totals, from the receipts of its shards."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardmill.corpus.verdicts import CURATED, SPLITS, Validation
from shardmill.errors import ShardmillError
from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.receipt import Receipt
from shardmill.paths import BAD_ROWS, TOKENS_MANIFEST
from shardmill.printable import format_table
from shardmill.stages.tokens.curation.ledger import curation_ledgers, curation_summary
from shardmill.stages.tokens.funnel import filter_names, filter_summary
from shardmill.stages.tokens.judged import judged_shards
from shardmill.stages.tokens.profile import BAD_ROWS_SHOWN
from shardmill.stages.tokens.provenance import provenance
from shardmill.stages.tokens.spec import token_prefix
from shardmill.tokenizer.frozen import FREEZE_JOB

Ledger = dict[str, Any]


def ledgers(built: Built) -> Ledger:
    names = sorted({shard.source for shard in judged_shards(built)})
    sources = {name: _source(built, name) for name in names}
    tokenizer = freeze.stats if (freeze := built.receipts.get(FREEZE_JOB)) else None
    return {"tokenizer": tokenizer, "sources": sources, **curation_ledgers(built, sources)}


def _source(built: Built, name: str) -> Ledger:
    shards = judged_shards(built, name)
    dropped: Counter[str] = Counter()
    for shard in shards:
        dropped.update(shard.stats["dropped"])
    ledger: Ledger = {
        "files": sum(len(shard.stats["ranges"]) for shard in shards),
        "documents": sum(shard.stats["rows"] for shard in shards) - dropped.total(),
        "dropped": dict(dropped),
        "bad_rows": [row for shard in shards for row in shard.stats["bad_rows"]][:BAD_ROWS_SHOWN],
        **provenance(built, name, shards),
    }
    for count in ("rows", "repaired"):
        ledger[count] = sum(shard.stats[count] for shard in shards)
    if tokenized := built.of_rule("tokenize", name):
        ledger |= _token_counts(tokenized)
    if not ledger["documents"] and not any(own in CURATED or "/" in own for own in dropped):
        example = "".join(f" The first bad row: {row['cause']}." for row in ledger["bad_rows"][:1])
        raise ShardmillError(
            f"sources.{name} has no text: its {ledger['files']:,} file(s) hold {ledger['rows']:,} "
            f"row(s), none usable.{example} Check its `files` and `text`."
        )
    return ledger


def _token_counts(receipts: list[Receipt]) -> Ledger:
    for receipt in receipts:
        stats, width = receipt.stats, np.dtype(receipt.stats["dtype"]).itemsize
        kept = sum(stats[split]["documents"] for split in SPLITS)
        sizes = [receipt.files[f"{token_prefix(s, receipt.key)}.bin"].bytes for s in SPLITS]
        if kept + sum(stats["dropped"].values()) != stats["rows"] or sizes != [
            stats[split]["tokens"] * width for split in SPLITS
        ]:
            raise UnbalancedError(receipt.key, [receipt.job])
    counts = {"fallback_documents": sum(r.stats["fallback_documents"] for r in receipts)}
    for split in SPLITS:
        for count in ("documents", "tokens"):
            counts[f"{split}_{count}"] = sum(r.stats[split][count] for r in receipts)
    return counts


def short_manifests(manifest: Ledger) -> dict[str, Ledger]:
    keys = ("train_tokens", "val_tokens", "files")
    sources = {
        name: ledger for name, ledger in manifest["sources"].items() if "train_tokens" in ledger
    }
    totals: Ledger = {name: {key: ledger[key] for key in keys} for name, ledger in sources.items()}
    totals["_total_train_tokens"] = sum(s["train_tokens"] for s in sources.values())
    return {TOKENS_MANIFEST: totals} if manifest["tokenizer"] else {}


def summary(manifest: Ledger) -> Iterator[str]:
    header = ["source", "files", "documents", "dropped", "train tokens", "val tokens"]
    rows = [
        [name, s["files"], s["documents"], sum(s["dropped"].values())]
        + [s.get("train_tokens", 0), s.get("val_tokens", 0)]
        for name, s in manifest["sources"].items()
    ]
    if len(rows) > 1:
        rows.append(["total", *map(sum, list(zip(*rows, strict=True))[1:])])
    validation = Validation(**manifest["config"]["validation"])
    notes = (
        f"{name} holds out {note}."
        for name, source in manifest["sources"].items()
        if validation.share
        and source.get("train_tokens", 0) + source.get("val_tokens", 0)
        and (note := _surprise(source, validation))
    )
    skipped = (
        f"{name} had {count:,} bad row(s), which were skipped. {BAD_ROWS}/{name}/ lists them."
        for name, source in manifest["sources"].items()
        if (count := source["dropped"].get("bad_row"))
    )
    shown = None if manifest["tokenizer"] else -2
    table = format_table(header[:shown], [row[:shown] for row in rows])
    yield "\n".join([table, *skipped, *notes])
    for name, source in manifest["sources"].items():
        if filters := filter_names(manifest, name):
            yield filter_summary(name, filters, source["rows"], source["dropped"])
    yield from curation_summary(manifest)


def _surprise(source: Ledger, validation: Validation) -> str:
    """What is held out and why, if that is nothing or many times the share that was asked for."""
    expected, documents = validation.share * source["documents"], source["val_documents"]
    if not documents and validation.every:
        return f"nothing: no file has a document in row {validation.every:,} or a multiple of it"
    if not documents:
        few = (
            f"{source['documents']:,} document(s) are too few for `fraction: {validation.share:g}`"
        )
        return f"nothing: {few if expected < 10 else 'its documents are copies of a few texts'}"
    share = source["val_tokens"] / max(source["train_tokens"] + source["val_tokens"], 1)
    if share < 3 * validation.share:
        return ""
    cause = "a few long documents outweigh the rest"
    if documents > 2 * expected:
        copies = documents > 10 and not validation.every
        cause = "copies of one text all go to one side" if copies else "it has few documents"
    return f"{share:.1%} of its tokens, not {validation.share:.1%}: {cause}"
