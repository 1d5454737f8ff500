"""The files of llm.c and modded-nanogpt: a header of 256 int32s, then the ids."""

import struct
from collections.abc import Iterable

from shardmill.formats.dataset_files import DataFile, FileLabel, Folder
from shardmill.formats.documents import Documents

_HEADER = struct.Struct("<3i1012x")  # magic, version, tokens
# The second kind holds uint32, which has the same bytes as int32 for any id.
_MAGIC_AND_VERSION = {"uint16": (20240520, 1), "int32": (20240801, 7)}


def write_file(
    folder: Folder, label: FileLabel, batches: Iterable[Documents], tokens: int, dtype: str
) -> DataFile:
    written = DataFile(f"{label.dataset}_{label.split}_{label.number:06}.bin", 0)
    with folder.create(written.name) as file:
        file.write(_HEADER.pack(*_MAGIC_AND_VERSION[dtype], tokens))
        for documents in batches:
            file.write(documents.ids.data)
            written.tokens += len(documents.ids)
    return written
