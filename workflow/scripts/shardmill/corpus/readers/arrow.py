"""Arrow IPC, as a file (Feather) or as a stream (what `datasets` writes)."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from shardmill.corpus.readers import Rows, UnreadableError
from shardmill.corpus.readers.columns import read_batches
from shardmill.corpus.shard import FileRange


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    is_file_format = file.read(6) == b"ARROW1"
    file.seek(0)
    try:
        if is_file_format:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(file)
        yield from read_batches(batches, reader.schema, source)
    except pa.ArrowException as error:
        raise UnreadableError(f"not a whole Arrow file ({error})") from None
