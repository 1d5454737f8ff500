"""A .json file: JSON lines, an array, indented objects in a row, or the `rows` within those."""

import codecs
import io
import re
from collections.abc import Callable, Generator, Iterator
from functools import cache

import msgspec

from shardmill.corpus.readers import BATCH_BYTES, Rows, in_batches, json_lines, value_of
from shardmill.corpus.readers.json_window import JsonWindow
from shardmill.corpus.shard import FileRange


def read(file: io.BufferedReader, source: FileRange) -> Iterator[Rows]:
    start = file.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    if not (source.rows or re.match(rb"\[|\{[ \t]*[\r\n]", start)):
        yield from json_lines.read(file, source)
        return
    rest, first_line = b"", 1
    if not source.rows and (opening := re.match(rb'\[\s*(\{\s*"[^"\\]*")', start)):
        rest, first_line = yield from _read_quickly(file, source, opening[1])
    found = JsonWindow(file, rest, first_line).rows(source.rows)
    yield from in_batches((value_of(row, source), line, size) for row, line, size in found)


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
    lines = cache(lambda: [line for _, line, _ in JsonWindow(io.BytesIO(), array, first).rows()])
    return lambda index: lines()[index]
