"""An export's totals, from the receipts of its files."""

import os
from typing import Any

import msgspec

from shardmill.jobs.built import Built, UnbalancedError
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.run import Run
from shardmill.printable import format_table
from shardmill.stages.exports.spec import ExportSpec


def close_export(spec: ExportSpec, run: Run) -> dict[str, Any]:
    _export(spec, list(run.needed()))
    return {}


def ledgers(built: Built) -> dict[str, Any]:
    exports = {}
    for final in built.of_rule("close_export"):
        receipts = [built.receipts[need] for need in final.needs]
        exports[final.key] = _export(msgspec.convert(final.spec, ExportSpec), receipts)
    return {"exports": exports}


def summary(manifest: dict[str, Any]) -> list[str]:
    rows = [
        [name, f"{own['steps'][0]}-{own['steps'][1] - 1}", own["files"], own["rows"], own["tokens"]]
        for name, own in manifest["exports"].items()
    ]
    return [format_table(["export", "steps", "files", "rows", "tokens"], rows)]


def _export(spec: ExportSpec, receipts: list[Receipt]) -> dict[str, Any]:
    export = spec.export
    tokenizer, *jobs = (receipt.stats for receipt in receipts)
    files = {path: part for stats in jobs for path, part in stats["files"].items()}
    rows_in_data, dtype = jobs[0]["rows_in_data"], jobs[0]["dtype"]
    wanted = export.files(spec.steps, rows_in_data)
    for steps in wanted:
        path = export.path(steps[0])
        if not _balances(files.get(path), export.row_range(steps, rows_in_data), dtype):
            raise UnbalancedError(path, (receipt.job for receipt in receipts[1:]))

    first, stop = wanted[0][0], wanted[-1][1]
    rows, tokens = (sum(part[count] for part in files.values()) for count in ("rows", "tokens"))
    return {
        "tokenizer": tokenizer,
        "dtype": dtype,
        "steps": [first, stop],
        "files": len(files),
        "rows": rows,
        "rows_outside_steps": rows_in_data - rows,
        "tokens": tokens,
        "parts": {os.path.basename(path): part for path, part in files.items()},
    }


def _balances(part: dict[str, Any] | None, rows: tuple[int, int], dtype: str) -> bool:
    """Whether the file has a line for each of its rows, and every id that the index gives them."""
    if not part or (part["first_row"], part["first_row"] + part["rows"]) != rows:
        return False
    read: int = sum(span["stop"] - span["start"] for span in part["read"])
    return bool(read == part["tokens"] * (2 if dtype == "uint16" else 4))
