"""`shardmill locate`: from a sample to its source rows, or from a row to its samples."""

import os
from typing import Any

from shardmill.cli.options import answer, at_least, inspecting_parser
from shardmill.errors import some
from shardmill.inspect.locate import Tracer
from shardmill.printable import format_table, quoted
from shardmill.urls import scheme_of

_SPLITS = {"train": "is for training", "val": "is held out for validation"}


def main(arguments: list[str]) -> None:
    parser = inspecting_parser("locate")
    parser.add_argument("name", nargs="?", help="a source, mix or dataset")
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--sample", type=at_least(0), metavar="N", help="counted from 0")
    start.add_argument("--file", help="a source's file or URL; needs --row")
    parser.add_argument("--row", type=at_least(0), metavar="N", help="counted from 0")
    parser.add_argument("--split", help="by default train, or with --file all of them")
    parser.add_argument(
        "--length",
        type=at_least(1),
        default=0,
        metavar="TOKENS",
        help="count the samples of megatron, llmc and nanogpt as blocks this long",
    )
    options = parser.parse_args(arguments)
    if (options.file is None) != (options.row is None):
        parser.error("--file and --row go together")
    if options.file is None and not options.name:
        parser.error("--sample needs the name of a source, mix or dataset")

    # As the build names the file, or else as the shell does.
    file = options.file and os.path.expanduser(options.file)
    if file and not scheme_of(file) and not os.path.exists(os.path.join(options.directory, file)):
        file = os.path.abspath(file) if os.path.exists(file) else file
    os.chdir(options.directory)
    tracer = Tracer(options.length)
    if file is None:
        sample = tracer.sample(options.name, options.split or "train", options.sample)
        answer(options, sample, _sample_text(sample))
    else:
        rows = tracer.row(file, options.row, options.name, options.split)
        answer(options, {"rows": rows}, "\n\n".join(map(_row_text, rows)))


def _sample_text(sample: dict[str, Any]) -> str:
    title = "Sample {sample} of {samples:,} in {name} ({split})".format_map(sample)
    if "ids" not in sample:
        (own,) = sample["documents"]
        return (
            f"{title}\n{sample['file']}, row {sample['row']}\n\n"
            f"{own['file']}, row {own['row']} ({_source(own)})\n{quoted(sample['text'])}"
        )
    blocks = [
        f"{title}: {len(sample['ids']):,} tokens\n{sample['file']}, from token {sample['token']}"
    ]
    for document in sample["documents"]:
        (start, stop), length = document["tokens"], document["document_tokens"]
        share = f"all {length:,}" if stop - start == length else f"{start}:{stop} of its {length:,}"
        text = document.get("text_with_loss", document["text"])
        blocks.append(
            f"At {document['position']}: {document['file']}, row {document['row']} "
            f"({_source(document)}), {share} tokens\n{quoted(text)}"
        )
    return "\n\n".join(blocks)


def _source(row: dict[str, Any]) -> str:
    return str(row["source"]) + (f", in the member {row['member']}" if "member" in row else "")


def _row_text(row: dict[str, Any]) -> str:
    verdict = _SPLITS.get(row["verdict"], f"was dropped as {row['verdict']}")
    title = f"Row {row['row']} of {row['file']} ({_source(row)}) {verdict}."
    if match := row.get("match"):
        title += "\nIt matches row {row} of {file} ({name}) by {similarity:.0%}.".format_map(match)
    if "copies" in row:
        title += f"\nThe sources hold {row['copies']:,} copies, of which the first is kept."
    places = [
        [place["name"], place["split"], some(place["samples"], 20) or f"none; {place['reason']}"]
        for place in row["in"]
    ]
    table = format_table(["in", "split", "samples"], places)
    return f"{title}\n{table}" if places else f"{title} No sample holds it."
