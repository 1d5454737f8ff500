"""Any file, through the user's `reader`."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill.corpus.readers import Rows, UnreadableError, in_batches, value_of
from shardmill.corpus.shard import FileRange
from shardmill.corpus.user_code import failure, load_function


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    return in_batches(
        # A copy, because a reader may fill one dict again and again.
        (value_of(dict(row) if isinstance(row, dict) else row, source), 0, _size(row))
        for row in _rows(source)
    )


def _rows(source: FileRange) -> Iterator[Any]:
    function, count = load_function(source.reader), 0
    try:
        rows = function(source.path)
        if isinstance(rows, str | bytes | dict):
            raise TypeError("it must yield each document, not return one")
        for row in rows:
            yield row
            count += 1
    except Exception as error:
        raise UnreadableError(f"at row {count}, {failure(source.reader, error)}") from None


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return 32 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 32 + (len(value) if isinstance(value, str | bytes) else 0)
