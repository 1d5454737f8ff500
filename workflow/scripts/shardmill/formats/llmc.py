"""The files of llm.c and modded-nanogpt: a header of 256 int32s, then the ids."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.dataset_files import DataFile, FileLabel, Folder, write_ids
from shardmill.formats.documents import Documents, read_rest

_HEADER = struct.Struct("<3i1012x")  # magic, version, tokens
# The second kind holds uint32, which has the same bytes as int32 for any id.
_MAGIC_AND_VERSION = {"uint16": (20240520, 1), "int32": (20240801, 7)}


def write_file(
    folder: Folder, label: FileLabel, batches: Iterable[Documents], tokens: int, dtype: str
) -> DataFile:
    name = f"{label.dataset}_{label.split}_{label.number:06}.bin"
    if _HEADER.size + tokens * np.dtype(dtype).itemsize >= 2**31:
        raise ShardmillError(
            f"{name} would reach 2 GiB, where llm.c's loader fails. This tokenizer's ids "
            "take 4 bytes, so set `tokens_per_file` to 250M or less."
        )
    return write_ids(folder, name, _HEADER.pack(*_MAGIC_AND_VERSION[dtype], tokens), batches)


def read_ids(path: str, tokens: int, block: int, dtype: str) -> Iterator[NDArray[Any]]:
    with open(path, "rb") as file:
        if file.read(_HEADER.size) != _HEADER.pack(*_MAGIC_AND_VERSION[dtype], tokens):
            raise ValueError(f"its header does not describe {tokens:,} ids of {dtype}")
        yield from read_rest(file, dtype)
