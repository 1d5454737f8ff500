"""Parquet with the columns text, source, subset and num_tokens."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardmill.formats.arrow_arrays import from_buffers, numbers
from shardmill.formats.documents import edges_of

LIBRARY_VERSION: str = pa.__version__
SCHEMA = pa.schema(
    {
        "text": pa.large_string(),
        "source": pa.string(),
        "subset": pa.string(),
        "num_tokens": pa.int64(),
    }
)


class Writer:
    def __init__(self, file: BinaryIO, labels: list[tuple[str, str]]) -> None:
        self._writer = pq.ParquetWriter(
            file,
            SCHEMA,
            compression="snappy",
            use_dictionary=["source", "subset"],
            write_statistics=["source", "subset", "num_tokens"],
            write_batch_size=64,  # a page can end only this often, and readers hold whole pages
        )
        self._names = []
        for column in zip(*labels, strict=True):
            names = [name.encode() for name in column]
            self._names.append(_strings(b"".join(names), [*map(len, names)]).cast(pa.string()))

    def add(
        self, texts: bytes, sizes: list[int], labels: NDArray[Any], num_tokens: NDArray[Any]
    ) -> None:
        """Write a row group. `texts` holds the rows' UTF-8 end to end, and `sizes` their bytes."""
        source, subset = (names.take(_integers(labels)) for names in self._names)
        columns = [_strings(texts, sizes), source, subset, _integers(num_tokens)]
        self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=SCHEMA))

    def close(self) -> None:
        self._writer.close()


def _strings(data: bytes, sizes: Any) -> pa.Array:
    return from_buffers(pa.large_string(), len(sizes), edges_of(sizes), data)


def _integers(values: NDArray[Any]) -> pa.Array:
    return numbers(np.ascontiguousarray(values, np.int64))
