"""Read one range of a file as batches of text, accounting for every row."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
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
)
from shardmill.corpus.shard import FileRange
from shardmill.corpus.streams import COMPRESSIONS, HashingReader, open_stream
from shardmill.errors import ShardmillError
from shardmill.printable import without_surrogates
from shardmill.tokenizer.chat import Chat


class Texts(NamedTuple):
    first_row: int  # in the file, counted from 0 with dropped rows
    texts: list[str]  # one per row; empty for a dropped row
    dropped: dict[int, str]  # the reason, by index in `texts`


def skip(bad_row: dict[str, Any]) -> None:
    """For a reader that leaves the bad rows to the shard's own job."""


class FileReader:
    """Iterate once for the batches. The counts and `sha256` are complete after that.

    A bad row is an error, unless there is an `on_bad_row` to take its file, place and cause.
    `unpacked` is read in place of the file.
    """

    def __init__(
        self,
        source: FileRange,
        on_bad_row: Callable[[dict[str, Any]], None] | None = None,
        threads: int = 1,
        unpacked: Any = None,
    ) -> None:
        self.source = source
        self.rows = 0
        self.repaired = 0  # documents in which U+FFFD took the place of a lone surrogate
        self.sha256 = ""
        self.done = 0.0  # the share of the file that has been read
        self._on_bad_row, self._threads, self._unpacked = on_bad_row, threads, unpacked
        self._absent = AbsentFields()

    def __iter__(self) -> Iterator[Texts]:
        composer = Composer(self.source, self._absent) if self.source.whole_rows else None
        for rows in self.file_rows():
            if composer:
                rows = composer.texts_of(rows)
            batch = Texts(self.source.start + self.rows, rows.values, {})
            if not (rows.checked and all(rows.values)):
                self._check(batch, rows)
            if batch.texts:
                self.rows += len(batch.texts)
                yield batch
        if cause := self._absent.from_all(self.rows):  # a wrong setting, not a few bad rows
            raise ShardmillError(f"{self.source.origin}: {cause}.")

    def file_rows(self) -> Iterator[Rows]:
        """The range's rows as its reader gives them, unchecked."""
        try:
            yield from _sliced(self._read(), self.source)
        except (UnreadableError, OSError) as error:
            raise ShardmillError(f"{self.source.origin}: {error}.") from None

    def _read(self) -> Iterator[Rows]:
        source = self.source
        read = import_module(f"shardmill.corpus.readers.{source.format}").read
        if self._unpacked is not None:
            yield from read(self._unpacked, source)
            return
        with io.FileIO(source.path) as file:
            size, hashing = os.fstat(file.fileno()).st_size, HashingReader(file)
            in_place = source.format in RANDOM_ACCESS
            # A thread that reads ahead would still be reading when a slice ends.
            in_thread = self._threads > 1 and source.stop is None
            stream = file if in_place else open_stream(hashing, source.compression, in_thread)
            taken = 0
            for rows in read(stream, source) if size else no_rows(source):
                self.done = file.tell() / size
                yield rows
                if source.stop is not None and (taken := taken + len(rows.values)) >= source.stop:
                    break
            if in_place:
                file.seek(0)
            self.sha256 = hashing.sha256()

    def _check(self, batch: Texts, rows: Rows) -> None:
        for index, value in enumerate(rows.values):
            if type(value) is bytes:
                value = decode(value)
            if value is FILTERED:
                batch.dropped[index] = "filtered"
            elif value is None or (isinstance(value, str) and not value):
                batch.dropped[index] = "empty"
            elif not isinstance(value, str):
                batch.dropped[index] = self._reject(value, rows, index)
            elif isinstance(value, Chat):
                self.repaired += value.repaired
            elif not (rows.checked or value.isascii()):
                value, repaired = without_surrogates(value)
                self.repaired += repaired
            batch.texts[index] = "" if index in batch.dropped else value

    def _reject(self, value: object, rows: Rows, index: int) -> str:
        """The reason for which the row is dropped, if it may be."""
        if not isinstance(value, Bad):
            value = Bad(f"`{self.source.field}` is {describe(value)}, not text")
        if value.lacks:
            self._absent.note(value)
            if self.source.in_dataset:
                return "empty"
        row = self.source.start + self.rows + index
        unit, place = ("line", rows.line_of(index)) if rows.line_of else ("row", row)
        if value.fatal:
            raise ShardmillError(f"{self.source.origin}, {unit} {place}: {value.cause}.")
        if self._on_bad_row is None:
            remedy = "Name the right field in the config" if value.lacks else "Mend it"
            raise ShardmillError(
                f"{self.source.origin}, {unit} {place}: {value.cause}. "
                f"{remedy}, or set `bad_rows: skip` to drop and list such rows."
            )
        cause, _ = without_surrogates(value.cause)  # it may quote the row's keys
        self._on_bad_row({"file": self.source.origin, unit: place, "cause": cause})
        return "bad_row"


def no_rows(source: FileRange) -> Iterable[Rows]:
    """For a file of zero bytes. Only plain text can be that short."""
    packed = source.compression or os.path.splitext(source.path)[1].lower() in COMPRESSIONS
    if packed or source.format in ("parquet", "arrow"):
        raise UnreadableError("it has no bytes, so it is cut short. Get the file again")
    return ()


def _sliced(batches: Iterable[Rows], source: FileRange) -> Iterator[Rows]:
    position = 0
    for rows in batches:
        skip = max(source.start - position, 0)
        stop = None if source.stop is None else source.stop - position
        position += len(rows.values)
        yield rows.part(skip, stop)
    if position < (source.stop or source.start):
        raise UnreadableError(f"it has {position:,} rows, fewer than when its slice was planned")
