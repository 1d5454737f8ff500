"""Rows of ids as the JSON of their text and of their ids, from per-token tables where there are.

A table has two entries for each id: how it reads inside a row, and how it reads at the start.
"""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.formats import arrow_arrays
from shardmill.formats.documents import Documents, edges_of

# transformers 4 took the spaces out of these, one after the other. None holds a character that JSON
# escapes, so the escaped text gives the same result.
_SPACED = (b" .", b" ?", b" !", b" ,", b" ' ", b" n't", b" 'm", b" 's", b" 've", b" 're")

to_json: Callable[[str], str] = json.JSONEncoder(ensure_ascii=False).encode


def escaped(text: str) -> bytes:
    """The inside of the text's JSON string. Surrogate escapes stand for single bytes."""
    return to_json(text)[1:-1].encode("utf-8", "surrogateescape")


def without_spaces(text: bytes) -> bytes:
    for spaced in _SPACED:
        if spaced[-1] in text and spaced[1] in text:  # far quicker than a search that fails
            text = text.replace(spaced, spaced.strip())
    return text


class Table(msgspec.Struct):
    """Byte strings as Arrow holds them, so that a job loads them without a loop."""

    offsets: bytes
    content: bytes

    @classmethod
    def of(cls, inside: Sequence[bytes], first: Sequence[bytes]) -> "Table":
        entries = [*inside, *first]
        offsets = np.cumsum([0, *map(len, entries)], dtype=np.int64)
        return cls(offsets.tobytes(), b"".join(entries))

    def join_rows(self, rows: Documents) -> list[bytes]:
        """Each row's entries, end to end. Every id must be known."""
        count = len(self.offsets) // 8 - 1
        bounds = edges_of(rows.lengths)
        positions = rows.ids.astype(np.int32)
        positions[bounds[:-1][rows.lengths > 0]] += count // 2
        table = arrow_arrays.from_buffers(pa.large_binary(), count, self.offsets, self.content)
        taken = pc.take(table, arrow_arrays.numbers(positions), boundscheck=False)
        _, offsets, content = taken.buffers()
        edges = np.frombuffer(offsets, np.int64, len(positions) + 1)[bounds].tolist()
        view = memoryview(content)
        return [view[start:stop].tobytes() for start, stop in pairwise(edges)]


class Tables(msgspec.Struct):
    tokenizer: str  # its name
    known: bytes  # a boolean for each id up to the highest
    numbers: Table
    texts: Table | None  # None if `tokenizers` has to decode every row
    # For a row whose bytes are not UTF-8: U+FFFD as Python puts it, or decoding by `tokenizers`.
    broken_rows: Literal["replace", "tokenizers"]

    @classmethod
    def load(cls, path: str) -> "Tables":
        return msgspec.msgpack.decode(Path(path).read_bytes(), type=cls)

    def first_unknown(self, ids: Any) -> int | None:
        """The position of the first id that the tokenizer lacks. `tokenizers` would skip it."""
        known = np.frombuffer(self.known, bool)
        if not len(ids) or (ids.min() >= 0 and ids.max() < len(known) and known.all()):
            return None
        unknown = (ids < 0) | (ids >= len(known)) | ~known.take(ids, mode="clip")
        return int(unknown.argmax()) if unknown.any() else None

    def decode(self, rows: Documents, tokenizer: Any) -> list[bytes]:
        """Each row's escaped text. `tokenizer` may be None if `broken_rows` is "replace"."""
        if self.texts is None:
            return decode_exactly(rows, tokenizer)
        texts = self.texts.join_rows(rows)
        broken = np.fromiter(map(_is_broken, texts), bool, len(texts))
        numbers = np.flatnonzero(broken).tolist()
        if self.broken_rows == "replace":
            mended = [texts[number].decode("utf-8", "replace").encode() for number in numbers]
        else:
            mended = decode_exactly(rows.select(broken), tokenizer)
        for number, text in zip(numbers, mended, strict=True):
            texts[number] = text
        return texts


def decode_exactly(rows: Documents, tokenizer: Any) -> list[bytes]:
    lists = [ids.tolist() for ids in rows.each()]
    return list(map(escaped, tokenizer.decode_batch(lists)))


def _is_broken(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return True
    return False
