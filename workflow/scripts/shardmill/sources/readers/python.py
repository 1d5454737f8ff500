"""Any file, through the user's `reader`."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill.sources.readers import BATCH_BYTES, Rows, UnreadableError, value_of
from shardmill.sources.shard import Shard
from shardmill.sources.user_code import failure, load_function


def read(file: BinaryIO, shard: Shard) -> Iterator[Rows]:
    values: list[Any] = []
    size = 0
    for row in _rows(shard):
        # A copy, because a reader may fill one dict again and again.
        values.append(value_of(dict(row) if isinstance(row, dict) else row, shard))
        size += _size(row)
        if size >= BATCH_BYTES:
            yield Rows(values)
            values, size = [], 0
    yield Rows(values)


def _rows(shard: Shard) -> Iterator[Any]:
    function, count = load_function(shard.reader), 0
    try:
        rows = function(shard.path)
        if isinstance(rows, str | bytes | dict):
            raise TypeError("it must yield each document, not return one")
        for row in rows:
            yield row
            count += 1
    except Exception as error:
        raise UnreadableError(f"at row {count}, {failure(shard.reader, error)}") from None


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return 32 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 32 + (len(value) if isinstance(value, str | bytes) else 0)
