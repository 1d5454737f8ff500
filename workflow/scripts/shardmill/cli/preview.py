"""`shardmill preview`: each source as the model will see it, and estimates, with no build."""

import shutil
import sys
from collections.abc import Iterator

from shardmill.cli.options import add_cores, answer, enter_build, inspecting_parser
from shardmill.inspect.preview import Facts, forecast
from shardmill.printable import quoted, short
from shardmill.table import format_table

EXAMPLE_CHARACTERS = 600


def main(arguments: list[str]) -> None:
    parser = inspecting_parser("preview")
    add_cores(parser, "cores to estimate the time for")
    options = parser.parse_args(arguments)
    facts = forecast(enter_build(options), options.cores)
    answer(options, facts, "\n\n".join(_paragraphs(facts)))
    sys.exit(1 if facts["problems"] else 0)


def _paragraphs(facts: Facts) -> Iterator[str]:
    if tokenizer := facts["tokenizer"]:
        yield _tokenizer(tokenizer)
    else:
        yield "There are no sources to preview, and exports are not estimated."
    sources = {name: source for name, source in facts["sources"].items() if source}
    for name, source in sources.items():
        if example := source["example"]:
            ids = example["ids"]
            ends = ids if len(ids) <= 10 else [*ids[:5], "...", *ids[-5:]]
            yield (
                f"{name}: {example['file']}, row {example['row']}\n"
                f"{quoted(example['text'], EXAMPLE_CHARACTERS)}\n"
                f"  {len(ids):,} ids: {' '.join(map(str, ends))}"
            )
    if sources:
        notes = [f"{name}: {note}." for name, own in sources.items() for note in own["notes"]]
        yield "\n".join([_sizes(sources, facts), *notes])
    if budgets := [_budget(name, mix) for name, mix in facts["mixes"].items() if "budget" in mix]:
        yield "\n".join(budgets)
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


def _tokenizer(tokenizer: Facts) -> str:
    def frame(role: str, where: str) -> str:
        pairs = zip(tokenizer[role], tokenizer[f"{role}_ids"], strict=True)
        tokens = " ".join(f"{token} ({token_id})" for token, token_id in pairs)
        return f"  {role.upper()}: {f'{tokens} {where} each document' if tokens else 'none'}"

    return (
        f"Tokenizer {tokenizer['name']}: {tokenizer['vocab_size']:,} ids as {tokenizer['dtype']}, "
        f"by {tokenizer['engine']}\n{frame('bos', 'before')}\n{frame('eos', 'after')}"
    )


def _sizes(sources: dict[str, Facts], facts: Facts) -> str:
    def row(name: str, own: Facts, sampled: str) -> list[str]:
        about = "" if own.get("exact") else "~"  # an estimate
        units = {"documents": "", "dropped": "", "text_bytes": "B", "tokens": "", "disk_bytes": "B"}
        absent = "" if "tokens" in own else "?"
        cells = [about + short(own[k], unit) if k in own else absent for k, unit in units.items()]
        return [name, sampled, *cells]

    rows = [row(n, s, f"{s['sampled_files']:,} of {s['files']:,}") for n, s in sources.items()]
    rows += [row(f"mix {name}", own, "") for name, own in facts["mixes"].items()]
    rows += [row(f"dataset {name}", own, "") for name, own in facts["datasets"].items()]
    header = ["", "files sampled", "documents", "dropped", "text", "tokens", "disk"]
    return format_table(header, rows)


def _budget(name: str, mix: Facts) -> str:
    start = f"mix {name}: the budget of {short(mix['budget'])} tokens"
    if "largest" not in mix:
        return f"{start} cannot be judged, since a source of it was not estimated."
    verdicts = {True: "can be met", False: "cannot be met", None: "is too near the limit to tell"}
    epochs = ", ".join(f"{source} {own['epochs']:.3g}" for source, own in mix["weights"].items())
    return (
        f"{start} {verdicts[mix['can_be_met']]}; {mix['scarce']} runs out at "
        f"{short(mix['largest'])}. Epochs: {epochs}."
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
