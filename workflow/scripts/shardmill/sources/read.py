"""Read a shard as batches of text, accounting for every row."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from shardmill.errors import ShardmillError
from shardmill.sources.readers import RANDOM_ACCESS, Bad, Rows, UnreadableError, decode, describe
from shardmill.sources.shard import Shard
from shardmill.sources.streams import HashingReader, open_stream

_SURROGATE = re.compile("[\ud800-\udfff]")


class Batch(NamedTuple):
    first_row: int  # counted from 0, with dropped rows
    texts: list[str]  # one per row; empty for a dropped row


class ShardReader:
    """Iterate once for the batches. The counts and `sha256` are complete after that.

    A bad row is an error, unless there is an `on_bad_row` to take its file, place and cause.
    """

    def __init__(
        self,
        shard: Shard,
        on_bad_row: Callable[[dict[str, Any]], None] | None = None,
        threads: int = 1,
    ) -> None:
        self.shard = shard
        self.rows = 0
        self.dropped: Counter[str] = Counter()
        self.repaired = 0  # documents in which U+FFFD took the place of a lone surrogate
        self.sha256 = ""
        self.done = 0.0  # the share of the file that has been read
        self._on_bad_row = on_bad_row
        self._threads = threads
        self._lack = ""
        self._rows_lacking_field = 0

    def __iter__(self) -> Iterator[Batch]:
        try:
            for rows in self._read():
                texts = rows.values if rows.checked else self._check(rows)
                if rows.checked and (empty := texts.count("")):
                    self.dropped["empty"] += empty
                if texts:
                    self.rows += len(texts)
                    yield Batch(self.rows - len(texts), texts)
        except (UnreadableError, OSError) as error:
            raise ShardmillError(f"{self.shard.path}: {error}.") from None
        if self._rows_lacking_field == self.rows > 0:  # a wrong setting, not a few bad rows
            raise ShardmillError(f"{self.shard.path}: {self._lack}.")

    def _read(self) -> Iterator[Rows]:
        shard = self.shard
        reader = import_module(f"shardmill.sources.readers.{shard.format}")
        with io.FileIO(shard.path) as file:
            size, hashing = os.fstat(file.fileno()).st_size, HashingReader(file)
            in_place = shard.format in RANDOM_ACCESS
            stream = (
                file if in_place else open_stream(hashing, shard.compression, self._threads > 1)
            )
            for rows in reader.read(stream, shard) if size else ():
                self.done = file.tell() / size
                yield rows
            if in_place:
                file.seek(0)
            self.sha256 = hashing.sha256()

    def _check(self, rows: Rows) -> list[str]:
        texts = []
        for index, value in enumerate(rows.values):
            if type(value) is bytes:
                value = decode(value)
            if value is None or value == "":
                self.dropped["empty"] += 1
                value = ""
            elif type(value) is not str:
                self._reject(value, rows, index)
                value = ""
            elif not value.isascii():
                value = self._without_surrogates(value)
            texts.append(value)
        return texts

    def _without_surrogates(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError:
            self.repaired += 1
            return _SURROGATE.sub("\ufffd", text)
        return text

    def _reject(self, value: object, rows: Rows, index: int) -> None:
        if not isinstance(value, Bad):
            value = Bad(f"`{self.shard.field}` is {describe(value)}, not text")
        unit, place = ("line", rows.line_of(index)) if rows.line_of else ("row", self.rows + index)
        if self._on_bad_row is None:
            raise ShardmillError(
                f"{self.shard.path}, {unit} {place}: {value.cause}. "
                "Mend it, or set `bad_rows: skip` to drop and list such rows."
            )
        self.dropped["bad_row"] += 1
        if value.lacks_field:
            self._lack = value.cause
            self._rows_lacking_field += 1
        cause = _SURROGATE.sub("\ufffd", value.cause)  # it may quote the row's keys
        self._on_bad_row({"file": self.shard.path, unit: place, "cause": cause})
