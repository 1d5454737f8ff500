"""Read one range of a file as batches of text, accounting for every row."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shardmill.corpus.compose import FILTERED, Composer
from shardmill.corpus.filetypes import RANDOM_ACCESS
from shardmill.corpus.readers import (
    BATCH_BYTES,
    BINARY,
    AbsentFields,
    Bad,
    Rows,
    UnreadableError,
    decode,
    describe,
)
from shardmill.corpus.readers.any_type import no_rows, read_as
from shardmill.corpus.shard import FileRange
from shardmill.corpus.streams import HashingReader, open_stream
from shardmill.errors import ShardmillError
from shardmill.printable import without_surrogates
from shardmill.tokenizer.chat import Marked


class Texts(NamedTuple):
    first_row: int  # in the file, counted from 0 with dropped rows
    texts: list[str]  # one per row; empty for a dropped row
    dropped: dict[int, str]  # the reason, by index in `texts`
    member: str  # of an archive, the one that holds them
    fields: list[dict[str, Any]]  # of each row, if any are `carried`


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
        self._absent, self._has_text = AbsentFields(), False

    def __iter__(self) -> Iterator[Texts]:
        return self.texts(Composer(self.source) if self.source.whole_rows else None)

    def texts(self, composer: Composer | None) -> Iterator[Texts]:
        for rows in self.file_rows():
            carried = rows.values if self.source.carried else ()
            fields = [row if isinstance(row, dict) else {} for row in carried]
            if composer:
                rows = composer.texts_of(rows, (rows.member or self.source).format, self._absent)
            member = rows.member.path if rows.member else ""
            batch = Texts(self.source.start + self.rows, rows.values, {}, member, fields)
            if not (rows.checked and all(rows.values)):
                self._check(batch, rows)
            if batch.texts:
                self.rows += len(batch.texts)
                self._has_text |= len(batch.dropped) < len(batch.texts)
                yield batch
        if bad := self._absent.from_all(self.rows):  # a wrong setting, not a few bad rows
            raise ShardmillError(f"{self.source.origin}: {bad.cause}. {self._remedy(bad)}.")

    def file_rows(self) -> Iterator[Rows]:
        """The range's rows as its reader gives them, unchecked."""
        try:
            is_sliced = self.source.start or self.source.stop is not None
            yield from _sliced(self._read(), self.source) if is_sliced else self._read()
        except (UnreadableError, OSError) as error:
            raise ShardmillError(f"{self.source.origin}: {error}.") from None

    def _read(self) -> Iterator[Rows]:
        source = self.source
        if self._unpacked is not None:
            for rows in read_as(self._unpacked, source):
                self.done = rows.done
                yield rows
            return
        with io.FileIO(source.path) as file:
            size, hashing = os.fstat(file.fileno()).st_size, HashingReader(file)
            in_place = (source.archive or source.format) in RANDOM_ACCESS
            # A thread that reads ahead would still be reading when a slice ends.
            threads = self._threads if source.stop is None and size > BATCH_BYTES else 1
            stream = file if in_place else open_stream(hashing, source.compression, threads)
            taken = 0
            for rows in read_as(stream, source) if size else no_rows(source):
                self.done = rows.done or file.tell() / size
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
            elif isinstance(value, Marked):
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
        file = self.source.origin + (f"/{rows.member.path}" if rows.member else "")
        if value.fatal:
            raise ShardmillError(f"{file}, {unit} {place}: {value.cause}.")
        if self._on_bad_row is None:
            # Skipping helps only if something is left. Files and members may be bad one by one.
            is_whole = value is BINARY or self.source.is_one_document or rows.member
            has_text = self._has_text or any(isinstance(own, str) and own for own in rows.values)
            helps = has_text or (is_whole and not value.lacks)
            raise ShardmillError(
                f"{file}, {unit} {place}: {value.cause}. {self._remedy(value)}"
                + (", or set `bad_rows: skip` to drop and list such rows." if helps else ".")
            )
        cause, _ = without_surrogates(value.cause)  # it may quote the row's keys
        self._on_bad_row({"file": file, unit: place, "cause": cause})
        return "bad_row"

    def _remedy(self, bad: Bad) -> str:
        if bad.remedy or not bad.lacks:
            return bad.remedy or "Mend it"
        remedy = f"Name the right field in `{self.source.field_key}`"
        if not bad.holds_rows or self.source.format not in ("json_any", "json_lines", ""):
            return remedy
        path = ".".join(filter(None, (self.source.rows, bad.holds_rows)))
        return f"{remedy}, or read the rows in `{bad.holds_rows}` with `rows: {path}`"


def _sliced(batches: Iterable[Rows], source: FileRange) -> Iterator[Rows]:
    position = 0
    for rows in batches:
        skip = max(source.start - position, 0)
        stop = None if source.stop is None else source.stop - position
        position += len(rows.values)
        yield rows.part(skip, stop)
    if position < (source.stop or source.start):
        raise UnreadableError(f"it has {position:,} rows, fewer than when its slice was planned")
