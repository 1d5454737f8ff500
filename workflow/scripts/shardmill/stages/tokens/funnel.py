"""A source's drops, in the order in which they happen."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from shardmill.corpus.filters import FOR_ENGLISH
from shardmill.corpus.verdicts import DUPLICATES
from shardmill.jobs.built import Built
from shardmill.printable import format_table
from shardmill.stages.tokens.judged import Judged, Row, judged_shards
from shardmill.stages.tokens.spec import examples_path

NEARLY_ALL = 0.85
EXAMPLES_PER_REASON = 2


def filter_names(manifest: Mapping[str, Any], source: str) -> list[str]:
    filters = manifest["config"]["sources"][source].get("filters", ())
    return [name for item in filters for name in item]


def steps_of(filters: Sequence[str], dropped: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By step, its reasons from the commonest down. What no other step drops is lost in reading."""
    later = [*filters, "contaminated", *DUPLICATES, "held_out_elsewhere"]
    steps: dict[str, dict[str, Any]] = {step: {} for step in ("reading", *later)}
    for reason in sorted(dropped, key=lambda reason: (-dropped[reason], reason)):
        steps.get(reason.partition("/")[0], steps["reading"])[reason] = dropped[reason]
    return {step: reasons for step, reasons in steps.items() if reasons or step in filters}


def warning(name: str, filters: Sequence[str], rows: float, dropped: Mapping[str, Any]) -> str:
    """If the filters leave next to nothing."""
    left, reached, lost, culprits = rows, 0.0, 0.0, list[str]()
    for step, reasons in steps_of(filters, dropped).items():
        count = sum(reasons.values())
        if step in FOR_ENGLISH and count:
            reached, lost, culprits = reached or left, lost + count, [*culprits, step]
        elif step == "language" and count >= NEARLY_ALL * left > 0:
            return (
                f"Check the filters of {name}: `language` drops {count / left:.0%} of the rows "
                "that reach it. The source may be code, or in a language that `keep` lacks."
            )
        left -= count if step in (*filters, "reading") else 0
    if lost >= NEARLY_ALL * reached > 0:
        return (
            f"Check the filters of {name}: {', '.join(culprits)} drop {lost / reached:.0%} of the "
            "rows that reach them. Their thresholds are made for English prose, and drop most "
            "code and most text in other languages."
        )
    return "" if left >= 0.5 or not filters else f"The filters of {name} drop all of its rows."


def filter_summary(
    name: str, filters: Sequence[str], rows: float, dropped: Mapping[str, Any]
) -> str:
    steps = steps_of(filters, dropped)
    table = [
        [reason, round(count), f"{count / rows:6.1%}"]
        for step in dict.fromkeys(filters)
        for reason, count in (steps[step] or {step: 0}).items()
    ]
    text = format_table([f"filters of {name}", "rows", " share"], table)
    return "\n".join(filter(None, [text, warning(name, filters, rows, dropped)]))


def funnels(built: Built, manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For the report: of each source that drops rows, its steps, and examples for each reason."""
    found = {}
    for name, source in manifest["sources"].items():
        filters = filter_names(manifest, name)
        shards = judged_shards(built, name) if source["dropped"] else []
        shards = [own for own in shards if examples_path(own.receipt.job) in own.receipt.files]
        examples = {}
        for reason in source["dropped"]:
            having = [shard for shard in shards if reason in shard.stats["dropped"]]
            each = [
                [(Row(shard, position), text) for position, text in _examples(shard, reason)]
                for shard in having[:: max(1, len(having) // EXAMPLES_PER_REASON)]
            ]
            in_turn = (own[turn] for turn in (0, 1) for own in each if turn < len(own))
            examples[reason] = list(in_turn)[:EXAMPLES_PER_REASON]
        if source["dropped"] or filters:
            found[name] = {
                "steps": steps_of(filters, source["dropped"]),
                "warning": warning(name, filters, source["rows"], source["dropped"]),
                "examples": examples,
            }
    return found


def _examples(shard: Judged, reason: str) -> Any:
    return msgspec.json.decode(Path(examples_path(shard.receipt.job)).read_bytes()).get(reason, ())
