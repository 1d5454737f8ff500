"""From Arrow record batches to rows, for the parquet and Arrow readers."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shardmill.sources.readers import BATCH_BYTES, Rows, UnreadableError, missing_field

# Rows are converted this many at a time: a dictionary column says little of its text's size.
STEP_ROWS = 256


def column_path(schema: pa.Schema, field: str) -> list[str]:
    """The column that holds `field`, then the struct members below it."""
    if field in schema.names:
        return [field]
    present = [leaf for column in schema for leaf in _leaf_names(column)]
    if field not in present:
        raise UnreadableError(missing_field(field, present))
    return field.split(".")


def rows_of(batches: Iterable[pa.RecordBatch], path: list[str]) -> Iterator[Rows]:
    values: list[Any] = []
    size, checked = 0, True
    for batch in batches:
        column = batch.column(path[0])
        for member in path[1:]:
            column = column.flatten()[column.type.get_field_index(member)]
        for start in range(0, len(column), STEP_ROWS):
            step = column.slice(start, STEP_ROWS)
            if pa.types.is_dictionary(step.type):
                step = step.dictionary_decode()
            try:
                values += step.to_pylist()
                checked &= "string" in str(step.type).split("<")[0] and not step.null_count
            except UnicodeDecodeError:
                values += step.cast(pa.large_binary()).to_pylist()
                checked = False
            size += step.nbytes + 32 * len(step)
            if size >= BATCH_BYTES:
                yield Rows(values, checked=checked)
                values, size, checked = [], 0, True
    yield Rows(values, checked=checked)


def _leaf_names(column: pa.Field) -> list[str]:
    if not pa.types.is_struct(column.type):
        return [column.name]
    return [leaf for member in column.flatten() for leaf in _leaf_names(member)]
