"""Rows as parquet. The last row may still bring a new field, so all wait in a scratch file."""

import pickle
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.formats.column_types import JSON, UTC, Type, columns_of, storable, unified
from shardmill.formats.jsonl import Rows, line_of, repaired

EXTENSION = ".parquet"
# Small, since loaders such as nanochat's give each rank its own row groups.
_GROUP_BYTES = 2 << 20


class Writer:
    """Its bytes do not depend on how the rows are batched."""

    def __init__(self, file: BinaryIO, scratch: str) -> None:
        self._file, self._waiting = file, open(scratch, "w+b")  # noqa: SIM115
        self._columns: Type = {}
        self._group: Rows = []
        self._bytes = self._groups = 0

    def add(self, rows: Rows) -> None:
        self._columns = unified([self._columns, columns_of(rows)])
        for row in rows:
            self._group.append(row)
            self._bytes += len(line_of(row)) + 32 * len(row)
            if self._bytes >= _GROUP_BYTES:
                self._end_group()

    def close(self) -> Type:
        self._end_group()
        if self._columns == JSON:
            return JSON
        columns = {name: storable(kind) for name, kind in self._columns.items()}
        schema = pa.schema({name: _arrow_type(kind) for name, kind in repaired(columns).items()})
        others = schema.names[1:]
        options = {"use_dictionary": others, "write_statistics": others, "write_batch_size": 64}
        with (
            self._waiting,
            pq.ParquetWriter(self._file, schema, compression="zstd", **options) as writer,
        ):
            self._waiting.seek(0)
            for rows in (pickle.load(self._waiting) for _ in range(self._groups)):
                arrays = [_array([row.get(n) for row in rows], own) for n, own in columns.items()]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
        return columns

    def _end_group(self) -> None:
        if self._group:
            pickle.dump(self._group, self._waiting, pickle.HIGHEST_PROTOCOL)
            self._group, self._bytes, self._groups = [], 0, self._groups + 1


def _array(values: list[Any], kind: Type) -> pa.Array:
    if kind == JSON:
        values = [None if own is None else line_of(own)[:-1].decode() for own in values]
    try:
        return pa.array(values, _arrow_type(kind))
    except UnicodeEncodeError:
        return pa.array(repaired(values), _arrow_type(kind))


def _arrow_type(kind: Type) -> pa.DataType:
    if isinstance(kind, dict):
        return pa.struct({key: _arrow_type(own) for key, own in kind.items()})
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    if kind == UTC:
        return pa.timestamp("us", "UTC")
    return pa.type_for_alias("string" if kind == JSON else kind)


def read_texts(path: str) -> Iterator[list[str]]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, ["text"], use_threads=False)[0].to_pylist()
