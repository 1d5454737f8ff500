"""Count and read the documents of a token shard that lie within a dataset's bounds."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import Index, read_index
from shardmill.jobs.receipt import load_receipt
from shardmill.stages.datasets.spec import Counts, Dataset, Input, TokenRange

BATCH_TOKENS = 1 << 20

Integers = NDArray[np.int64]


def is_kept(lengths: Integers, dataset: Dataset) -> NDArray[np.bool_]:
    # A document of no tokens, which needs `eos: false`, has no position and is always too short.
    return (lengths >= max(dataset.min_tokens, 1)) & (lengths <= (dataset.max_tokens or np.inf))


def kept_lengths(prefix: str, dataset: Dataset) -> Iterator[Integers]:
    for lengths in read_index(f"{prefix}.idx").length_blocks():
        yield lengths[is_kept(lengths, dataset)]


def count_kept(shard: Input, dataset: Dataset) -> Counts:
    counts = Counts(shard.source, shard.split, shard.prefix)
    for lengths in read_index(f"{shard.prefix}.idx").length_blocks():
        kept = is_kept(lengths, dataset)
        too_long = lengths > (dataset.max_tokens or np.inf)
        counts.documents += int(kept.sum())
        counts.too_long += int(too_long.sum())
        counts.too_short += int((~kept & ~too_long).sum())
        counts.tokens += int(lengths[kept].sum())
        counts.dropped_tokens += int(lengths[~kept].sum())
    recorded = load_receipt(shard.job).stats[shard.split]
    if (recorded["documents"], recorded["tokens"]) != (
        counts.documents + counts.too_short + counts.too_long,
        counts.tokens + counts.dropped_tokens,
    ):
        raise _damaged(shard.prefix)
    return counts


def read_span(span: TokenRange, dataset: Dataset) -> Iterator[Documents]:
    """The span's tokens in batches. A document that crosses either end is cut there."""
    index = read_index(f"{span.prefix}.idx")
    width = np.dtype(index.dtype).itemsize
    for starts, sizes in _pieces(index, span, dataset):
        firsts = np.flatnonzero(np.diff(starts // BATCH_TOKENS, prepend=-1)).tolist()
        for batch in map(slice, firsts, [*firsts[1:], len(starts)]):
            first, stop = int(starts[batch][0]), int(starts[batch][-1] + sizes[batch][-1])
            ids = np.fromfile(f"{span.prefix}.bin", index.dtype, stop - first, offset=first * width)
            if len(ids) != stop - first:
                raise _damaged(span.prefix)
            yield _without_gaps(ids, starts[batch], sizes[batch])


def _pieces(
    index: Index, span: TokenRange, dataset: Dataset
) -> Iterator[tuple[Integers, Integers]]:
    """Where in the .bin the span's piece of each document starts, and its size, in tokens."""
    stored_before = kept_before = 0
    for lengths in index.length_blocks():
        kept = lengths * is_kept(lengths, dataset)
        kept_after = kept_before + int(kept.sum())
        if kept_after > span.start:
            ends = kept_before + np.cumsum(kept)
            skipped = np.maximum(span.start - (ends - kept), 0)
            sizes = kept - skipped - np.maximum(ends - span.stop, 0)
            starts = stored_before + np.cumsum(lengths) - lengths + skipped
            yield starts[sizes > 0], sizes[sizes > 0]
        if kept_after >= span.stop:
            return
        stored_before, kept_before = stored_before + int(lengths.sum()), kept_after
    raise _damaged(span.prefix)


def as_blocks(batches: Iterable[Documents], context_length: int) -> Iterator[NDArray[np.int32]]:
    """Whole blocks as rows, in arrays whose shapes do not depend on how `batches` was cut."""
    size = max(1, 2 * BATCH_TOKENS // context_length) * context_length
    buffer, filled = np.empty(size, np.int32), 0
    for ids, _ in batches:
        while len(ids):
            taken = min(len(ids), size - filled)
            buffer[filled : filled + taken] = ids[:taken]
            ids, filled = ids[taken:], filled + taken
            if filled == size:
                yield buffer.reshape(-1, context_length)
                buffer, filled = np.empty(size, np.int32), 0
    if filled:
        yield buffer[:filled].reshape(-1, context_length)


def _without_gaps(ids: NDArray[np.generic], starts: Integers, sizes: Integers) -> Documents:
    if len(ids) == sizes.sum():
        return Documents(ids, sizes)
    gaps = np.append(np.diff(starts) - sizes[:-1], 0)
    pieces_and_gaps = Documents(ids, np.column_stack([sizes, gaps]).ravel())
    return pieces_and_gaps.select(np.tile([True, False], len(sizes)))


def _damaged(prefix: str) -> ShardmillError:
    return ShardmillError(
        f"{prefix}.bin and .idx are not as they were written. Delete them and run again."
    )
