"""Decide which rows stay: each goes only for a match with an earlier row that stays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import kernel

SAME_TEXT = 255  # in place of a similarity in percent
MATCH = np.dtype([("later", "<i8"), ("earlier", "<i8"), ("similarity", "u1")])


class Clusters:
    def __init__(self, rows: int) -> None:
        # For a row that stays, how many went for it. For another, ~(its match << 8 | similarity).
        self._state = np.zeros(rows, np.int64)

    def add(self, matches: NDArray[Any]) -> None:
        """All the matches of some later rows, which come after those of the calls before."""
        order = np.lexsort((matches["earlier"], ~matches["similarity"], matches["later"]))
        later, earlier, similarity = (matches[name][order] for name in MATCH.names or ())
        _settle(later, earlier, similarity, self._state)

    def within(self, rows: range) -> tuple[Any, Any, Any, Any]:
        """Those that are in a cluster, each with its kept row, their similarity, and its size."""
        own = rows.start + np.flatnonzero(self._state[rows.start : rows.stop])
        state = self._state[own]
        kept = np.where(state < 0, ~state >> 8, own)
        return own, kept, np.where(state < 0, ~state & 255, SAME_TEXT), self._state[kept] + 1


@kernel
def _settle(later: Any, earlier: Any, similarity: Any, state: Any) -> None:
    for index in range(len(later)):
        row, other = later[index], earlier[index]
        if state[row] < 0:
            continue
        if state[other] >= 0:
            state[row] = ~(other << 8 | np.int64(similarity[index]))
            state[other] += 1
        elif similarity[index] == SAME_TEXT:  # so the check of that row's match holds for this one
            state[row] = state[other]
            state[~state[other] >> 8] += 1
