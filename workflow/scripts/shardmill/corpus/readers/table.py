"""CSV and TSV with a header. Every cell is text: "007", "NA" and "1e5" stay as they are.

Arrow reads the blocks that are plainly well formed. It would pass over a stray or unclosed quote in
silence, so the others go to the strict `csv` module.
"""

import codecs
import csv
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shardmill.corpus.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    NOT_UTF8,
    UNDECODED,
    Bad,
    Rows,
    UnreadableError,
    missing_field,
    too_long,
)
from shardmill.corpus.shard import FileRange

_USUAL_DELIMITERS = ",\t;|"


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    csv.field_size_limit(MAX_ROW_BYTES)
    table = _Table(file, source)
    block = table.read_header(table.next_block().removeprefix(codecs.BOM_UTF8))
    while block := block or table.next_block():
        yield table.read_quickly(block) or table.read_strictly(block)
        block = b""


class _Table:
    def __init__(self, file: BinaryIO, source: FileRange) -> None:
        self._file, self._source = file, source
        self._line = 1  # where the next block begins
        is_tsv = re.search(r"\.tsv(\.\w+)?$", source.path, re.IGNORECASE)
        self._delimiter = source.delimiter or ("\t" if is_tsv else ",")
        self._spaced = False  # a space follows each delimiter, as in `id, text`
        self._header: list[str] = []
        self._wanted: dict[str, int] = {}

    def next_block(self) -> bytes:
        """Whole lines. They end between rows too, unless a row is huge or a quote is stray."""
        pieces = [self._file.read(BATCH_BYTES), self._next_line()]
        quotes = sum(piece.count(b'"') for piece in pieces) if self._source.quotes else 0
        extra = 0
        while quotes % 2 and extra < BATCH_BYTES and (line := self._next_line()):
            pieces.append(line)
            quotes, extra = quotes + line.count(b'"'), extra + len(line)
        return b"".join(pieces)

    def _next_line(self) -> bytes:
        line = self._file.readline(MAX_ROW_BYTES + 1)
        if len(line) > MAX_ROW_BYTES:
            raise too_long(self._line)
        return line

    def read_header(self, block: bytes) -> bytes:
        """Returns the rest of the block."""
        blank = re.match(rb"(?:[ ,;\t]*(?:\r\n?|\n|\Z))*", block)[0]  # type: ignore[index]
        declared = re.match(rb'"?sep=([\t -!#-~])"?[,;]*(?:\r\n?|\n)', block[len(blank) :])
        skipped = blank + (declared[0] if declared else b"")
        self._line += len(skipped.splitlines())
        if not (block := block[len(skipped) :]):
            return block
        first_line = re.match(rb"[^\r\n]*", block)[0]  # type: ignore[index]
        if UNDECODED.search(_decode(first_line)) or b"\0" in first_line:
            raise UnreadableError(f"line {self._line}: {NOT_UTF8}")
        bare = re.sub(r'"[^"]*"', '""', _decode(first_line))
        if declared and not self._source.delimiter:
            self._delimiter = declared[1].decode()
        elif not self._source.delimiter and _decode(first_line) not in self._source.fields():
            found = (d for d in self._delimiter + _USUAL_DELIMITERS if d in bare)
            self._delimiter = next(found, self._delimiter)
        later_names = bare.rstrip(self._delimiter).split(self._delimiter)[1:]
        self._spaced = {name[:1] for name in later_names} == {" "}
        _, self._header, taken = next(self._records(block, self._line))
        self._choose_columns()
        self._line += taken
        return block[sum(map(len, block.splitlines(keepends=True)[:taken])) :]

    def _choose_columns(self) -> None:
        titles = {cell.strip().lower() for cell in self._header}
        if names := self._source.fields():
            names += [name for name in self._source.optional_fields() if name.lower() in titles]
        if self._source.takes_all_fields:
            taken = {name.strip().lower() for name in names}
            names += [cell for cell in self._header if cell and cell.strip().lower() not in taken]
        for name in names:
            loose = name.strip().lower()
            columns = [n for n, cell in enumerate(self._header) if cell == name] or [
                n for n, cell in enumerate(self._header) if cell.strip().lower() == loose
            ]
            if not columns:
                raise UnreadableError(
                    f"{missing_field(name, [f'`{n[:60]}`' for n in self._header])}. Line "
                    f"{self._line} was taken as the header: remove any title above the real one, "
                    f"or name the right field in `{self._source.field_key}`"
                )
            if len(columns) > 1:
                raise UnreadableError(f"the header has two columns named `{name}`. Rename one")
            self._wanted[name] = columns[0]

    def read_quickly(self, block: bytes) -> Rows | None:
        data = np.frombuffer(b"\n" + block + b"\n", np.uint8)
        if self._spaced or block.startswith(codecs.BOM_UTF8) or not self._is_well_quoted(data):
            return None
        names = [str(index) for index in self._wanted.values()]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 1,
                    column_names=list(map(str, range(len(self._header)))),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=self._source.quotes and '"',
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=names, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [table[name].to_pylist() for name in names]
        titles = (self._header[index] for index in self._wanted.values())
        if all(title in cells for title, cells in zip(titles, columns, strict=True)):
            return None  # perhaps the header again
        first = self._line
        self._line += int(np.count_nonzero(data == ord("\n"))) - 2
        lines = cache(lambda: [line for line, _, _ in self._records(block, first)])
        values = columns[0]
        if self._source.whole_rows:
            values = table.rename_columns(list(self._wanted)).to_pylist()
            if all("" in cells for cells in columns):
                values = [row if any(row.values()) else None for row in values]
        return Rows(values, lambda index: lines()[index], checked=True)

    def _is_well_quoted(self, data: Any) -> bool:
        """Whether every quote opens a cell, closes one, or is one of a doubled pair."""
        if not self._source.quotes:
            return True
        quotes = np.flatnonzero(data == ord('"'))
        outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        allowed = f'"\r\n{self._delimiter}'.encode()
        return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, allowed)

    def read_strictly(self, block: bytes) -> Rows:
        values, lines, taken = [], [], 0
        for line, cells, taken in self._records(block, self._line):  # noqa: B007
            values.append(self._checked(cells))
            lines.append(line)
        self._line += max(taken, len(block.splitlines()))
        return Rows(values, lines.__getitem__)

    def _checked(self, cells: list[str]) -> Any:
        if not any(cells):
            return "" if not self._source.whole_rows else None
        if len(cells) != len(self._header):
            return Bad(
                f"{len(cells)} cell(s), but the header has {len(self._header)} (a cell that holds "
                f"{self._delimiter!r} or a line break needs quotes; a title must go)"
            )
        unmarked = [cells[0].removeprefix("\ufeff"), *cells[1:]]
        if unmarked == self._header and len(cells) > 1 and not self._source.in_dataset:
            return Bad("the header is repeated")
        wanted = tuple(cells[index] for index in self._wanted.values())
        if any(not cell.isascii() and UNDECODED.search(cell) for cell in wanted):
            return Bad(NOT_UTF8)
        if not self._source.whole_rows:
            return wanted[0]
        return dict(zip(self._wanted, wanted, strict=True)) if any(wanted) else None

    def _records(self, block: bytes, first: int) -> Iterator[tuple[int, list[str], int]]:
        """Each row's line, its cells, and the lines taken so far. The last may pass the block."""
        lines = block.splitlines(keepends=True)
        reader = csv.reader(
            map(_decode, chain(lines, iter(self._next_line, b""))),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_MINIMAL if self._source.quotes else csv.QUOTE_NONE,
            skipinitialspace=self._spaced,
            strict=True,
        )
        while reader.line_num < len(lines):
            line = first + reader.line_num
            try:
                cells = next(reader)
            except csv.Error as error:
                raise UnreadableError(
                    f"the row at line {line:,} has a stray or unclosed quote, or the file is cut "
                    f"short ({error}). If this table never quotes its cells, set `quotes: false`"
                ) from None
            only_spaces = len(cells) == 1 < len(self._header) and cells[0].isspace()
            if cells and not only_spaces:
                yield line, cells, reader.line_num


def _decode(line: bytes) -> str:
    return line.decode("utf-8", "surrogateescape")
