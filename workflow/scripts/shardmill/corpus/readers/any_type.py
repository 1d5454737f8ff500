"""Give a file, or an archive's member, to the reader of its type."""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from shardmill.corpus.filetypes import COMPRESSIONS, RANDOM_ACCESS
from shardmill.corpus.readers import BINARY, Rows, UnreadableError
from shardmill.corpus.shard import FileRange


def read_as(file: Any, source: FileRange) -> Iterator[Rows]:
    if not (source.archive or source.format in RANDOM_ACCESS) and _is_not_utf8(file.peek()):
        if source.format != "text" or _is_utf16(file.peek()):
            raise UnreadableError("it is UTF-16, UTF-32 or not text at all. Save it as UTF-8")
        return iter([Rows([BINARY])])
    name = "json_any" if source.rows and source.format == "json_lines" else source.format
    rows: Iterator[Rows] = _reader("archive" if source.archive else name)(file, source)
    return rows


@cache
def _reader(name: str) -> Any:
    return import_module(f"shardmill.corpus.readers.{name}").read


def no_rows(source: FileRange) -> Iterable[Rows]:
    """For a file of zero bytes. Only plain text can be that short."""
    packed = source.compression or os.path.splitext(source.path)[1].lower() in COMPRESSIONS
    if packed or source.archive or source.format in ("parquet", "arrow"):
        raise UnreadableError("it has no bytes, so it is cut short. Get the file again")
    return ()


def _is_not_utf8(start: bytes) -> bool:
    """Much of UTF-16 is also valid UTF-8, so decoding row by row would let it through."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    if b"\0" not in start:
        return False
    # In an alphabet, every other byte is a small number. Chinese is invalid all over instead.
    small = max(len(start[side::2].translate(None, bytes(range(0x21, 256)))) for side in (0, 1))
    invalid = len(start) - len(start.decode(errors="ignore").encode())
    # Text from a PDF may have NULs for lost letters, but hardly any other control.
    controls = len(start) - len(start.translate(None, bytes([*range(1, 9), *range(14, 27)])))
    return small > 0.4 * len(start) or invalid + controls > 0.02 * len(start)


def _is_utf16(start: bytes) -> bool:
    """Or UTF-32, as against a file that is no text in any encoding."""
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        with suppress(UnicodeDecodeError):
            text = codecs.getincrementaldecoder(encoding)().decode(start)
            if {" ", "\n", "\ufeff"}.isdisjoint(text):
                continue
            readable = sum(c.isprintable() or c.isspace() or c == "\ufeff" for c in text)
            if readable > 0.98 * len(text):
                return True
    return False
