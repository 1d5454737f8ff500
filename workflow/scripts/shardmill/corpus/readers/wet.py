"""Common Crawl's WET files: each `conversion` record of a WARC file is a row."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from fastwarc.warc import ArchiveIterator, WarcRecordType

from shardmill.corpus.readers import (
    MAX_ROW_BYTES,
    Bad,
    Rows,
    UnreadableError,
    decode,
    in_batches,
    too_long,
    value_of,
)
from shardmill.corpus.shard import FileRange

_FIELDS = {
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "id": "WARC-Record-ID",
    "language": "WARC-Identified-Content-Language",
}


def read(file: BinaryIO, source: FileRange) -> Iterator[Rows]:
    return in_batches(_rows(file, source))


def _rows(file: BinaryIO, source: FileRange) -> Iterator[tuple[Any, int, int]]:
    only_text, number = source.field == "text" and not source.whole_rows, 0
    try:
        for record in ArchiveIterator(file, parse_http=False, stream_detect=False):
            if record.record_type == WarcRecordType.response:
                raise UnreadableError("it holds pages as they were fetched. Take its .wet file")
            if (size := record.content_length) > MAX_ROW_BYTES:
                raise too_long(number, "row")
            content = record.reader.read()
            if len(content) != size or not (size or record.headers.get("Content-Length")):
                raise OSError("it ends inside a record")
            if record.record_type != WarcRecordType.conversion:
                continue
            row: Any = decode(content)
            if not (only_text or isinstance(row, Bad)):
                fields = {name: record.headers.get(header) for name, header in _FIELDS.items()}
                row = value_of({"text": row, **fields}, source)
            yield row, 0, size
            number += 1
    except (OSError, ValueError) as error:
        raise UnreadableError(
            f"it is not a whole WARC file at row {number:,} ({error}). Get the file again"
        ) from None
