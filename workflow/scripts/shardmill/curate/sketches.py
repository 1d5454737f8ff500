"""What is kept of a text to find its near copies, and to check them.

Texts that share one of 16 MinHash *bands* are compared by their *sketches*. A sketch is the row's
position, a length, and 256 bytes: the hashes of all its grams if those are under 64, which gives
the exact Jaccard, or else a byte of the lowest hash in each of 256 bins, good to about 0.025.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import helper, kernel
from shardmill.curate.words import Words

BANDS = 16
BINNED = 64  # the length of a sketch that holds bins
UNIT_WORDS = 4  # sketches are stored end to end, each padded to a multiple of this many uint32
SKETCH_WORDS = 68  # the most that one takes
_EMPTY = 0xFFFFFFFF
_ODD = np.uint64(0x9E3779B97F4A7C15)

# A row is compared with a bounded number of the earlier ones in its bucket, so time is linear:
_ALL_PAIRS = 8  # the first of them,
_FIRST_SLOTS = 24  # the first that matched none,
_SLOTS = 32  # the latest that matched none, and the one just before it.


class Sketched(NamedTuple):
    texts: NDArray[np.int64]  # those with a gram, and with enough words among their symbols
    bands: NDArray[np.uint64]  # a row for each of them
    places: NDArray[np.int64]  # of each one's sketch in `sketches`, in units
    sketches: NDArray[np.uint32]


def sketch(words: Words, positions: NDArray[np.int64], wanted: Any, rows: int) -> Sketched:
    texts = np.flatnonzero(wanted & words.is_wordy & (np.diff(words.edges) > 4))
    starts, stops = words.edges[texts], words.edges[texts + 1] - 4
    factors = np.arange(1, BANDS * rows + 1, dtype=np.uint64) * _ODD
    factors = (factors ^ factors >> np.uint64(31)) * _ODD
    factors = (factors >> np.uint64(32) | np.uint64(1)).astype("u4")
    bands, places = np.empty((len(texts), BANDS), np.uint64), np.zeros(len(texts) + 1, np.int64)
    stored = np.zeros(len(texts) * SKETCH_WORDS, np.uint32)
    _sketch(words.grams, starts, stops, positions[texts], factors, bands, places, stored)
    return Sketched(texts, bands, places[:-1], stored[: places[-1] * UNIT_WORDS])


@helper
def _bin_byte(lowest: Any) -> Any:
    return 1 + lowest % 255  # 0 is an empty bin


@helper
def _list_distinct(grams: Any, listed: Any) -> int:
    """In rising order. It gives up at BINNED."""
    count = 0
    for gram in grams:
        value, at = np.uint32(gram >> np.uint64(32)), 0
        for index in range(count):
            at += listed[index] < value
        if at == count or listed[at] != value:
            if count == BINNED - 1:
                return BINNED
            for index in range(count, at, -1):
                listed[index] = listed[index - 1]
            listed[at], count = value, count + 1
    return count


@kernel
def _sketch(
    grams: Any,
    starts: Any,
    stops: Any,
    positions: Any,
    factors: Any,
    bands: Any,
    places: Any,
    out: Any,
) -> None:
    lowest, bins = np.empty(len(factors), np.uint32), np.empty(256, np.uint32)
    rows = len(factors) // BANDS
    for text in range(len(starts)):
        own = grams[starts[text] : stops[text]]
        lowest[:], bins[:] = _EMPTY, _EMPTY
        for gram in own:
            value = np.uint32(gram >> np.uint64(32))
            bins[value >> 24] = min(bins[value >> 24], value)
            for index in range(len(factors)):
                lowest[index] = min(lowest[index], np.uint32(value * factors[index]))
        for band in range(BANDS):
            key = np.uint64(band)
            for index in range(band * rows, (band + 1) * rows):
                key = ((key ^ key >> np.uint64(32)) + np.uint64(lowest[index])) * _ODD
            bands[text, band] = (key ^ key >> np.uint64(32)) * _ODD
        at = places[text] * UNIT_WORDS
        length = _list_distinct(own, out[at + 2 :])
        if length == BINNED:
            as_bytes = out.view(np.uint8)[4 * (at + 2) :]
            for index in range(256):
                as_bytes[index] = _bin_byte(bins[index]) * (bins[index] != _EMPTY)
        out[at], out[at + 1] = positions[text], length
        places[text + 1] = places[text] + (2 + length + UNIT_WORDS - 1) // UNIT_WORDS


class Comparer:
    """Takes the rows of bucket after bucket, in pieces of any size."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold - 1e-9
        slots = _SLOTS + 2  # also the row before, and this one
        self._held = np.zeros((slots, SKETCH_WORDS), np.uint32), np.zeros((slots, 256), np.uint8)
        self._rows, self._counts = np.zeros(slots, np.int64), np.zeros(2, np.int64)

    def matches(
        self, rows: NDArray[np.int64], sketches: NDArray[np.uint32], opens: NDArray[np.bool_]
    ) -> NDArray[np.int64]:
        """A line for each: the later row, the earlier one, and their Jaccard in percent."""
        found = np.empty((len(rows) * _ALL_PAIRS, 3), np.int64)
        state = (*self._held, self._rows, self._counts)
        return found[: _match(rows, sketches, opens, self._threshold, *state, found)]


@helper
def _similarity(held: Any, bins: Any, one: int, other: int, threshold: float) -> float:
    """Or 0, once it is sure to be under the threshold."""
    ours, theirs = np.int64(held[one, 1]), np.int64(held[other, 1])
    if max(ours, theirs) == BINNED:
        shared = filled = np.uint16(0)
        for index in range(256):
            a, b = bins[one, index], bins[other, index]
            shared = np.uint16(shared + ((a == b) & (a != 0)))
            filled = np.uint16(filled + ((a | b) != 0))
        return float(shared / filled)
    allowed = int((ours + theirs) * (1 - threshold) / (1 + threshold))
    left = right = common = 0
    while left < ours and right < theirs:
        if left + right - 2 * common > allowed:
            return 0.0
        a, b = held[one, 2 + left], held[other, 2 + right]
        left, right, common = left + (a <= b), right + (b <= a), common + (a == b)
    return float(common / (ours + theirs - common))


@helper
def _copy(held: Any, bins: Any, rows: Any, source: int, target: int) -> None:
    for index in range(SKETCH_WORDS):
        held[target, index] = held[source, index]
    for index in range(256):
        bins[target, index] = bins[source, index]
    rows[target] = rows[source]


@kernel
def _match(
    rows: Any, sketches: Any, opens: Any, threshold: float,
    held: Any, bins: Any, held_rows: Any, counts: Any, found: Any,
) -> int:  # fmt: skip
    before, this, total = _SLOTS, _SLOTS + 1, 0
    seen, stored, as_bytes = counts[0], counts[1], sketches.view(np.uint8)
    for number in range(len(rows)):
        if opens[number]:
            seen = stored = 0
        held_rows[this] = rows[number]
        for index in range(SKETCH_WORDS):
            held[this, index] = sketches[number, index]
        if held[this, 1] == BINNED:
            for index in range(256):
                bins[this, index] = as_bytes[number, 8 + index]
        else:
            bins[this] = 0
            for index in range(np.int64(held[this, 1]) + 1, 1, -1):
                bins[this, held[this, index] >> 24] = _bin_byte(held[this, index])
        matched, others = 0, min(stored, _SLOTS)
        for index in range(others + (seen > _ALL_PAIRS)):
            slot = index if index < others else before
            if matched >= 2 and seen >= _ALL_PAIRS and slot != before:
                continue
            similarity = _similarity(held, bins, this, slot, threshold)
            if similarity >= threshold:
                found[total, 0], found[total, 1] = rows[number], held_rows[slot]
                found[total, 2] = round(100 * similarity)
                total, matched = total + 1, matched + (slot != before)
        if seen < _ALL_PAIRS or not matched:
            ring = _FIRST_SLOTS + stored % (_SLOTS - _FIRST_SLOTS)
            _copy(held, bins, held_rows, this, stored if stored < _FIRST_SLOTS else ring)
            stored += 1
        if seen >= _ALL_PAIRS:
            _copy(held, bins, held_rows, this, before)
        seen += 1
    counts[0], counts[1] = seen, stored
    return total
