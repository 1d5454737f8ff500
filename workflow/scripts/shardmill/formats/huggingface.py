"""The folder that `datasets.load_from_disk` opens: Arrow streams, listed in state.json."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from shardmill.formats.dataset_files import Columns, DataFile, FinishedSplit, Folder
from shardmill.formats.documents import Documents, edges_of

INDEX = "state.json"


def write_blocks(folder: Folder, part: int, batches: Iterable[Columns]) -> list[DataFile]:
    import pyarrow as pa  # which the job that only writes the index can do without

    first, kind = next(batches := iter(batches)), pa.list_(pa.int32())
    schema, written = pa.schema(dict.fromkeys(first, kind)), DataFile(f"data-{part}.arrow", 0)
    counts: Counter[str] = Counter()
    with folder.create(written.name) as file, pa.ipc.new_stream(file, schema) as writer:
        for columns in chain([first], batches):
            arrays = [_lists(kind, column) for column in columns.values()]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))
            written.tokens += len(columns["input_ids"].ids)
            if labels := columns.get("labels"):
                counts.update(rows=len(labels.lengths), loss=int(np.count_nonzero(labels.ids >= 0)))
    written.details = dict(counts)
    return [written]


def _lists(kind: Any, column: Documents) -> Any:
    from shardmill.formats.arrow_arrays import from_buffers, numbers

    offsets = edges_of(column.lengths).astype(np.int32)
    return from_buffers(kind, len(column.lengths), offsets, children=[numbers(column.ids)])


def index(finished: FinishedSplit) -> dict[str, str]:
    state: dict[str, object] = {
        "_data_files": [{"filename": file.name} for file in finished.files],
        "_fingerprint": finished.fingerprint,  # names the cache files of `map`
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": finished.split.partition("-")[0],  # it takes no other sign
    }
    # Releases of `datasets` spell a list feature differently, but each infers it from the schema.
    return {"dataset_info.json": "{}\n", INDEX: json.dumps(state, indent=1) + "\n"}


def read_columns(path: str) -> Iterator[Columns]:
    import pyarrow as pa

    with pa.OSFile(path) as file:
        for batch in pa.ipc.open_stream(file):
            batch.validate(full=True)
            if set(batch.schema.types) != {pa.list_(pa.int32())}:
                raise ValueError("its columns are not lists of int32")
            yield {
                name: Documents(
                    np.from_dlpack(rows.flatten()), np.diff(np.from_dlpack(rows.offsets))
                )
                for name, rows in zip(batch.schema.names, batch.columns, strict=True)
            }


def listed_files(index: str) -> list[str]:
    return [file["filename"] for file in json.loads(index)["_data_files"]]
