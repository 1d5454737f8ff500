"""Find the texts that hold most of one benchmark item.

An item's *telling* words are those in a gram that few items of its benchmark have. A text holds the
item if its grams cover more than half of those words, at one place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import kernel
from shardmill.curate.words import GRAM_WORDS, Words

_WORD, _CHARACTER = 3, 1  # weights, since one character of Thai or Chinese tells less than a word
_SHORTEST = 8 * _WORD  # an item with less is too short to check
_ENOUGH = 10 * _WORD  # less than this is a common phrase, unless it is the whole item
_GAP_WORDS = 50  # between two pieces of one quotation, at most
_FILTER_BITS, _START_BITS = 26, 22


class Index(NamedTuple):
    keys: NDArray[np.uint64]  # the telling grams, sorted
    items: NDArray[np.int32]  # of each of them, its item
    places: NDArray[np.int32]  # and its first word, among those of all items
    starts: NDArray[np.int32]  # by the top bits of a gram, where to look in `keys`
    present: NDArray[np.uint8]  # by more of them, a bit that spares most of those looks
    weights: NDArray[np.uint8]  # of each word; 0 if it is not telling
    totals: NDArray[np.int64]  # of each item's weights

    def save(self, path: str) -> None:
        with open(path, "wb") as file:
            for array in self:
                np.save(file, array)

    @classmethod
    def load(cls, path: str) -> "Index":
        with open(path, "rb") as file:
            return cls(*(np.load(file) for _ in cls._fields))

    @property
    def is_too_short(self) -> NDArray[np.bool_]:
        return self.totals < _SHORTEST


def index_of(benchmarks: list[Words]) -> Index:
    """Items are numbered straight through."""
    each, items, words = [], 0, 0
    for own in benchmarks:
        keys, owners, places, weights, totals = _telling(own)
        each.append((keys, owners + items, places + words, weights, totals))
        items, words = items + len(totals), words + len(weights)
    keys, owners, places, weights, totals = map(np.concatenate, zip(*each, strict=True))
    order = np.argsort(keys, kind="stable")  # each benchmark's are sorted, so this only merges
    keys = keys[order]
    tops = np.arange(1 << _START_BITS, dtype=np.uint64) << np.uint64(64 - _START_BITS)
    starts = np.append(np.searchsorted(keys, tops), len(keys)).astype(np.int32)
    present = np.zeros(1 << _FILTER_BITS, bool)
    present[keys >> np.uint64(64 - _FILTER_BITS)] = True
    bits = np.packbits(present, bitorder="little")
    return Index(keys, owners[order], places[order], starts, bits, weights, totals)


def _telling(words: Words) -> tuple[Any, ...]:
    sizes = np.diff(words.edges)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    is_gram = np.arange(len(owners)) + GRAM_WORDS <= words.edges[1:][owners]
    # An item that is there twice counts once, or all its grams would seem common.
    sums = np.append(np.uint64(0), np.cumsum(words.grams * is_gram))
    _, firsts, alike = np.unique(np.diff(sums[words.edges]), return_index=True, return_inverse=True)
    places = np.flatnonzero(is_gram & (firsts[alike] == np.arange(len(sizes)))[owners])
    places = places[np.argsort(words.grams[places])]
    keys = words.grams[places]
    opens = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    counts = np.diff(opens, append=len(keys))
    places = places[np.repeat(counts <= np.clip(len(firsts) // 20, 2, 16), counts)]

    is_telling = np.zeros(len(owners), bool)
    for offset in range(GRAM_WORDS):
        is_telling[places + offset] = True
    weights = (np.where(words.grams & np.uint64(1), _CHARACTER, _WORD) * is_telling).astype("u1")
    totals = np.bincount(owners, weights, len(sizes)).astype(np.int64)
    places = places[totals[owners[places]] >= _SHORTEST].astype(np.int32)
    return words.grams[places], owners[places], places, weights, totals[firsts[alike]]


class Finder:
    def __init__(self, index: Index) -> None:
        self._index, self._words = index, 0
        # By item: the last word at which it was seen, the first there, and the weight covered.
        self._sightings = np.full((len(index.totals), 3), -2 * _GAP_WORDS, np.int64)
        self._covered = np.full(len(index.weights), -1, np.int64)  # by word: in which sighting

    def hits(self, words: Words) -> NDArray[np.int64]:
        """A line for each text that holds an item: the text, its best item, the percent held."""
        best = np.zeros((len(words.edges) - 1, 2), np.int64)
        state = (self._words, self._sightings, self._covered)
        self._words = _find(words.grams, words.edges, *self._index, *state, best)
        return np.column_stack([np.arange(len(best)), best])[best[:, 1] > 0]


@kernel
def _find(
    grams: Any, edges: Any, keys: Any, items: Any, places: Any, starts: Any, present: Any,
    weights: Any, totals: Any, clock: int, sightings: Any, covered: Any, best: Any,
) -> int:  # fmt: skip
    likely, count = np.empty(len(grams) + 1, np.int64), 0
    for at in range(len(grams)):  # by itself and with no branch, so that the loads overlap
        bit = grams[at] >> np.uint64(64 - _FILTER_BITS)
        likely[count] = at
        count += int(present[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & np.uint64(1) != 0)
    text = 0
    for at in likely[:count]:
        while at >= edges[text + 1]:
            text += 1
        if at + GRAM_WORDS > edges[text + 1]:
            continue
        now = clock + at + 2 * _GAP_WORDS * text
        top = np.int64(grams[at] >> np.uint64(64 - _START_BITS))
        for entry in range(starts[top], starts[top + 1]):
            if keys[entry] != grams[at]:
                continue
            item = items[entry]
            if now - sightings[item, 0] > _GAP_WORDS:
                sightings[item, 1], sightings[item, 2] = now, 0
            sightings[item, 0] = now
            for word in range(places[entry], places[entry] + GRAM_WORDS):
                if covered[word] != sightings[item, 1]:
                    covered[word] = sightings[item, 1]
                    sightings[item, 2] += weights[word]
            weight, total = sightings[item, 2], totals[item]
            if 2 * weight > total and weight >= min(_ENOUGH, total):
                percent = 100 * weight // total
                if percent > best[text, 1] or (percent == best[text, 1] and item < best[text, 0]):
                    best[text, 0], best[text, 1] = item, percent
    return int(clock + len(grams) + 2 * _GAP_WORDS * len(edges))
