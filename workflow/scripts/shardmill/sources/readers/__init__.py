"""The readers. Each is a module with `read(file, shard) -> Iterator[Rows]`, listed here."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Extension -> module. A job imports only the one it needs.
FORMATS = {
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_any",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".txt": "text",
    ".text": "text",
    ".md": "text",
}
# These jump about in the file, so they cannot be read through a decompressor.
RANDOM_ACCESS = {"parquet", "arrow"}

BATCH_BYTES = 2 << 20
MAX_ROW_BYTES = 256 << 20


class Bad(NamedTuple):
    """Stands in for a row that could not be read."""

    cause: str
    lacks_field: bool = False


class Rows(NamedTuple):
    values: list[Any]  # per row: the field's value, or a Bad
    line_of: Callable[[int], int] | None = None  # index in `values` -> line in the file
    checked: bool = False  # every value is known to be valid text, or empty


class UnreadableError(Exception):
    """The rest of the file cannot be read, so `bad_rows: skip` does not apply."""


def too_long(line: int) -> UnreadableError:
    return UnreadableError(
        f"the row at line {line:,} is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. "
        "Split it into several documents"
    )


def missing_field(field: str, present: list[str]) -> str:
    return f"no field `{field}`; the fields are {', '.join(present[:50]) or 'none'} (set `text`)"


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
            return Bad(missing_field(field, _field_names(record)), lacks_field=True)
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
