"""Parquet, a page at a time, so that one huge row group needs no more memory than a small one."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.corpus.readers import BATCH_BYTES, MAX_ROW_BYTES, Rows, UnreadableError, too_long
from shardmill.corpus.readers.columns import columns_of, read_batches, unshared_bytes
from shardmill.corpus.shard import FileRange

# Long rows that follow short ones come unannounced, and this many are then unpacked together.
_MOST_ROWS = 64


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    try:
        parquet = pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema = parquet.schema_arrow
        columns = columns_of(schema, source) if source.whole_rows else [source.field]
        yield from read_batches(_batches(parquet, columns), schema, source)
    except pa.ArrowException as error:
        raise UnreadableError(f"not a whole parquet file ({error})") from None


def _batches(parquet: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    first_row, rows = 0, 1
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        for chunk in map(group.column, range(group.num_columns)):
            # If even the average row is too long, the footer shows it with nothing unpacked.
            too_large = chunk.total_uncompressed_size > max(group.num_rows, 1) * MAX_ROW_BYTES
            if too_large and chunk.path_in_schema in columns:
                raise too_long(first_row, "the row group from row")
        first_row += group.num_rows
        for batch in parquet.iter_batches(rows, [number], columns, use_threads=False):
            # The footer's sizes hide repeats, and long rows among short ones. These rows do not.
            if (size := batch.get_total_buffer_size()) > BATCH_BYTES:
                size = unshared_bytes(batch)
            rows = min(_MOST_ROWS, 2 * rows, 1 + len(batch) * BATCH_BYTES // (size + 1))
            parquet.reader.set_batch_size(rows)
            yield batch


def largest_page(path: str) -> int:
    """About how many bytes it takes unpacked. Writers end a page only after so many rows."""
    footer, largest = pq.read_metadata(path), 0
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            share = min(1024 / max(group.num_rows, 1), 1)
            if chunk.has_dictionary_page:
                stored = chunk.data_page_offset - chunk.dictionary_page_offset
                share = max(share, stored / max(chunk.total_compressed_size, 1))
            largest = max(largest, int(share * chunk.total_uncompressed_size))
    return largest
