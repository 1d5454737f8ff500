"""The job that writes one file of an export."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.gzip_blocks import GzipBlock, GzipWriter, compress_block, compressor_version
from shardmill.formats.token_file import TokenFile
from shardmill.jobs.run import Run
from shardmill.stages.exports.lines import LineFormatter
from shardmill.stages.exports.spec import Export, ExportSpec

# Each batch becomes one gzip block, so a change here changes the bytes.
BATCH_TOKENS = 1 << 18

T = TypeVar("T")
U = TypeVar("U")


def export_steps(spec: ExportSpec, run: Run) -> dict[str, Any]:
    export = spec.export
    tokens = TokenFile(export.megatron)
    formatter = LineFormatter(export)
    run.versions = compressor_version(export.compression_level)
    files = {}
    for steps in export.files(spec.steps, tokens.rows):
        if spec.spans not in (None, tokens.spans(*export.row_range(steps, tokens.rows))):
            raise ShardmillError(f"{export.megatron} changed after the build began. Run again.")
        files[export.path(steps[0])] = _write_file(export, steps, tokens, formatter, run)
    return {"files": files, "dtype": tokens.index.dtype, "rows_in_data": tokens.rows}


def _write_file(
    export: Export, steps: tuple[int, int], tokens: TokenFile, formatter: LineFormatter, run: Run
) -> dict[str, Any]:
    start, stop = export.row_range(steps, tokens.rows)
    ids_hash, lengths_hash = hashlib.sha256(), hashlib.sha256()

    def batches() -> Iterator[tuple[int, Documents]]:
        row = start
        for rows in tokens.batches(start, stop, BATCH_TOKENS):
            ids_hash.update(rows.ids.data)
            lengths_hash.update(rows.lengths.astype("<i4").data)
            yield row, rows
            row += len(rows.lengths)

    def compressed(batch: tuple[int, Documents]) -> tuple[GzipBlock, int, int]:
        lines = formatter.lines(*batch)
        block = compress_block(b"".join(lines), export.compression_level)
        return block, len(lines), len(batch[1].ids)

    writer = GzipWriter(run.create(export.path(steps[0])))
    row_count = token_count = 0
    for block, lines, ids in _in_order(compressed, batches(), run.threads):
        writer.add(block)
        row_count += lines
        token_count += ids
        run.progress(row_count, stop - start)
    return {
        "steps": steps,
        "first_row": start,
        "rows": row_count,
        "tokens": token_count,
        "uncompressed_bytes": writer.close(),
        "read": [span._asdict() for span in tokens.spans(start, stop)],
        "ids_sha256": ids_hash.hexdigest(),
        "lengths_sha256": lengths_hash.hexdigest(),
    }


def _in_order(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """Like `Executor.map`, which would take in all the items at once."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
