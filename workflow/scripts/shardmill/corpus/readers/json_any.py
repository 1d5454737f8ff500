"""A .json file: JSON lines, one array of rows, or indented objects one after another."""

import codecs
import io
import json
import re
from collections.abc import Callable, Generator, Iterator
from functools import cache
from typing import Any, BinaryIO

import msgspec

from shardmill.corpus.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    NOT_UTF8,
    UNDECODED,
    Bad,
    Rows,
    UnreadableError,
    json_lines,
    parse_integer,
    too_long,
    value_of,
)
from shardmill.corpus.shard import FileRange

_SPACE = re.compile(r"[ \t\r\n]*")
# A value that the window cuts fails within this many characters of the cut, unless it is a string.
_LONGEST_LITERAL = 16


def read(file: io.BufferedReader, source: FileRange) -> Iterator[Rows]:
    start = file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    if not re.match(rb"\[|\{[ \t]*[\r\n]", start):
        yield from json_lines.read(file, source)
        return
    rest, first_line = b"", 1
    if opening := re.match(rb'\[\s*(\{\s*"[^"\\]*")', start):
        rest, first_line = yield from _read_quickly(file, source, opening[1])
    values: list[Any] = []
    lines: list[int] = []
    size = 0
    try:
        for row, line, length in _Window(file, rest, first_line).rows():
            values.append(value_of(row, source))
            lines.append(line)
            size += length + 32
            if size >= BATCH_BYTES:
                yield Rows(values, lines.__getitem__)
                values, lines, size = [], [], 0
    except Exception:
        yield Rows(values, lines.__getitem__)  # faults are reported in the file's order
        raise
    yield Rows(values, lines.__getitem__)


def _read_quickly(
    file: io.BufferedReader, source: FileRange, opening: bytes
) -> Generator[Rows, None, tuple[bytes, int]]:
    """Give msgspec an array's rows a block at a time, cut where a row begins as the first one does.

    A cut anywhere but between two rows would not parse. At the first block that does not, return
    what is left, as the start of an array, and its line.
    """
    row_type, text_of = json_lines.row_shape(source)
    parse = msgspec.json.Decoder(list[row_type]).decode  # type: ignore[valid-type]
    rest, line = b"", 1
    while len(rest) < 8 * BATCH_BYTES and (block := file.read(BATCH_BYTES)):
        rest = (rest + block).removeprefix(codecs.BOM_UTF8)
        cut = max(rest.rfind(opening), 0)
        if (comma := rest.rfind(b",", 0, cut)) < 0 or rest[comma + 1 : cut].strip(b" \t\r\n"):
            continue
        array = b"".join([memoryview(rest)[:comma], b"]"])
        try:
            try:
                values, checked = list(map(text_of, parse(array))), True
            except msgspec.ValidationError:
                values, checked = [value_of(r, source) for r in msgspec.json.decode(array)], False
        except (ValueError, RecursionError):
            break
        yield Rows(values, _lines_of(array, line), checked)
        rest, line = b"[" + rest[cut:], line + rest.count(b"\n", 0, cut)
    return rest, line


def _lines_of(array: bytes, first: int) -> Callable[[int], int]:
    lines = cache(lambda: [line for _, line, _ in _Window(io.BytesIO(), array, first).rows()])
    return lambda index: lines()[index]


class _Window:
    """Parse one value at a time from a window that slides over the file."""

    def __init__(self, file: BinaryIO, start: bytes, line: int) -> None:
        self._file, self._start = file, start
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape").decode
        self._parse = json.JSONDecoder(parse_int=parse_integer).raw_decode
        self._text = ""
        self._position = 0
        self._line = line
        self._has_bad_bytes = False

    def rows(self) -> Iterator[tuple[Any, int, int]]:
        """Yield each row with its first line and its length."""
        if not self._take("["):
            while self._peek():
                yield self._value()
            return
        if not self._take("]"):
            yield self._value()
            while self._take(","):
                yield self._value()
            if not self._take("]"):
                raise self._broken("expected `,` or `]`")
        if self._peek():
            raise self._broken("more follows the array")

    def _value(self) -> tuple[Any, int, int]:
        self._peek()
        while True:
            try:
                row, end = self._parse(self._text, self._position)
                if end + _LONGEST_LITERAL < len(self._text) or not self._extend():
                    break
            except json.JSONDecodeError as error:
                at_cut = error.pos + _LONGEST_LITERAL >= len(self._text)
                if not ((at_cut or error.msg.startswith("Unterminated")) and self._extend()):
                    self._move_to(error.pos)
                    raise self._broken(error.msg.removesuffix(" at")) from None
            except RecursionError:
                raise self._broken("nested too deeply") from None
        if self._has_bad_bytes and UNDECODED.search(self._text, self._position, end):
            row = Bad(NOT_UTF8)
        line, length = self._line, end - self._position
        self._move_to(end)
        return row, line, length

    def _peek(self) -> str:
        """Skip white space; return the next character, or nothing at the end of the file."""
        while True:
            self._move_to(_SPACE.match(self._text, self._position).end())  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._extend():
                return self._text[self._position : self._position + 1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._position += found
        return found

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _extend(self) -> bool:
        held = len(self._text) - self._position
        if held > MAX_ROW_BYTES:
            raise too_long(self._line)
        # Doubling keeps a long row linear.
        more_bytes = max(BATCH_BYTES, min(held, MAX_ROW_BYTES - held))
        block, self._start = self._start or self._file.read(more_bytes), b""
        more = self._decode(block, not block)
        if not (block or more):
            return False
        try:
            more.encode()
        except UnicodeEncodeError:
            self._has_bad_bytes = True
        self._text, self._position = self._text[self._position :] + more, 0
        return True

    def _broken(self, cause: str) -> UnreadableError:
        return UnreadableError(f"broken JSON at line {self._line:,} ({cause})")
