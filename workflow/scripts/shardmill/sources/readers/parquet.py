"""Parquet, a page at a time, so that one huge row group needs no more memory than a small one."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.sources.readers import BATCH_BYTES, MAX_ROW_BYTES, Rows, UnreadableError, too_long
from shardmill.sources.readers.columns import STEP_ROWS, columns_of, read_batches
from shardmill.sources.shard import Shard


def read(file: BinaryIO, shard: Shard) -> Iterator[Rows]:
    try:
        parquet = pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema = parquet.schema_arrow
        columns = columns_of(schema, shard) if shard.whole_rows else [shard.field]
        yield from read_batches(_batches(parquet, columns), schema, shard)
    except pa.ArrowException as error:
        raise UnreadableError(f"not a whole parquet file ({error})") from None


def _batches(parquet: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    first_row = 0
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        for chunk in map(group.column, range(group.num_columns)):
            # If even the average row is too long, the footer shows it with nothing unpacked.
            too_large = chunk.total_uncompressed_size > max(group.num_rows, 1) * MAX_ROW_BYTES
            if too_large and chunk.path_in_schema in columns:
                raise too_long(first_row, "the row group from row")
        first_row += group.num_rows
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        rows = max(1, min(STEP_ROWS, BATCH_BYTES // row_bytes))
        yield from parquet.iter_batches(rows, [number], columns, use_threads=False)
