"""Texts as hashes of their lower-cased word 5-grams, with no Python object for a word.

A word is a run of letters, digits and combining marks, or one such in a script without spaces.
"""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import helper, kernel

GRAM_WORDS = 5
_UNSPACED = [
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han, as are the next two
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
    (0xFF66, 0xFF9F),  # narrow kana
]
_ALONE = 1 << 31  # in the table, the mark of a character that is a word by itself
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    # For each word, a hash of the gram that begins with it, which runs past the end of its text for
    # the last four. The lowest bit is set if the word is a character of a script without spaces.
    grams: NDArray[np.uint64]
    edges: NDArray[np.int64]  # of each text's words
    is_wordy: NDArray[np.bool_]  # at least a fifth of what is not space is in words

    def grams_of(self, text: int) -> NDArray[np.uint64]:
        return self.grams[self.edges[text] : self.edges[text + 1]][: 1 - GRAM_WORDS]


def words_of(texts: list[bytes]) -> Words:
    joined = np.frombuffer(b" ".join([*texts, b""]), np.uint8)
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    grams = np.empty(len(joined) // 2 + GRAM_WORDS, np.uint64)
    edges, is_wordy = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), bool)
    _hash_words(joined, ends, _letters(), grams, edges, is_wordy)
    return Words(grams[: edges[-1]], edges, is_wordy)


def jaccard(one: bytes, other: bytes) -> float:
    words = words_of([one, other])
    first, second = (set(words.grams_of(text).tolist()) for text in (0, 1))
    return len(first & second) / max(len(first | second), 1)


@cache
def _letters() -> NDArray[np.uint32]:
    """By code point: 0 for what parts words, or else the character in lower case."""
    table = np.zeros(0x110000, np.uint32)
    table[:0x20000] = [
        ord(own.casefold()[0]) if unicodedata.category(own)[0] in "LMN" else 0
        for own in map(chr, range(0x20000))
    ]
    table[0x20000:0x40000] = range(0x20000, 0x40000)
    for first, last in _UNSPACED:
        script = table[first : last + 1]
        script[script > 0] |= _ALONE
    return table


@helper
def _mixed(value: Any) -> Any:
    value = (value ^ (value >> np.uint64(32))) * _ODD
    return value ^ (value >> np.uint64(29))


@kernel
def _hash_words(text: Any, ends: Any, letters: Any, grams: Any, edges: Any, is_wordy: Any) -> None:
    at = count = np.uint64(0)  # unsigned, so that numba checks for no negative index
    zero, one = np.uint64(0), np.uint64(1)
    for number in range(len(ends)):
        word, in_words, spaces, seen, end = zero, 0, 0, 0, np.uint64(ends[number])
        while at < end:
            point = np.uint64(text[at])
            at += one
            if point >= np.uint64(0xC0):
                more = one + np.uint64(point >= 0xE0) + np.uint64(point >= 0xF0)
                point &= np.uint64(0x3F) >> more
                for _ in range(more):
                    point = point << np.uint64(6) | np.uint64(text[at] & 0x3F)
                    at += one
            letter = np.uint64(letters[point])
            seen += 1
            in_words += int(letter != 0)
            spaces += int(point <= 32)
            grams[count] = word << one
            if letter >= np.uint64(_ALONE):
                count += np.uint64(word != zero)
                grams[count] = letter * _ODD | one
                count, word = count + one, zero
            else:  # without a branch, which would be guessed wrong at every word's end
                count += np.uint64((word != zero) & (letter == zero))
                word = (word + letter) * _ODD & (zero - np.uint64(letter != zero))
        edges[number + 1], is_wordy[number] = count, 5 * in_words >= seen - spaces
    grams[count : count + np.uint64(GRAM_WORDS - 1)] = 0
    for first in range(np.int64(count)):
        gram = zero
        for offset in range(GRAM_WORDS):
            gram = (gram >> np.uint64(41) | gram << np.uint64(23)) * _ODD + grams[first + offset]
        grams[first] = _mixed(_mixed(gram)) << one | grams[first] & one
