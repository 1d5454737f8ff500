"""Find the rows in JSON of any size, by parsing only one of them at a time."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill.corpus.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    NOT_UTF8,
    SET_ROWS,
    UNDECODED,
    Bad,
    UnreadableError,
    describe,
    missing_field,
    parse_integer,
    too_long,
)

_SPACE = re.compile(r"[ \t\r\n]*")
# A value that the window cuts fails within this many characters of the cut, unless it is a string.
_LONGEST_LITERAL = 16

Found = tuple[Any, int, int]  # a row, its first line and its length


class JsonWindow:
    """Parse one value at a time from a window that slides over the file."""

    def __init__(self, file: BinaryIO, start: bytes, line: int) -> None:
        self._file, self._start = file, start
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._parse = json.JSONDecoder(parse_int=parse_integer).raw_decode
        self._text = ""
        self._position = 0
        self._line = line
        self._has_bad_bytes = self._has_breaks = False

    def rows(self, path: str = "") -> Iterator[Found]:
        """Each name in `path` leads into an object, and each list on the way is gone through."""
        names = path.split(".") if path else []
        is_array = self._peek() == "["
        while self._peek():
            yield from self._below(names)
            if is_array and self._peek():
                raise self._broken("more follows the array")

    def _below(self, names: list[str]) -> Iterator[Found]:
        for _ in self._items("]") if self._take("[") else [0]:
            if not names:
                yield self._value()
            elif self._take("{"):
                yield from self._in_object(names)
            elif (found := self._value())[0] is not None:
                cause = (
                    f"{describe(found[0])} stands where `rows` expects `{names[0]}` in an object"
                )
                yield Bad(cause), *found[1:]

    def _in_object(self, names: list[str]) -> Iterator[Found]:
        keys, line = [], self._line
        for _ in self._items("}"):
            if self._peek() != '"':
                raise self._broken("expected a name in double quotes")
            keys.append(self._value()[0])
            if not self._take(":"):
                raise self._broken("expected `:`")
            if keys[-1] == names[0]:
                yield from self._below(names[1:])
            else:  # an item at a time, as it may be another split of the data
                deque(self._below([]), maxlen=0)
        if names[0] not in keys:
            cause = missing_field(names[0], list(map(str, keys)))
            yield Bad(cause, lacks=names[0], remedy="Mend `rows`"), line, 0

    def _items(self, closing: str) -> Iterator[None]:
        """Stops before each item of a list or object, for the caller to read it."""
        if not self._take(closing):
            yield
            while self._take(","):
                yield
            if not self._take(closing):
                raise self._broken(f"expected `,` or `{closing}`")

    def _value(self) -> Found:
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
        if self._has_breaks:
            self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _extend(self) -> bool:
        held = len(self._text) - self._position
        if held > MAX_ROW_BYTES:
            raise too_long(self._line, remedy=SET_ROWS)
        # Doubling keeps a long row linear.
        more_bytes = max(BATCH_BYTES, min(held, MAX_ROW_BYTES - held))
        block, self._start = self._start or self._file.read(more_bytes), b""
        state = self._decoder.getstate()
        try:
            more = self._decoder.decode(block, not block)
        except UnicodeDecodeError:
            self._decoder.setstate(state)
            self._decoder.errors, self._has_bad_bytes = "surrogateescape", True
            more = self._decoder.decode(block, not block)
        if not (block or more):
            return False
        self._has_breaks |= b"\n" in block  # counting them is a tenth of the time
        self._text, self._position = self._text[self._position :] + more, 0
        return True

    def _broken(self, cause: str) -> UnreadableError:
        return UnreadableError(f"broken JSON at line {self._line:,} ({cause})")
