"""The readers. Each is a module with `read(file, source) -> Iterator[Rows]`, listed in
`filetypes`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shardmill.corpus.shard import FileRange

BATCH_BYTES = 1 << 19  # small enough to stay in a core's cache from reading to writing
MAX_ROW_BYTES = 256 << 20
NOT_UTF8 = "invalid UTF-8 (save the file as UTF-8)"
SET_ROWS = "Split it into several documents or, if it holds many rows, name their list in `rows`"
UNDECODED = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of invalid UTF-8


class Bad(NamedTuple):
    """Stands in for a row that could not be read."""

    cause: str
    lacks: str = ""  # the field, if that is the cause
    fatal: bool = False  # `bad_rows: skip` does not apply
    remedy: str = ""  # if it is not the usual one
    holds_rows: str = ""  # of a row that lacks a field: another field, with a list of rows


BINARY = Bad("it is a binary file", remedy="Narrow the pattern")


class AbsentFields:
    """Tells a wrong field name from a field that some rows lack."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._causes: dict[str, Bad] = {}

    def note(self, bad: Bad) -> None:
        self._rows[bad.lacks] += 1
        self._causes[bad.lacks] = bad

    def from_all(self, rows: int) -> Bad | None:
        return next((self._causes[field] for field, n in self._rows.items() if n == rows), None)


class Rows(NamedTuple):
    values: list[Any]  # per row: the field's value (with `whole_rows`, a dict), or a Bad
    line_of: Callable[[int], int] | None = None  # index in `values` -> line in the file
    checked: bool = False  # every value is valid text, or a row in which all text is valid
    member: FileRange | None = None  # of an archive, the one that holds these rows
    done: float = 0  # the share of the file that ends with them, if its position does not tell

    def part(self, start: int, stop: int | None) -> "Rows":
        whole = self.line_of
        line_of = (lambda index: whole(start + index)) if whole else None
        return self._replace(values=self.values[start:stop], line_of=line_of)


class UnreadableError(Exception):
    """The rest of the file cannot be read, so `bad_rows: skip` does not apply."""


def in_batches(rows: Iterable[tuple[Any, int, int]]) -> Iterator[Rows]:
    """From each row's value, its line (0 if it has none) and its size."""
    values, lines, size = list[Any](), list[int](), 0
    try:
        for value, line, length in rows:
            values.append(value)
            lines.append(line)
            if (size := size + length + 32) >= BATCH_BYTES:
                yield Rows(values, lines.__getitem__ if line else None)
                values, lines, size = [], [], 0
    except Exception:
        yield Rows(values, lines.__getitem__ if any(lines) else None)  # faults come in order
        raise
    yield Rows(values, lines.__getitem__ if any(lines) else None)


def too_long(
    place: int, unit: str = "line", remedy: str = "Split it into several documents"
) -> UnreadableError:
    return UnreadableError(
        f"the text at {unit} {place:,} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. "
        + remedy
    )


def missing_field(field: str, present: list[str]) -> str:
    return f"no field `{field}`; the fields are {', '.join(present[:50]) or 'none'}"


def value_of(row: Any, source: FileRange) -> Any:
    """What a reader gives for a row that may be a bare document."""
    if isinstance(row, str | bytes):
        return {"text" if source.is_composed else source.field: row} if source.whole_rows else row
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
            lists = (k for k, own in record.items() if isinstance(own, list) and _are_rows(own))
            cause = missing_field(field, _field_names(record))
            return Bad(cause, lacks=field, holds_rows=next(lists, ""))
        value = value[part]
    return value


def _are_rows(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], dict)


def describe(value: object) -> str:
    kinds = {bool: "true or false", int: "a number", float: "a number", list: "a list"}
    kinds |= {dict: "an object", str: "a string", type(None): "null"}
    return kinds.get(type(value), f"a {type(value).__name__}")


def decode(raw: bytes) -> str | Bad:
    try:
        return raw.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        return Bad(f"invalid UTF-8 at byte {error.start + 1:,} (save the file as UTF-8)")


def _field_names(record: dict[str, Any]) -> list[str]:
    names = []
    for key, value in record.items():
        names += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]
    return names
