"""Read a shard as batches of text, accounting for every row."""

import io
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

from shardmill.corpus.compose import FILTERED, Composer
from shardmill.corpus.readers import (
    RANDOM_ACCESS,
    AbsentFields,
    Bad,
    Rows,
    UnreadableError,
    decode,
    describe,
    without_surrogates,
)
from shardmill.corpus.shard import Shard
from shardmill.corpus.streams import COMPRESSIONS, HashingReader, open_stream
from shardmill.errors import ShardmillError
from shardmill.tokenizer.chat import Chat

_MOST_JOINED_BATCHES = 16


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
        self._absent = AbsentFields()

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches()
        for first in batches:
            # Each of the encoder's threads needs a batch's worth of text to be kept busy.
            for batch in islice(batches, min(self._threads, _MOST_JOINED_BATCHES) - 1):
                first.texts.extend(batch.texts)
            yield first

    def _batches(self) -> Iterator[Batch]:
        composer = Composer(self.shard, self._absent) if self.shard.whole_rows else None
        for rows in self.file_rows():
            if composer:
                rows = composer.texts_of(rows)
            texts = rows.values if rows.checked else self._check(rows)
            if rows.checked and (empty := texts.count("")):
                self.dropped["empty"] += empty
            if texts:
                self.rows += len(texts)
                yield Batch(self.rows - len(texts), texts)
        if cause := self._absent.from_all(self.rows):  # a wrong setting, not a few bad rows
            raise ShardmillError(f"{self.shard.origin}: {cause}.")

    def file_rows(self) -> Iterator[Rows]:
        """The shard's rows as its reader gives them, unchecked."""
        try:
            yield from self._read()
        except (UnreadableError, OSError) as error:
            raise ShardmillError(f"{self.shard.origin}: {error}.") from None

    def _read(self) -> Iterator[Rows]:
        shard = self.shard
        reader = import_module(f"shardmill.corpus.readers.{shard.format}")
        with io.FileIO(shard.path) as file:
            size, hashing = os.fstat(file.fileno()).st_size, HashingReader(file)
            in_place = shard.format in RANDOM_ACCESS
            # A thread that reads ahead would still be reading when a slice ends.
            in_thread = self._threads > 1 and shard.stop is None
            stream = file if in_place else open_stream(hashing, shard.compression, in_thread)
            for rows in _sliced(reader.read(stream, shard) if size else _no_rows(shard), shard):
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
            if value is FILTERED:
                self.dropped["filtered"] += 1
                value = ""
            elif value is None or (isinstance(value, str) and not value):
                self.dropped["empty"] += 1
                value = ""
            elif not isinstance(value, str):
                self._reject(value, rows, index)
                value = ""
            elif isinstance(value, Chat):
                self.repaired += value.repaired
            elif not value.isascii():
                value, repaired = without_surrogates(value)
                self.repaired += repaired
            texts.append(value)
        return texts

    def _reject(self, value: object, rows: Rows, index: int) -> None:
        if not isinstance(value, Bad):
            value = Bad(f"`{self.shard.field}` is {describe(value)}, not text")
        if value.lacks:
            self._absent.note(value)
            if self.shard.in_dataset:
                self.dropped["empty"] += 1
                return
        row = self.shard.start + self.rows + index
        unit, place = ("line", rows.line_of(index)) if rows.line_of else ("row", row)
        if value.fatal:
            raise ShardmillError(f"{self.shard.origin}, {unit} {place}: {value.cause}.")
        if self._on_bad_row is None:
            remedy = "Name the right field in the config" if value.lacks else "Mend it"
            raise ShardmillError(
                f"{self.shard.origin}, {unit} {place}: {value.cause}. "
                f"{remedy}, or set `bad_rows: skip` to drop and list such rows."
            )
        self.dropped["bad_row"] += 1
        cause, _ = without_surrogates(value.cause)  # it may quote the row's keys
        self._on_bad_row({"file": self.shard.origin, unit: place, "cause": cause})


def _no_rows(shard: Shard) -> Iterable[Rows]:
    """For a file of zero bytes. Only plain text can be that short."""
    packed = shard.compression or os.path.splitext(shard.path)[1].lower() in COMPRESSIONS
    if packed or shard.format in ("parquet", "arrow"):
        raise UnreadableError("it has no bytes, so it is cut short. Get the file again")
    return ()


def _sliced(batches: Iterable[Rows], shard: Shard) -> Iterator[Rows]:
    position = 0
    for rows in batches:
        skip = max(shard.start - position, 0)
        stop = None if shard.stop is None else shard.stop - position
        position += len(rows.values)
        yield rows.part(skip, stop)
        if shard.stop is not None and position >= shard.stop:
            return
    if position < (shard.stop or shard.start):
        raise UnreadableError(f"it has {position:,} rows, fewer than when its slice was planned")
