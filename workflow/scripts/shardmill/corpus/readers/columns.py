"""From Arrow record batches to rows, for the parquet and Arrow readers."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.corpus.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    NOT_UTF8,
    Bad,
    Rows,
    UnreadableError,
    missing_field,
    too_long,
)
from shardmill.corpus.shard import FileRange

_MOST_STEP_ROWS = 1024  # a row costs Python objects, however short it is
_STRINGS = (pa.StringArray, pa.LargeStringArray, pa.StringViewArray)

_Step = tuple[list[Any], int, bool]  # values, about how many bytes they take, and `Rows.checked`


def read_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, source: FileRange
) -> Iterator[Rows]:
    steps = _steps(batches, schema, columns_of(schema, source))
    if source.whole_rows:
        return _gathered(_whole_rows(steps))
    return _gathered(_values(steps, _column_path(schema, source.field, source)))


def columns_of(schema: pa.Schema, source: FileRange) -> list[str]:
    wanted = {own for name in source.optional_fields() for own in (name, name.partition(".")[0])}
    fields = source.fields() + [n for n in schema.names if source.takes_all_fields or n in wanted]
    return list(dict.fromkeys(_column_path(schema, field, source)[0] for field in fields))


def _column_path(schema: pa.Schema, field: str, source: FileRange) -> list[str]:
    """The column that holds `field`, then the struct members below it."""
    if field in schema.names:
        return [field]
    present = [leaf for column in schema for leaf in _leaf_names(column)]
    if field not in present:
        remedy = f"Name the right one in `{source.field_key}`"
        raise UnreadableError(f"{missing_field(field, present)}. {remedy}")
    return field.split(".")


def unshared_bytes(batch: pa.RecordBatch) -> int:
    """The batch's size once each row holds its own text."""
    return sum(map(_unshared_bytes, batch.columns))


def _unshared_bytes(array: pa.Array) -> int:
    """`nbytes` counts all of a dictionary or of a view's buffers, and each text in them once."""
    kind = array.type
    if pa.types.is_struct(kind):
        return sum(map(_unshared_bytes, array.flatten()))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _unshared_bytes(array.flatten())
    is_dictionary = pa.types.is_dictionary(kind)
    texts = array.dictionary if is_dictionary else array
    name = str(texts.type)
    if not name.endswith(("string", "binary", "_view")) or array.null_count == len(array):
        return int((array.indices if is_dictionary else array).nbytes)
    rows = array.indices.drop_null().to_numpy() if is_dictionary else np.arange(len(array))
    rows = rows.astype(np.int64) + texts.offset
    # Offsets, or views of 16 bytes that begin with their length.
    places = np.frombuffer(texts.buffers()[1], np.int64 if "large" in name else np.int32)
    lengths = places[4 * rows] if "view" in name else places[rows + 1] - places[rows]
    return int(lengths.sum())


def _steps(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, columns: list[str]
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Small slices of the wanted columns, measured before Python multiplies their size."""
    types = str([field.type for field in schema if field.name in columns])
    is_shared, row = "dictionary" in types or "_view" in types, 0
    for batch in batches:
        pending = [batch if batch.num_columns == len(columns) else batch.select(columns)]
        while pending:
            step = pending.pop()
            rows, size = len(step), step.get_total_buffer_size()  # 25 times quicker than `nbytes`
            if is_shared or size > BATCH_BYTES:
                size = unshared_bytes(step) if is_shared else step.nbytes
            if rows > _MOST_STEP_ROWS or (size > BATCH_BYTES and rows > 1):
                pending += [step.slice(rows // 2), step.slice(0, rows // 2)]
                continue
            if size > MAX_ROW_BYTES:
                raise too_long(row, "row")
            row += rows
            yield step, size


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


def _whole_rows(steps: Iterable[tuple[pa.RecordBatch, int]]) -> Iterator[_Step]:
    for step, size in steps:
        try:
            rows, checked = step.to_pylist(), True
        except UnicodeDecodeError:
            rows, checked = [_one_row(step.slice(row, 1)) for row in range(len(step))], False
        yield rows, size + 256 * len(step), checked


def _one_row(row: pa.RecordBatch) -> Any:
    try:
        return row.to_pylist()[0]
    except UnicodeDecodeError:
        return Bad(NOT_UTF8)


def _values(steps: Iterable[tuple[pa.RecordBatch, int]], path: list[str]) -> Iterator[_Step]:
    for step, size in steps:
        column = step.column(0)
        for member in path[1:]:
            column = column.flatten()[column.type.get_field_index(member)]
        if isinstance(column, pa.DictionaryArray):
            column = column.dictionary_decode()
        try:
            values = column.to_pylist()
            checked = isinstance(column, _STRINGS) and not column.null_count
        except UnicodeDecodeError:
            values, checked = column.cast(pa.large_binary()).to_pylist(), False
        yield values, size + 32 * len(values), checked


def _leaf_names(column: pa.Field) -> list[str]:
    if not pa.types.is_struct(column.type):
        return [column.name]
    return [leaf for member in column.flatten() for leaf in _leaf_names(member)]
