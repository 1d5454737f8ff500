"""Rows as gzipped JSON lines."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
from isal import igzip

from shardmill.formats.column_types import Type, columns_of, unified
from shardmill.formats.gzip_blocks import FAST_LEVEL, GzipWriter, compress_block
from shardmill.printable import with_texts, without_surrogates

EXTENSION = ".jsonl.gz"
_BLOCK_BYTES = 1 << 20
_ENCODER = msgspec.json.Encoder(enc_hook=str)

Rows = list[dict[str, Any]]


def line_of(row: dict[str, Any]) -> bytes:
    try:
        return _ENCODER.encode(row) + b"\n"
    except UnicodeEncodeError:
        return _ENCODER.encode(repaired(row)) + b"\n"


def repaired(value: Any) -> Any:
    return with_texts(value, lambda text: without_surrogates(text)[0])


class Writer:
    """Its bytes do not depend on how the rows are batched."""

    def __init__(self, file: BinaryIO, scratch: str) -> None:
        self._gzip, self._held = GzipWriter(file), bytearray()
        self._columns: Type = {}

    def add(self, rows: Rows) -> None:
        self._columns = unified([self._columns, columns_of(rows)])
        self._held += b"".join(map(line_of, rows))
        whole = len(self._held) // _BLOCK_BYTES * _BLOCK_BYTES
        self._compress(range(0, whole, _BLOCK_BYTES))
        del self._held[:whole]

    def close(self) -> Type:
        self._compress([0])
        self._gzip.close()
        return _as_json(self._columns)

    def _compress(self, starts: Iterable[int]) -> None:
        for start in starts:
            block = bytes(self._held[start : start + _BLOCK_BYTES])
            self._gzip.add(compress_block(block, FAST_LEVEL))


def _as_json(kind: Type) -> Type:
    if isinstance(kind, dict):
        return {key: _as_json(own) for key, own in kind.items()}
    if isinstance(kind, list):
        return [_as_json(kind[0])]
    return "string" if kind.startswith(("binary", "date", "timestamp")) else kind


def read_texts(path: str) -> Iterator[list[str]]:
    with igzip.open(path) as file:
        while lines := file.readlines(_BLOCK_BYTES):
            yield [msgspec.json.decode(line)["text"] for line in lines]
