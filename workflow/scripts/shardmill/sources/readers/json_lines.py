"""JSON lines. msgspec reads only the wanted field; `json` takes the lines that it refuses."""

import json
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec

from shardmill.sources.readers import Bad, Rows, decode, pick
from shardmill.sources.readers.lines import line_batches, parse_each
from shardmill.sources.shard import Shard

_REFUSED = (ValueError, RecursionError)  # msgspec's errors and UnicodeDecodeError are ValueErrors


def read(file: BinaryIO, shard: Shard) -> Iterator[Rows]:
    parts = shard.field.split(".")
    row_type: Any = str
    for part in reversed(parts):
        row_type = msgspec.defstruct("Row", [("value", row_type)], rename={"value": part}, gc=False)
    parse = msgspec.json.Decoder(row_type).decode
    text_of = attrgetter(".".join(["value"] * len(parts)))

    def parse_any(line: bytes) -> Any:
        try:
            return text_of(parse(line))
        except _REFUSED:
            return _parse_leniently(line, shard.field)

    for first, lines in line_batches(file):
        try:
            rows = Rows(list(map(text_of, map(parse, lines))), first.__add__, checked=True)
        except _REFUSED:
            rows = parse_each(first, lines, parse_any)
        yield rows


def _parse_leniently(line: bytes, field: str) -> Any:
    """Accepts NaN, lone surrogates and a byte-order mark, and words what else is wrong."""
    text = decode(line)
    if isinstance(text, Bad):
        return text
    try:
        return pick(json.loads(text, parse_int=float), field)  # int() refuses very long numbers
    except json.JSONDecodeError as error:
        return Bad(f"broken JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1:,})")
    except RecursionError:
        return Bad("the JSON is nested too deeply")
