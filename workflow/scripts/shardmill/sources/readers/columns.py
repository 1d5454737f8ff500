"""From Arrow record batches to rows, for the parquet and Arrow readers."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shardmill.sources.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    NOT_UTF8,
    Bad,
    Rows,
    UnreadableError,
    missing_field,
    too_long,
)
from shardmill.sources.shard import Shard

# Rows are converted this many at a time: a dictionary column says little of its text's size.
STEP_ROWS = 256

_Step = tuple[list[Any], int, bool]  # values, about how many bytes they take, and `Rows.checked`


def read_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, shard: Shard
) -> Iterator[Rows]:
    batches = _within_limit(batches, columns_of(schema, shard))
    if shard.whole_rows:
        return _gathered(_whole_rows(batches))
    return _gathered(_values(batches, _column_path(schema, shard.field)))


def columns_of(schema: pa.Schema, shard: Shard) -> list[str]:
    fields = shard.fields() or schema.names
    fields = fields + [name for name in shard.optional_fields() if name in schema.names]
    return list(dict.fromkeys(_column_path(schema, field)[0] for field in fields))


def _column_path(schema: pa.Schema, field: str) -> list[str]:
    """The column that holds `field`, then the struct members below it."""
    if field in schema.names:
        return [field]
    present = [leaf for column in schema for leaf in _leaf_names(column)]
    if field not in present:
        raise UnreadableError(missing_field(field, present))
    return field.split(".")


def _within_limit(
    batches: Iterable[pa.RecordBatch], columns: list[str]
) -> Iterator[pa.RecordBatch]:
    """The wanted columns. A row is measured before Python and the tokenizer multiply its size."""
    first_row = 0
    for batch in batches:
        batch = batch.select(columns)
        for row in range(len(batch)) if batch.nbytes > MAX_ROW_BYTES else ():
            # A slice of a dictionary column counts the whole dictionary.
            cells = (column.slice(row, 1) for column in batch.columns)
            plain = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in cells)
            if sum(cell.nbytes for cell in plain) > MAX_ROW_BYTES:
                raise too_long(first_row + row, "row")
        first_row += len(batch)
        yield batch


def _gathered(steps: Iterable[_Step]) -> Iterator[Rows]:
    values: list[Any] = []
    size, checked = 0, True
    for step_values, step_size, step_checked in steps:
        values += step_values
        size, checked = size + step_size, checked and step_checked
        if size >= BATCH_BYTES:
            yield Rows(values, checked=checked)
            values, size, checked = [], 0, True
    yield Rows(values, checked=checked)


def _whole_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[_Step]:
    for batch in batches:
        for start in range(0, len(batch), STEP_ROWS):
            step = batch.slice(start, STEP_ROWS)
            try:
                rows, checked = step.to_pylist(), True
            except UnicodeDecodeError:
                rows, checked = [_one_row(step.slice(row, 1)) for row in range(len(step))], False
            yield rows, step.nbytes + 256 * len(step), checked


def _one_row(row: pa.RecordBatch) -> Any:
    try:
        return row.to_pylist()[0]
    except UnicodeDecodeError:
        return Bad(NOT_UTF8)


def _values(batches: Iterable[pa.RecordBatch], path: list[str]) -> Iterator[_Step]:
    for batch in batches:
        column = batch.column(path[0])
        for member in path[1:]:
            column = column.flatten()[column.type.get_field_index(member)]
        for start in range(0, len(column), STEP_ROWS):
            step = column.slice(start, STEP_ROWS)
            if pa.types.is_dictionary(step.type):
                step = step.dictionary_decode()
            try:
                values = step.to_pylist()
                checked = "string" in str(step.type).split("<")[0] and not step.null_count
            except UnicodeDecodeError:
                values, checked = step.cast(pa.large_binary()).to_pylist(), False
            yield values, step.nbytes + 32 * len(step), checked


def _leaf_names(column: pa.Field) -> list[str]:
    if not pa.types.is_struct(column.type):
        return [column.name]
    return [leaf for member in column.flatten() for leaf in _leaf_names(member)]
