"""An export's totals, from the receipts of its files."""

import os
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.jobs.run import Run
from shardmill.stages.exports.spec import ExportSpec
from shardmill.table import format_table


def close_export(spec: ExportSpec, run: Run) -> dict[str, Any]:
    export = spec.export
    tokenizer, *jobs = (receipt.stats for receipt in run.needed())
    files = {path: part for stats in jobs for path, part in stats["files"].items()}
    rows_in_data, dtype = jobs[0]["rows_in_data"], jobs[0]["dtype"]
    wanted = export.files(spec.steps, rows_in_data)
    for steps in wanted:
        path = export.path(steps[0])
        if not _balances(files.get(path), export.row_range(steps, rows_in_data), dtype):
            raise ShardmillError(
                f"the counts of {path} do not balance. Run again with `--forcerun export`, and "
                "report it if that does not help."
            )

    first, stop = wanted[0][0], wanted[-1][1]
    rows, tokens = (sum(part[count] for part in files.values()) for count in ("rows", "tokens"))
    ledger = {
        "tokenizer": tokenizer,
        "dtype": dtype,
        "steps": [first, stop],
        "files": len(files),
        "rows": rows,
        "rows_outside_steps": rows_in_data - rows,
        "tokens": tokens,
        "parts": {os.path.basename(path): part for path, part in files.items()},
    }
    summary = format_table(
        ["export", "steps", "files", "rows", "tokens"],
        [[export.name, f"{first}-{stop - 1}", len(files), rows, tokens]],
    )
    return {"ledger": ledger, "summary": summary}


def _balances(part: dict[str, Any] | None, rows: tuple[int, int], dtype: str) -> bool:
    """Whether the file has a line for each of its rows, and every id that the index gives them."""
    if not part or (part["first_row"], part["first_row"] + part["rows"]) != rows:
        return False
    read: int = sum(span["stop"] - span["start"] for span in part["read"])
    return bool(read == part["tokens"] * (2 if dtype == "uint16" else 4))
