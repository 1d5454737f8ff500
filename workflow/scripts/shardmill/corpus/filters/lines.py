"""Cut pages into lines, at the breaks that `str.splitlines` knows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import kernel
from shardmill.corpus.filters.characters import SPACE, kinds
from shardmill.corpus.filters.hashing import SEED, extended


class Lines(NamedTuple):
    """A page that ends in a break has an empty last line. Places count characters."""

    edges: NDArray[np.int64]  # of each page's lines
    keys: NDArray[np.uint64]
    lengths: NDArray[np.int32]
    # Without the white space at its ends.
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]


def lines_of(characters: NDArray[np.uint32], edges: NDArray[np.int64]) -> Lines:
    return Lines(*_cut(characters, edges, kinds()))


@kernel
def _cut(text: Any, edges: Any, kinds: Any) -> Any:
    most = len(edges)
    for index in range(len(text)):
        most += (text[index] < 0x1F) | (text[index] == 0x85) | (text[index] >> 1 == 0x1014)
    keys, places = np.empty(most, np.uint64), np.empty((3, most), np.int32)
    line_edges, count, one = np.zeros(len(edges), np.int64), 0, np.uint64(1)
    for page in range(len(edges) - 1):
        at, end = np.uint64(edges[page]), np.uint64(edges[page + 1])
        while at < end:  # each page has a line feed after it
            first, key = at, SEED
            while True:
                point = text[at]
                if point - np.uint32(0x20) >= 0x65 and (  # printable ASCII is spared the rest
                    0x0A <= point <= 0x0D
                    or 0x1C <= point <= 0x1E
                    or point == 0x85
                    or point >> 1 == 0x1014
                ):
                    break
                key, at = extended(key, point), at + one
            start, stop = first, at
            while start < stop and kinds[text[start]] & SPACE:
                start += one
            while start < stop and kinds[text[stop - one]] & SPACE:
                stop -= one
            keys[count], places[0, count] = key, at - first
            places[1, count], places[2, count] = start, stop
            count, at = count + 1, at + one
            if point == 0x0D and text[at] == 0x0A and at + one < end:
                at += one
        line_edges[page + 1] = count
    return line_edges, keys[:count], places[0, :count], places[1, :count], places[2, :count]
