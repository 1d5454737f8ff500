"""The counts of a dataset of text, which must balance, and the card that lists its columns."""

from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.formats.catalog import format_module
from shardmill.formats.column_types import unified
from shardmill.formats.dataset_card import card
from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.run import Run
from shardmill.printable import format_table
from shardmill.stages.datasets.text.spec import CARD, CloseSpec, files_in, folder_of

Ledger = dict[str, Any]


def close_text(spec: CloseSpec, run: Run) -> dict[str, Any]:
    receipts, folder = list(run.needed()), folder_of(spec.name)
    ledger = _ledger(spec, receipts)
    if not any(ledger[split]["documents"] for split in spec.splits):
        raise ShardmillError(
            f"datasets.{spec.name} has no documents. `shardmill preview` shows which rules drop "
            "its sources' rows."
        )
    files = [file for receipt in receipts for file in files_in(receipt.stats)]
    patterns = {}
    for split in (split for split in spec.splits if ledger[split]["files"]):
        own = (file.path[len(folder) + 1 :] for file in files if file.split == split)
        hidden = [path for path in own if "/." in path or "/__" in path]  # from a pattern
        usual = f"{split}/**/*{format_module(spec.format).EXTENSION}"
        patterns[split] = [usual, *hidden] if ledger[split]["files"] > len(hidden) else hidden
    about = f"The kept rows of {', '.join(spec.sources)}, built with Shardmill."
    text = f"{about}\n\n```\n{summary(spec.name, ledger)}\n```"
    columns = unified(file.columns for file in files)
    run.write(f"{folder}/{CARD}", card(spec.name, patterns, text, columns).encode())
    return {}


def closed(built: Built) -> list[tuple[CloseSpec, list[Receipt]]]:
    """The datasets whose jobs all have their receipts."""
    return [
        (msgspec.convert(own.spec, CloseSpec), [built.receipts[job] for job in own.needs])
        for own in built.of_rule("close_text")
        if built.missing.isdisjoint(own.needs)
    ]


def ledgers(built: Built) -> Ledger:
    return {spec.name: _ledger(spec, receipts) for spec, receipts in closed(built)}


def _ledger(spec: CloseSpec, receipts: list[Receipt]) -> Ledger:
    ledger: Ledger = {"format": spec.format, "from": spec.sources}
    ledger |= {split: {"documents": 0, "dropped": {}, "files": 0} for split in spec.splits}
    for receipt in receipts:
        files = files_in(receipt.stats)
        if sum(file.documents for file in files) != receipt.stats["given"]:
            raise UnbalancedError(f"datasets/{receipt.key}", [receipt.job])
        for file in files:
            ledger[file.split]["documents"] += file.documents
            ledger[file.split]["files"] += 1
    return ledger


def summary(name: str, ledger: Ledger) -> str:
    rows = [[key, s["files"], s["documents"]] for key, s in ledger.items() if isinstance(s, dict)]
    return format_table([f"{name} ({ledger['format']})", "files", "documents"], rows)
