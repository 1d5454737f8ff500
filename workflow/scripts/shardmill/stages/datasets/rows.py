"""Lay out a shard's documents as rows that keep them apart: one to a row, or by best fit."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from shardmill.formats.documents import Documents, batches_of
from shardmill.stages.datasets.kept import Integers, documents_of, labels_of, read_ids, read_loss
from shardmill.stages.datasets.spec import Dataset

# A window is packed by itself, so its last row is the one in so many that may stay half empty.
WINDOW_TOKENS, WINDOW_ROWS, MOST_WINDOW_TOKENS = 1 << 22, 512, 1 << 24


class Window(NamedTuple):
    """Pieces of documents, in the order in which its rows hold them."""

    documents: Integers
    offsets: Integers  # in their documents
    starts: Integers  # in the .bin
    sizes: Integers
    counts: Integers  # of each row's pieces


def windows(prefix: str, dataset: Dataset) -> Iterator[Window]:
    room = dataset.context_length or 1 << 31
    tokens = min(
        max(WINDOW_TOKENS, WINDOW_ROWS * (dataset.context_length or 0)), MOST_WINDOW_TOKENS
    )
    for block in documents_of(prefix, dataset):
        counts = -(-block.kept // room)
        documents = np.repeat(np.arange(len(counts)), counts)
        offsets = room * (np.arange(len(documents)) - (np.cumsum(counts) - counts)[documents])
        sizes = np.minimum(block.lengths[documents] - offsets, room)
        pieces = np.stack(
            [block.first + documents, offsets, block.starts[documents] + offsets, sizes]
        )
        for batch in batches_of(pieces[2], tokens):
            if dataset.packing == "none":
                yield Window(*pieces[:, batch], np.ones(len(sizes[batch]), np.int64))  # type: ignore[call-arg]
            else:
                order, counts = _best_fit(sizes[batch], room)
                yield Window(*pieces[:, batch][:, order], counts)  # type: ignore[call-arg]


def _best_fit(sizes: Integers, room: int) -> tuple[Integers, Integers]:
    """From the longest down, each piece goes to the fullest row that has room for it.

    Returns the pieces in the order of their rows, and how many each row has.
    """
    spaces: list[int] = []  # that some row has left, in rising order
    by_space: dict[int, list[int]] = {}
    chosen, taken, opened = list[int](), list[int](), 0
    lengths, counts = np.unique(sizes, return_counts=True)
    for size, left in zip(lengths[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while left:
            if (at := bisect_left(spaces, size)) == len(spaces):
                row, space, opened = opened, room, opened + 1
            else:
                row = by_space[space := spaces[at]].pop()
                if not by_space[space]:
                    del by_space[space], spaces[at]
            count = min(left, space // size)
            chosen.append(row)
            taken.append(count)
            left, space = left - count, space - count * size
            if space not in by_space:
                insort(spaces, space)
            by_space.setdefault(space, []).append(row)
    places = np.repeat(_scrambled(opened)[chosen], taken)
    longest_first = np.argsort(-sizes, kind="stable")
    return longest_first[np.argsort(places, kind="stable")], np.bincount(places)


def _scrambled(count: int) -> Integers:
    """A permutation that no release of NumPy changes, since `locate` works it out again."""
    keys = np.arange(1, count + 1, dtype=np.uint64)
    for _ in range(3):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(31)
    return np.argsort(keys)


def read_rows(prefix: str, dataset: Dataset) -> Iterator[dict[str, Documents]]:
    """Each window's rows, by column."""
    for window in windows(prefix, dataset):
        first, stops = int(window.starts.min()), window.starts + window.sizes
        cuts = list(map(slice, (window.starts - first).tolist(), (stops - first).tolist()))
        place = prefix, first, int(stops.max())
        ids, loss = _joined(read_ids(*place), cuts, np.int32), read_loss(*place)
        labels = labels_of(ids, None if loss is None else _joined(loss, cuts, bool))
        lengths = np.add.reduceat(window.sizes, np.cumsum(window.counts) - window.counts)
        columns = {"input_ids": Documents(ids, lengths), "labels": Documents(labels, lengths)}
        if dataset.packing == "best_fit":
            columns["seq_lengths"] = Documents(window.sizes.astype(np.int32), window.counts)
        yield columns


def _joined(values: Any, cuts: list[slice], dtype: Any) -> Any:
    return np.concatenate(list(map(values.__getitem__, cuts)), dtype=dtype)
