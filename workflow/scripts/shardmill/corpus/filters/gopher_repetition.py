"""Repeated paragraphs, lines and word n-grams, from table A1 of Rae et al. (2021)."""

from typing import Any, NamedTuple

import numpy as np

from shardmill.compiled import kernel
from shardmill.corpus.filters.hashing import extended, find_firsts, repeats
from shardmill.corpus.filters.lines import Lines
from shardmill.corpus.filters.pages import Pages, Rules, Share, sums
from shardmill.formats.documents import edges_of

_LONGEST_TOP_GRAM, _LONGEST_GRAM = 4, 10


class Settings(NamedTuple):
    """Each is the largest share that is allowed, and names its rule."""

    repeated_paragraphs: Share = 0.3
    repeated_paragraph_characters: Share = 0.2
    repeated_lines: Share = 0.3
    repeated_line_characters: Share = 0.2
    top_2_gram: Share = 0.2
    top_3_gram: Share = 0.18
    top_4_gram: Share = 0.16
    repeated_5_grams: Share = 0.15
    repeated_6_grams: Share = 0.14
    repeated_7_grams: Share = 0.13
    repeated_8_grams: Share = 0.12
    repeated_9_grams: Share = 0.11
    repeated_10_grams: Share = 0.1


def judge(pages: Pages, settings: Settings) -> Rules:
    for rule, limit, share in zip(settings._fields, settings, _shares(pages), strict=True):
        yield rule, share > limit


def _shares(pages: Pages) -> Any:
    for cut in (_paragraphs, _lines):
        keys, lengths, edges = cut(pages.lines)
        repeated = repeats(keys, edges)
        yield sums(repeated, edges) / np.diff(edges)
        yield sums(repeated * lengths, edges) / pages.lengths
    words = pages.words
    yield from _gram_characters(words.keys, words.lengths, words.edges) / pages.lengths


def _lines(lines: Lines) -> tuple[Any, Any, Any]:
    """A run of line breaks is one, so only a page's first and last lines may be empty."""
    counted, has_lines = lines.lengths > 0, lines.edges[:-1] < lines.edges[1:]
    counted[lines.edges[:-1][has_lines]] = counted[lines.edges[1:][has_lines] - 1] = True
    return lines.keys[counted], lines.lengths[counted], edges_of(sums(counted, lines.edges))


def _paragraphs(lines: Lines) -> tuple[Any, Any, Any]:
    """The runs of lines between empty ones."""
    filled = lines.lengths > 0
    opens = np.append(True, ~filled[:-1])
    opens[lines.edges[lines.edges < len(opens)]] = True
    opens &= filled
    starts = np.flatnonzero(opens)
    places = np.arange(len(opens)) - np.maximum.accumulate(np.arange(len(opens)) * opens)
    keys = (lines.keys ^ lines.keys >> np.uint64(32)) * ((2 * places + 1) * filled).view(np.uint64)
    lengths = np.add.reduceat(lines.lengths + filled, starts) - 1
    return np.add.reduceat(keys, starts), lengths, np.searchsorted(starts, lines.edges)


@kernel
def _gram_characters(words: Any, lengths: Any, edges: Any) -> Any:
    """For n from 2, and each page: the characters in its commonest n-gram, or in repeated ones.

    An n-gram can repeat only where two shorter ones do, so each round looks at fewer places.
    """
    found, most = np.zeros((_LONGEST_GRAM - 1, len(edges) - 1), np.int64), np.diff(edges).max()
    keys, slots = np.empty(most, np.uint64), np.empty(4 * most + 4, np.uint32)
    places, firsts, counts = np.empty((3, most), np.uint32)
    for page in range(len(edges) - 1):
        own, sizes = words[edges[page] : edges[page + 1]], lengths[edges[page] : edges[page + 1]]
        left = max(len(own) - 1, 0)
        for at in range(left):
            places[at], keys[at] = at, extended(own[at] >> np.uint64(7), own[at + 1])
        for n in range(2, min(_LONGEST_GRAM, len(own)) + 1):
            find_firsts(keys[:left], firsts, slots)
            counts[:left] = 0
            for at in range(left):
                counts[firsts[at]] += 1
            if n <= _LONGEST_TOP_GRAM:
                top, times = 0, 1
                for at in range(left):
                    if counts[at] > times:
                        top, times = int(places[at]), int(counts[at])
                found[n - 2, page] = (np.int64(sizes[top : top + n].sum()) + n - 1) * times
            else:
                slots[:left], free = 0, 0  # whether each n-gram was seen outside a repeat
                for at in range(left):
                    if places[at] >= free:
                        if slots[firsts[at]]:
                            free = int(places[at]) + n
                            for word in range(free - n, free):
                                found[n - 2, page] += sizes[word]
                        slots[firsts[at]] = 1
            kept = 0
            for at in range(left - 1):  # without a branch, which would often be guessed wrong
                goes_on = (counts[firsts[at]] > 1) & (counts[firsts[at + 1]] > 1)
                goes_on &= places[at + 1] == places[at] + 1
                keys[kept] = np.uint64(firsts[at]) << np.uint64(32) | np.uint64(firsts[at + 1])
                places[kept] = places[at]
                kept += goes_on
            left = kept
    return found
