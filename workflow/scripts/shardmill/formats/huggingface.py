"""The folder that `datasets.load_from_disk` opens: Arrow streams, listed in state.json."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.formats.dataset_files import DataFile, Folder, Listing

INDEX = "state.json"


def write_blocks(
    folder: Folder, part: int, batches: Iterable[NDArray[np.int32]], *, context_length: int
) -> list[DataFile]:
    import pyarrow as pa

    schema = pa.schema([("input_ids", pa.list_(pa.int32()))])
    written = DataFile(f"data-{part}.arrow", 0)
    with folder.create(written.name) as file, pa.ipc.new_stream(file, schema) as writer:
        for blocks in batches:
            # From buffers, because `pa.array` imports pandas.
            ids = pa.Array.from_buffers(pa.int32(), blocks.size, [None, pa.py_buffer(blocks)])
            offsets = pa.py_buffer(np.arange(0, blocks.size + 1, context_length, dtype=np.int32))
            rows = pa.Array.from_buffers(
                schema.types[0], len(blocks), [None, offsets], children=[ids]
            )
            writer.write_batch(pa.RecordBatch.from_arrays([rows], schema=schema))
            written.tokens += blocks.size
    return [written]


def index(listing: Listing) -> dict[str, str]:
    state: dict[str, object] = {
        "_data_files": [{"filename": file.name} for file in listing.files],
        "_fingerprint": listing.fingerprint,  # names the cache files of `map`
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": listing.split,
    }
    # Releases of `datasets` spell a list feature differently, but each infers it from the schema.
    return {"dataset_info.json": "{}\n", INDEX: json.dumps(state, indent=1) + "\n"}


def read_ids(path: str, tokens: int, block: int, dtype: str) -> Iterator[NDArray[Any]]:
    import pyarrow as pa

    with pa.OSFile(path) as file:
        for batch in pa.ipc.open_stream(file):
            rows = batch.column("input_ids")
            rows.validate(full=True)
            ids = rows.flatten()
            if ids.type != pa.int32() or (np.diff(np.from_dlpack(rows.offsets)) != block).any():
                raise ValueError(f"its rows are not each {block:,} int32 ids")
            yield np.from_dlpack(ids)


def listed_files(index: str) -> list[str]:
    return [file["filename"] for file in json.loads(index)["_data_files"]]
