"""Chunks and index.json for litdata's `StreamingDataset` with `TokensLoader`.

That loader drops what is left of a chunk after its last whole block, so each item is one block.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardmill.formats.dataset_files import Columns, DataFile, FinishedSplit, Folder
from shardmill.formats.documents import read_rest

INDEX = "index.json"


def write_blocks(
    folder: Folder,
    part: int,
    batches: Iterable[Columns],
    *,
    context_length: int,
    blocks_per_chunk: int,
) -> list[DataFile]:
    import torch
    from litdata import TokensLoader
    from litdata.streaming.writer import BinaryWriter

    numbers = count()

    class Writer(BinaryWriter):  # type: ignore[misc]
        def get_chunk_filename(self, file_compression: bool | None = None) -> str:
            return f"chunk-{part}-{next(numbers)}.bin"  # litdata parses this shape

        def write_chunk_to_file(self, data: bytes, name: str, compress: bool | None = None) -> None:
            with folder.create(name) as file:
                file.write(data)

    with tempfile.TemporaryDirectory() as index_folder:
        writer = Writer(
            index_folder,
            chunk_size=blocks_per_chunk * context_length,
            item_loader=TokensLoader(context_length),
        )
        # As tensors, because the loader returns the type that was written and litgpt needs those.
        arrays = (batch["input_ids"].ids.reshape(-1, context_length) for batch in batches)
        blocks = (block for array in arrays for block in torch.from_numpy(array))
        for number, block in enumerate(blocks):
            writer.add_item(number, block)
        writer.done()
        (index_file,) = Path(index_folder).iterdir()
        written = json.loads(index_file.read_bytes())
    files = [DataFile(c["filename"], c["dim"], {"chunk": c}) for c in written["chunks"]]
    files[0].details["config"] = written["config"]
    return files


def index(finished: FinishedSplit) -> dict[str, str]:
    """The parts' indexes as one. litdata's own merge would stamp it with the time."""
    merged = {
        "chunks": [file.details["chunk"] for file in finished.files],
        "config": finished.files[0].details["config"],
        "updated_at": finished.fingerprint,  # readers key their download cache on it
    }
    return {INDEX: json.dumps(merged, sort_keys=True) + "\n"}


def read_ids(path: str, tokens: int, block: int, dtype: str) -> Iterator[NDArray[np.int32]]:
    """A chunk holds the number of its items, where each begins and the last ends, and the ids."""
    items = tokens // block
    offsets = 4 * (items + 2 + block * np.arange(items + 1))
    header = np.append(items, offsets).astype("<u4").tobytes()
    with open(path, "rb") as file:
        if file.read(len(header)) != header:
            raise ValueError(f"its header does not describe {items:,} blocks of {block:,} ids")
        yield from read_rest(file, "<i4")


def listed_files(index: str) -> list[str]:
    return [chunk["filename"] for chunk in json.loads(index)["chunks"]]
