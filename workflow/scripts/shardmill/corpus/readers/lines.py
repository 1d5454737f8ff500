"""Cut a stream into batches of whole lines, for the readers that have a row on each line."""

import codecs
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

from shardmill.corpus.readers import BATCH_BYTES, MAX_ROW_BYTES, SET_ROWS, Rows, too_long

# A row costs some hundred bytes of Python objects, however short it is.
_BATCH_LINES = 1 << 16


def line_batches(file: BinaryIO, cr_too: bool = False) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the number of a batch's first line, and its lines with their endings.

    With `cr_too`, a CR alone also ends a line.
    """
    number = 1
    while block := file.read(BATCH_BYTES):
        lines = io.BytesIO(block).readlines()
        if not block.endswith(b"\n"):
            lines[-1] += file.readline(MAX_ROW_BYTES)
            if len(lines[-1]) > MAX_ROW_BYTES:
                place = number + len(lines) - 1
                raise too_long(place) if cr_too else too_long(place, remedy=SET_ROWS)
        if cr_too and (b"\r" in block or b"\r" in lines[-1]):
            lines = b"".join(lines).splitlines(keepends=True)
        for start in range(0, len(lines), _BATCH_LINES):
            yield number + start, lines[start : start + _BATCH_LINES]
        number += len(lines)


def parse_each(first: int, lines: list[bytes], parse: Callable[[bytes], object]) -> Rows:
    """A row for each line that is not blank."""
    numbers = [first + i for i, line in enumerate(lines) if _is_row(line)]
    return Rows([parse(lines[number - first]) for number in numbers], numbers.__getitem__)


def _is_row(line: bytes) -> bool:
    return bool(line.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n"))
