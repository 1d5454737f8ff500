"""`shardmill preview`: each source as the model will see it, and estimates, with no build."""

import os
import shutil
import sys
from collections.abc import Iterator

from shardmill.cli.options import add_cores, answer, enter_build, inspecting_parser
from shardmill.inspect.preview import preview
from shardmill.printable import format_table, short
from shardmill.stages import STAGES
from shardmill.stages.forecast import Facts, Forecast


def main(arguments: list[str]) -> None:
    parser = inspecting_parser("preview")
    add_cores(parser, "cores to estimate the time for")
    options = parser.parse_args(arguments)
    os.makedirs(options.directory, exist_ok=True)  # as Snakemake does
    facts, forecast = preview(enter_build(options), options.cores)
    answer(options, facts, "\n\n".join(_paragraphs(facts, forecast)))
    sys.exit(1 if facts["problems"] else 0)


def _paragraphs(facts: Facts, forecast: Forecast) -> Iterator[str]:
    yield from forecast.paragraphs
    entries = [(f"{key}/{name}", own) for key in STAGES for name, own in facts[key].items() if own]
    if entries:
        header = ["", "files sampled", "documents", "dropped", "text", "tokens", "disk"]
        yield format_table(header, [_row(*entry) for entry in entries])
    elif not facts["problems"]:
        yield "There are no sources to preview, and exports are not estimated."
    if forecast.notes:
        yield "\n".join(forecast.notes)
    if facts["seconds"]:
        size = facts["download_bytes"]
        downloads = f", with {short(size, 'B')} of downloads" if size else ""
        yield (
            f"In all, about {short(facts['disk_bytes'], 'B')} of disk{downloads} "
            f"({short(shutil.disk_usage('.').free, 'B')} is free here), and roughly "
            f"{_duration(facts['seconds'])} on {facts['cores']} core(s) like this one, "
            "without the time of downloads and exports."
        )
    yield from (f"Error: {problem}" for problem in facts["problems"])


def _row(entry: str, own: Facts) -> list[str]:
    about = "" if own.get("exact") else "~"  # an estimate
    units = {"documents": "", "dropped": "", "text_bytes": "B", "tokens": "", "disk_bytes": "B"}
    absent = "" if "disk_bytes" in own else "?"
    cells = [about + short(own[key], unit) if key in own else absent for key, unit in units.items()]
    return [
        entry,
        f"{own['sampled_files']:,} of {own['files']:,}" if "files" in own else "",
        *cells,
    ]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
