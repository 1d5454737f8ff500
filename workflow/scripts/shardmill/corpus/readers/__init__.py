"""The readers. Each is a module with `read(file, source) -> Iterator[Rows]`, listed here."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from shardmill.corpus.shard import FileRange

# Extension -> module. A job imports only the one it needs.
FORMATS = {
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_any",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".csv": "table",
    ".tsv": "table",
    ".txt": "text",
    ".text": "text",
    ".md": "text",
}
# These jump about in the file, so they cannot be read through a decompressor.
RANDOM_ACCESS = {"parquet", "arrow", "python"}

BATCH_BYTES = 1 << 19  # small enough to stay in a core's cache from reading to writing
MAX_ROW_BYTES = 256 << 20
NOT_UTF8 = "invalid UTF-8 (save the file as UTF-8)"
UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of invalid UTF-8


class Bad(NamedTuple):
    """Stands in for a row that could not be read."""

    cause: str
    lacks: str = ""  # the field, if that is the cause
    fatal: bool = False  # `bad_rows: skip` does not apply


class AbsentFields:
    """Tells a wrong field name from a field that some rows lack."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._causes: dict[str, str] = {}

    def note(self, bad: Bad) -> None:
        self._rows[bad.lacks] += 1
        self._causes[bad.lacks] = bad.cause

    def from_all(self, rows: int) -> str:
        return next((self._causes[field] for field, n in self._rows.items() if n == rows), "")


class Rows(NamedTuple):
    values: list[Any]  # per row: the field's value (with `whole_rows`, a dict), or a Bad
    line_of: Callable[[int], int] | None = None  # index in `values` -> line in the file
    checked: bool = False  # every value is valid text, or a row in which all text is valid

    def part(self, start: int, stop: int | None) -> "Rows":
        whole = self.line_of
        line_of = (lambda index: whole(start + index)) if whole else None
        return Rows(self.values[start:stop], line_of, self.checked)


class UnreadableError(Exception):
    """The rest of the file cannot be read, so `bad_rows: skip` does not apply."""


def too_long(place: int, unit: str = "line") -> UnreadableError:
    return UnreadableError(
        f"the text at {unit} {place:,} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. "
        "Split it into several documents"
    )


def missing_field(field: str, present: list[str]) -> str:
    return f"no field `{field}`; the fields are {', '.join(present[:50]) or 'none'}"


def value_of(row: Any, source: FileRange) -> Any:
    """What a reader gives for a row that may be a bare document."""
    if isinstance(row, str | bytes):
        return {"text": row} if source.whole_rows else row
    return row if source.whole_rows or isinstance(row, Bad | None) else pick(row, source.field)


def parse_integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 1000 else float(digits)  # int() refuses very long numbers


def pick(record: Any, field: str) -> Any:
    """The value of `field` in a parsed row. A key that has a dot in it wins over nesting."""
    if not isinstance(record, dict):
        return Bad(f"the row is {describe(record)}, not an object with a field `{field}`")
    if field in record:
        return record[field]
    value = record
    for part in field.split("."):
        if value is None:
            return None
        if not isinstance(value, dict) or part not in value:
            return Bad(missing_field(field, _field_names(record)), lacks=field)
        value = value[part]
    return value


def describe(value: object) -> str:
    kinds = {bool: "true or false", int: "a number", float: "a number", list: "a list"}
    kinds |= {dict: "an object", str: "a string", type(None): "null"}
    return kinds.get(type(value), f"a {type(value).__name__}")


def decode(raw: bytes) -> str | Bad:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        return Bad(f"invalid UTF-8 at byte {error.start + 1:,} (save the file as UTF-8)")


def _field_names(record: dict[str, Any]) -> list[str]:
    names = []
    for key, value in record.items():
        names += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]
    return names
