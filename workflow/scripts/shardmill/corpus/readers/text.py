"""Text files: the whole file is a document, or each line is."""

from collections.abc import Iterator
from functools import cache
from typing import BinaryIO

from shardmill.corpus.readers import MAX_ROW_BYTES, Bad, Rows, decode, too_long, value_of
from shardmill.corpus.readers.lines import line_batches, parse_each
from shardmill.corpus.shard import FileRange


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    for rows in _documents(file, source):
        wrap = source.whole_rows
        yield (
            rows._replace(values=[value_of(text, source) for text in rows.values]) if wrap else rows
        )


def _documents(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    if source.per_line:
        for first, lines in line_batches(file, cr_too=True):
            if source.in_dataset:  # a blank line is a row too
                yield Rows(list(map(_decode_line, lines)), first.__add__)
            else:
                yield _lines(first, lines)
        return
    raw = file.read(MAX_ROW_BYTES + 1)
    if len(raw) > MAX_ROW_BYTES:
        raise too_long(1)
    text = decode(raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    line = 1 if not isinstance(text, Bad) else _first_undecodable_line(raw)
    yield Rows([text], lambda _: line)


def _lines(first: int, lines: list[bytes]) -> Rows:
    """Decoded all at once, unless one of them needs care."""
    each = cache(lambda: parse_each(first, lines, _decode_line))
    text = decode(b"".join(lines).replace(b"\r", b"\n"))
    if isinstance(text, Bad) or "\ufeff" in text:
        return each()
    texts = [line for line in text.split("\n") if line.lstrip(" \t")]
    return Rows(texts, lambda index: each().line_of(index), checked=True)  # type: ignore[misc]


def _decode_line(line: bytes) -> str | Bad:
    return decode(line.rstrip(b"\r\n"))


def _first_undecodable_line(raw: bytes) -> int:
    return next(n for n, line in enumerate(raw.splitlines(), 1) if isinstance(decode(line), Bad))
