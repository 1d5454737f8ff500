"""JSON lines. msgspec reads only the wanted field; `json` takes the lines that it refuses."""

import json
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec

from shardmill.corpus.readers import Bad, Rows, decode, parse_integer, pick
from shardmill.corpus.readers.lines import line_batches, parse_each
from shardmill.corpus.shard import FileRange

_REFUSED = (ValueError, RecursionError)  # msgspec's errors and UnicodeDecodeError are ValueErrors


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    row_type, text_of = row_shape(source)
    parse = msgspec.json.Decoder(row_type).decode

    def parse_any(line: bytes) -> Any:
        try:
            return text_of(parse(line))
        except _REFUSED:
            return _parse_leniently(line, source)

    for first, lines in line_batches(file):
        try:
            rows = Rows(list(map(text_of, map(parse, lines))), first.__add__, checked=True)
        except _REFUSED:
            rows = parse_each(first, lines, parse_any)
        yield rows


def row_shape(source: FileRange) -> tuple[Any, Callable[[Any], Any]]:
    """The type of a usual row, and the function from one to its value."""
    if source.whole_rows:
        return dict, lambda row: row
    parts = source.field.split(".")
    row_type: Any = str
    for part in reversed(parts):
        row_type = msgspec.defstruct("Row", [("value", row_type)], rename={"value": part}, gc=False)
    return row_type, attrgetter(".".join(["value"] * len(parts)))


def _parse_leniently(line: bytes, source: FileRange) -> Any:
    """Accepts NaN, lone surrogates and a byte-order mark, and words what else is wrong."""
    text = decode(line)
    if isinstance(text, Bad):
        return text
    try:
        row = json.loads(text, parse_int=parse_integer)
    except json.JSONDecodeError as error:
        if "\r" in text.strip():
            return Bad("broken JSON (lines end in CR alone; save the file with LF or CRLF)")
        return Bad(f"broken JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1:,})")
    except RecursionError:
        return Bad("the JSON is nested too deeply")
    return row if source.whole_rows else pick(row, source.field)
