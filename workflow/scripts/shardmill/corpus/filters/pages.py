"""A batch of documents on its way through the filters, which share its lines and words."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray

from shardmill.corpus.filters.characters import code_points
from shardmill.corpus.filters.lines import Lines, lines_of
from shardmill.corpus.filters.words import Words, words_of
from shardmill.formats.documents import edges_of

Mask = NDArray[np.bool_]
Rules = Iterator[tuple[str, Mask]]

# Thresholds. A config may turn off any that has a default.
Share = Annotated[float, Interval(ge=0, le=1)]
Amount = Annotated[float, Interval(ge=0, le=1e18)]
Whole = Annotated[int, Interval(ge=0, le=10**18)]


class RowError(Exception):
    """A filter cannot judge the row at this index of the batch."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Pages:
    """Only the pages that are alive when a filter first asks are cut into lines or words."""

    def __init__(self, texts: list[str], rows: list[Any]) -> None:
        self.texts, self.rows = texts, rows
        self.alive: Mask = self.lengths > 0

    def living(self) -> list[int]:
        return list(np.flatnonzero(self.alive).tolist())

    def each(self, measure: Callable[[str], float]) -> NDArray[np.float64]:
        values = np.zeros(len(self.texts))
        values[self.alive] = [measure(self.texts[index]) for index in self.living()]
        return values

    def edit(self, texts: dict[int, str]) -> None:
        for index, text in texts.items():
            self.texts[index] = text
        for name in ("lengths", "characters", "lines", "words") if texts else ():
            self.__dict__.pop(name, None)

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.texts), np.int64, len(self.texts))

    @cached_property
    def characters(self) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The code points, with a line feed after each page, and the pages' edges."""
        joined = "\n".join([*map(self.texts.__getitem__, self.living()), ""])
        return code_points(joined), edges_of((self.lengths + 1) * self.alive)

    @cached_property
    def lines(self) -> Lines:
        return lines_of(*self.characters)

    @cached_property
    def words(self) -> Words:
        return words_of(*self.characters, self.alive)


def require_room(least: float | None, most: float | None) -> None:
    if least is not None and most is not None and not least <= most:
        raise ValueError("`max` is below `min`, so no row would be kept")


def sums(values: NDArray[Any], edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of each page's lines or words."""
    totals, has_any = np.zeros(len(edges) - 1, np.int64), edges[:-1] < edges[1:]
    if len(values):
        totals[has_any] = np.add.reduceat(values, edges[:-1][has_any], dtype=np.int64)
    return totals
