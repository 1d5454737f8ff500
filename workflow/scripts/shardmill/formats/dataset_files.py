"""What passes between a dataset format and its caller."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import msgspec
from numpy.typing import NDArray

from shardmill.formats.documents import Documents, read_rest

Columns = dict[str, Documents]  # some rows of a packed format, as int32 values


class Folder(NamedTuple):
    """Where a format writes. Both functions take a bare file name."""

    create: Callable[[str], BinaryIO]  # to be written front to back
    stage: Callable[[str], str]  # a path, for a file that needs seeking


class FileLabel(NamedTuple):
    """What a joined format may name a file after."""

    dataset: str
    source: str  # empty unless the format is blended
    split: str
    number: int
    lengths_digest: str  # changes with the length of any document in the source's files


class DataFile(msgspec.Struct, omit_defaults=True):
    name: str
    tokens: int
    details: dict[str, Any] = {}  # what the format's index needs to know of it


class FinishedSplit(NamedTuple):
    """A finished split, for its index."""

    folder: str
    split: str
    files: list[DataFile]  # in order
    fingerprint: str  # changes with the content of any of them
    weights: dict[str, float] | None  # by source


def read_bare_ids(path: str, tokens: int, block: int, dtype: str) -> Iterator[NDArray[Any]]:
    """The `read_ids` of a format with no header."""
    with open(path, "rb") as file:
        yield from read_rest(file, dtype)


def write_ids(folder: Folder, name: str, header: bytes, batches: Iterable[Documents]) -> DataFile:
    written = DataFile(name, 0)
    with folder.create(name) as file:
        file.write(header)
        for documents in batches:
            file.write(documents.ids.data)
            written.tokens += len(documents.ids)
    return written
