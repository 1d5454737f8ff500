"""Count and read the documents of a token shard that lie within a dataset's bounds."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.documents import NO_LABEL, Documents, batches_of
from shardmill.formats.token_shard import MASK, read_index
from shardmill.jobs.receipt import load_receipt
from shardmill.stages.datasets.spec import Counts, Dataset, Input, TokenRange, stored_split

BATCH_TOKENS = 1 << 20
REASONS = ("", "too_short", "too_long", "no_loss")

Integers = NDArray[np.int64]


class DocumentPlaces(NamedTuple):
    """Some documents of a shard, in a row."""

    first: int  # the number of the first
    starts: Integers  # in the .bin, in tokens
    lengths: Integers
    reasons: NDArray[np.uint8]  # for which the dataset drops each, as an index of REASONS

    @property
    def kept(self) -> Integers:
        """The length of each, or 0 if it is dropped."""
        return np.where(self.reasons, 0, self.lengths)


def documents_of(prefix: str, dataset: Dataset) -> Iterator[DocumentPlaces]:
    first = start = 0
    for lengths in read_index(f"{prefix}.idx").length_blocks():
        starts, reasons = start + np.cumsum(lengths) - lengths, np.zeros(len(lengths), np.uint8)
        if dataset.labels and os.path.exists(prefix + MASK):
            is_plain, has_loss = _loss_in(prefix, starts, lengths)
            if dataset.packing and dataset.context_length:
                reasons[~is_plain & (lengths > dataset.context_length)] = REASONS.index("too_long")
            reasons[~has_loss] = REASONS.index("no_loss")
        reasons[lengths > (dataset.max_tokens or np.inf)] = REASONS.index("too_long")
        # A document of no tokens, which needs `eos: false`, has no position.
        reasons[lengths < max(dataset.min_tokens, 1)] = REASONS.index("too_short")
        yield DocumentPlaces(first, starts, lengths, reasons)
        first, start = first + len(lengths), start + int(lengths.sum())


def _loss_in(prefix: str, starts: Integers, lengths: Integers) -> NDArray[np.bool_]:
    """Whether each document has loss on its first token, which no chat has, and whether on any."""
    found, filled = np.zeros((2, len(starts)), bool), np.flatnonzero(lengths)
    for batch in batches_of(starts[filled], 8 * BATCH_TOKENS):
        own = filled[batch]
        first = int(starts[own[0]])
        mask = _read(prefix, MASK, "bool", first, int(starts[own[-1]] + lengths[own[-1]]))
        found[:, own] = mask[starts[own] - first], np.maximum.reduceat(mask, starts[own] - first)
    return found


def count_kept(shard: Input, dataset: Dataset) -> Counts:
    documents, tokens = np.zeros(len(REASONS), np.int64), np.zeros(2, np.int64)
    for block in documents_of(shard.prefix, dataset):
        documents += np.bincount(block.reasons, minlength=len(REASONS))
        tokens += block.kept.sum(), block.lengths.sum()
    recorded = load_receipt(shard.job).stats[stored_split(shard.split)]
    kept, stored = tokens.tolist()
    if (recorded["documents"], recorded["tokens"]) != (documents.sum(), stored):
        raise _damaged(shard.prefix)
    if shard.has_mask and os.path.getsize(shard.prefix + MASK) != stored:
        raise _damaged(shard.prefix)
    counts = dict(zip(("documents", *REASONS[1:]), documents.tolist(), strict=True))
    counts |= {"tokens": kept, "dropped_tokens": stored - kept}
    return Counts(shard.source, shard.split, shard.prefix, **counts)


def read_span(span: TokenRange, dataset: Dataset, as_labels: bool = False) -> Iterator[Documents]:
    """The span's tokens in batches. A document that crosses either end is cut there."""
    for starts, sizes in _pieces(span, dataset):
        for batch in batches_of(starts, BATCH_TOKENS):
            first, stop = int(starts[batch][0]), int(starts[batch][-1] + sizes[batch][-1])
            ids = read_ids(span.prefix, first, stop)
            ids = labels_of(ids, read_loss(span.prefix, first, stop)) if as_labels else ids
            yield _without_gaps(ids, starts[batch], sizes[batch])


def read_ids(prefix: str, start: int, stop: int) -> NDArray[Any]:
    return _read(prefix, ".bin", read_index(f"{prefix}.idx").dtype, start, stop)


def read_loss(prefix: str, start: int, stop: int) -> NDArray[np.bool_] | None:
    """None if every token has loss."""
    return _read(prefix, MASK, "bool", start, stop) if os.path.exists(prefix + MASK) else None


def labels_of(ids: NDArray[Any], loss: NDArray[Any] | None) -> NDArray[Any]:
    return ids if loss is None else np.where(loss, ids, np.int32(NO_LABEL))


def _read(prefix: str, ending: str, dtype: str, start: int, stop: int) -> NDArray[Any]:
    values = np.fromfile(prefix + ending, dtype, stop - start, "", start * np.dtype(dtype).itemsize)
    if len(values) != stop - start:
        raise _damaged(prefix)
    return values


def _pieces(span: TokenRange, dataset: Dataset) -> Iterator[tuple[Integers, Integers]]:
    """Where in the .bin the span's piece of each document starts, and its size, in tokens."""
    before = 0
    for block in documents_of(span.prefix, dataset):
        ends = before + np.cumsum(kept := block.kept)
        if (before := int(ends[-1])) > span.start:
            skipped = np.maximum(span.start - (ends - kept), 0)
            sizes = kept - skipped - np.maximum(ends - span.stop, 0)
            yield (block.starts + skipped)[sizes > 0], sizes[sizes > 0]
        if before >= span.stop:
            return
    raise _damaged(span.prefix)


def as_blocks(batches: Iterable[Documents], context_length: int) -> Iterator[Documents]:
    """Whole blocks as rows, in arrays whose shapes do not depend on how `batches` was cut."""
    size = max(1, 2 * BATCH_TOKENS // context_length) * context_length
    buffer, filled = np.empty(size, np.int32), 0
    for ids, _ in batches:
        while len(ids):
            taken = min(len(ids), size - filled)
            buffer[filled : filled + taken] = ids[:taken]
            ids, filled = ids[taken:], filled + taken
            if filled == size:
                yield Documents(buffer, np.full(size // context_length, context_length))
                buffer, filled = np.empty(size, np.int32), 0
    if filled:
        yield Documents(buffer[:filled], np.full(filled // context_length, context_length))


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
