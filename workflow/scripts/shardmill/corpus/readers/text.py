"""Text files: a document is the whole file, each line, or what stands between separators."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import BinaryIO

from shardmill.corpus.readers import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    Bad,
    Rows,
    UnreadableError,
    decode,
    too_long,
    value_of,
)
from shardmill.corpus.readers.lines import line_batches, parse_each
from shardmill.corpus.shard import FileRange

_SHORT_BYTES = 1 << 16
_MARKER = re.compile(rb"^[ \t]*(<\|end_?of_?text\|>)[ \t\r]*$", re.MULTILINE)


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    cut = _whole if source.is_one_document else _each_line if source.per_line else _separated
    for rows in cut(file, source):
        if source.whole_rows:
            rows = rows._replace(values=[value_of(text, source) for text in rows.values])
        yield rows


def _whole(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    raw = file.read(_SHORT_BYTES)  # Python sets aside as much as is asked for
    if len(raw) == _SHORT_BYTES:
        raw += file.read(MAX_ROW_BYTES + 1 - len(raw))
    _require_no_marker(raw, 1, source)
    if len(raw) > MAX_ROW_BYTES:
        raise too_long(1, remedy="Set `separator` or `per_line` to cut the file into documents")
    text = decode(raw := _with_line_feeds(raw))
    line = _first_undecodable_line(raw) if isinstance(text, Bad) else 1
    yield Rows([text], lambda _: line, checked=not isinstance(text, Bad))


def _require_no_marker(raw: bytes, first: int, source: FileRange) -> None:
    """As in TinyStories. It would be trained on as text, and its documents as one."""
    if b"<|end" in raw and source.separator is None and not source.in_dataset:
        raw = _with_line_feeds(raw).removeprefix(codecs.BOM_UTF8)
        if found := _MARKER.search(raw):
            line, marker = first + raw.count(b"\n", 0, found.start()), found[1].decode()
            raise UnreadableError(
                f'line {line:,} is {marker} alone. Set `separator: "{marker}"` to cut the file '
                "into documents there, or `separator: false` to keep such lines as text"
            )


def _each_line(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    for first, lines in line_batches(file, cr_too=True):
        if source.in_dataset:  # a blank line is a row too
            yield Rows(list(map(_decode_line, lines)), first.__add__)
        else:
            _require_no_marker(block := b"".join(lines), first, source)
            yield _lines(first, lines, block)


def _lines(first: int, lines: list[bytes], block: bytes) -> Rows:
    """Decoded all at once, unless one of them needs care."""
    each = cache(lambda: parse_each(first, lines, _decode_line))
    text = decode(block.replace(b"\r", b"\n"))
    if isinstance(text, Bad) or "\ufeff" in text:
        return each()
    texts = [line for line in text.split("\n") if line.lstrip(" \t")]
    return Rows(texts, lambda index: each().line_of(index), checked=True)  # type: ignore[misc]


def _separated(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    """Each piece begins with a line break, and lacks its last one."""
    separator = re.escape(str(source.separator).encode())
    split = re.compile(rb"\n[ \t]*+%s[ \t]*+(?=\n|\Z)" % separator).split
    unfinished, size, line = list[bytes](), 0, 0
    while block := file.read(BATCH_BYTES):
        block += b"" if block.endswith(b"\n") else file.readline(MAX_ROW_BYTES)
        block = _with_line_feeds(block).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
        first, *others = split(b"\n" + block)
        unfinished.append(first)
        if (size := size + len(first)) > MAX_ROW_BYTES:
            raise too_long(line + 1, remedy="Check that `separator` is the whole line between them")
        if others:
            pieces = [b"".join(unfinished), *others[:-1]]
            yield _documents(pieces, line)
            line += len(pieces) + sum(piece.count(b"\n") for piece in pieces)
            unfinished, size = others[-1:], len(others[-1])
    yield _documents([b"".join(unfinished)], line)


def _documents(pieces: list[bytes], before: int) -> Rows:
    kept = [index for index, piece in enumerate(pieces) if piece and not piece.isspace()]
    starts = cache(lambda: list(accumulate((p.count(b"\n") + 1 for p in pieces), initial=before)))
    line_of = partial(_line_in, pieces, kept, starts)
    try:
        return Rows([pieces[index].strip(b"\n").decode() for index in kept], line_of, checked=True)
    except UnicodeDecodeError:
        return Rows([decode(pieces[index].strip(b"\n")) for index in kept], line_of)


def _line_in(
    pieces: list[bytes], kept: list[int], starts: Callable[[], list[int]], row: int
) -> int:
    return starts()[kept[row]] + _first_undecodable_line(pieces[kept[row]][1:])


def _with_line_feeds(raw: bytes) -> bytes:
    return raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def _decode_line(line: bytes) -> str | Bad:
    return decode(line.rstrip(b"\r\n"))


def _first_undecodable_line(raw: bytes) -> int:
    """Or else the first line."""
    lines = enumerate(raw.split(b"\n"), 1)
    return next((number for number, line in lines if isinstance(decode(line), Bad)), 1)
