"""Cut pages into words as spaCy's English tokenizer does, to which the thresholds were fitted.

Marks are peeled off both ends of what stands between spaces, and the rest is cut at hyphens and the
like, unless it is a web address. Each mark is a word.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiled import helper, kernel
from shardmill.corpus.filters.characters import (
    BEFORE_PERIOD,
    BREAK,
    CLOSES,
    CURRENCY,
    DIGIT,
    HYPHEN,
    ICON,
    LETTER,
    LOWER,
    OPENS,
    PUNCTUATION,
    QUOTE,
    SPACE,
    SYMBOL,
    TERMINAL,
    UPPER,
    kinds,
)
from shardmill.corpus.filters.hashing import SEED, extended, key_of

_WHOLE, _UNIT, _CLITIC = 1, 2, 3
_KNOWN = {
    _WHOLE: """Mr. Mrs. Ms. Dr. Prof. Rev. Jr. St. Mt. Gen. Gov. Sen. Rep. Adm. Bros. Co. co. Corp.
        Inc. Ltd. Ph.D. Jan. Feb. Mar. Apr. Jun. Jul. Aug. Sep. Sept. Oct. Nov. Dec. Ala. Ariz.
        Calif. Colo. Conn. Fla. Ga. Ill. Ind. Ky. La. Mass. Md. Mich. Minn. Mo. Pa. Tenn. Va. Wash.
        a.m. p.m. e.g. E.g. i.e. I.e. vs. and/or w/o C++ '' 's ’s 'd 'll 're 'em 8) :) :-) ;) ;-) :(
        :-( :)) :D :P :/ :] :> :* :1 :0 :3 ): (: (; =( =) =[ <3 \\") """
    + ". ".join("abcdefghijklmnopqrstuvwxyz "),
    _UNIT: "km m cm mm nm ha yd in ft kg g mg t lb oz mph mb MB kb KB gb GB tb TB T G M K %",
    _CLITIC: "n't 'll 're 've 'd 'm n’t ’ll ’re ’ve ’d ’m",
}
_SLOT_BITS, _LONGEST_KNOWN = 12, 6


class Words(NamedTuple):
    edges: NDArray[np.int64]  # of each page's words
    keys: NDArray[np.uint64]
    lengths: NDArray[np.uint32]
    # LETTER if it has one; SYMBOL or PUNCTUATION if all of it is; TERMINAL if it is one such mark;
    # and BREAK if it begins a line.
    kinds: NDArray[np.uint8]


def words_of(characters: NDArray[np.uint32], edges: NDArray[np.int64], wanted: Any) -> Words:
    return Words(*_cut(characters, edges, wanted, kinds(), _known()))


@cache
def _known() -> NDArray[np.uint64]:
    """An open table of keys, each less its role."""
    table = np.zeros(2 << _SLOT_BITS, np.uint64)
    for role, words in _KNOWN.items():
        for key in map(key_of, words.split()):
            slot = key >> 64 - _SLOT_BITS
            table[slot + table[slot:].argmin()] = key - role
    return table


@helper
def _is_known(text: Any, start: int, stop: int, role: int, known: Any) -> bool:
    if stop - start > _LONGEST_KNOWN:
        return False
    key = SEED
    for at in range(start, stop):
        key = extended(key, text[at])
    slot = np.int64(key >> np.uint64(64 - _SLOT_BITS))
    while known[slot] and known[slot] != key - np.uint64(role):
        slot += 1
    return bool(known[slot] != 0)


@helper
def _prefix(text: Any, start: int, stop: int, kinds: Any) -> int:
    if kinds[text[start]] & OPENS:
        return 1
    if text[start] == ord("+"):
        return 0 if kinds[text[start + 1]] & DIGIT else 1
    at = start
    while at < stop and text[at] == ord("."):
        at += 1
    return at - start if at - start > 1 else 0


@helper
def _suffix(text: Any, start: int, stop: int, kinds: Any, known: Any) -> int:
    last, size = text[stop - 1], stop - start
    before = kinds[text[stop - 2]] if size > 1 else np.uint16(0)
    if kinds[last] & CLOSES:
        return 2 if before & CLOSES and _is_known(text, stop - 2, stop, _WHOLE, known) else 1
    if last == ord("."):
        at = stop
        while at > start and text[at - 1] == ord("."):
            at -= 1
        in_capitals = size > 2 and before & kinds[text[stop - 3]] & UPPER
        return stop - at if stop - at > 1 or before & BEFORE_PERIOD or in_capitals else 0
    if before & QUOTE and last | 32 == ord("s"):
        return 2 if text[stop - 2] == ord("'") or text[stop - 2] == ord("’") else 0
    if before & DIGIT and (last == ord("+") or kinds[last] & CURRENCY):
        return 1
    for length in range(1, min(size, 4)):
        if kinds[text[stop - length - 1]] & DIGIT:
            return length if _is_known(text, stop - length, stop, _UNIT, known) else 0
    return 0


@helper
def _is_address(text: Any, start: int, stop: int, kinds: Any) -> bool:
    """Whether, after any scheme and user, it has a host that ends in small letters."""
    host = start
    for at in range(start, stop):
        is_slashes = at > start + 3 and text[at] == text[at - 1] == ord("/")
        if text[at] == ord("@") or (is_slashes and text[at - 2] == ord(":")):
            host = at + 1
            break
    label, is_small = host, False
    for at in range(host, stop + 1):
        point = text[at] if at < stop else np.uint32(ord("/"))
        is_port = point == ord(":") and kinds[text[at + 1]] & DIGIT
        if point == ord("/") or point == ord("?") or point == ord("#") or is_port:
            return is_small and at - label > 1
        if point == ord("."):
            if at == label or not kinds[text[at - 1]] & (LETTER | DIGIT):
                return False
            label, is_small = at + 1, True
        elif not kinds[point] & LOWER:
            is_small = False
            is_joint = at > label and (point == ord("-") or point == ord("_"))
            if not (is_joint or point > 0xA0 or kinds[point] & (LETTER | DIGIT)):
                return False
    return False


@helper
def _infix(text: Any, at: int, stop: int, kinds: Any) -> int:
    point, before, end = text[at], kinds[text[at - 1]], at + 1
    after = kinds[text[end]] if end < stop else np.uint16(0)
    if point == ord("."):
        while end < stop and text[end] == point:
            end += 1
        is_joint = before & (LOWER | QUOTE) and after & (UPPER | QUOTE)
        return end - at if end - at > 1 or is_joint else 0
    if point == ord("…") or kinds[point] & ICON:
        return 1
    is_operator = point == ord("+") or point == ord("-") or point == ord("*") or point == ord("^")
    if is_operator and before & DIGIT and end < stop and (after & DIGIT or text[end] == ord("-")):
        return 1
    if point == ord(","):
        return 1 if before & after & LETTER else 0
    if not before & (LETTER | DIGIT):
        return 0
    if kinds[point] & HYPHEN:
        while end < min(stop, at + 3) and text[end] == point:
            end += 1
        return end - at if end < stop and kinds[text[end]] & LETTER else 0
    is_joint = point == ord(":") or point == ord("/") or ord("<") <= point <= ord(">")
    return 1 if is_joint and after & LETTER else 0


@helper
def _mark_cuts(text: Any, start: Any, stop: Any, kinds: Any, known: Any, cuts: Any) -> None:
    """Set `cuts` at each place in a run without spaces where a word ends."""
    while stop - start > 1:
        if _is_known(text, start, stop, _WHOLE, known):
            return
        prefix = _prefix(text, start, stop, kinds)
        start += prefix
        cuts[start] = True
        if start == stop or (prefix and _is_known(text, start, stop, _WHOLE, known)):
            return
        suffix = _suffix(text, start, stop, kinds, known)
        stop -= suffix
        cuts[stop] = True
        if not (prefix or suffix):
            break
    at, is_checked = start + 1, False
    while at < stop:
        if kinds[text[at]] & (LETTER | DIGIT):
            at += 1
            continue
        size = _infix(text, at, stop, kinds)
        if size and not is_checked and _is_address(text, start, stop, kinds):
            return
        if size:
            cuts[at] = cuts[at + size] = is_checked = True
        elif kinds[text[at]] & QUOTE:
            for first in range(max(at - 1, start + 1), at + 1):
                cuts[first] |= _is_known(text, first, stop, _CLITIC, known)
        at += max(size, 1)


@kernel
def _cut(text: Any, edges: Any, wanted: Any, kinds: Any, known: Any) -> Any:
    keys, lengths = np.empty(len(text), np.uint64), np.empty(len(text), np.uint32)
    sorts, cuts = np.empty(len(text), np.uint8), np.zeros(len(text), np.bool_)
    word_edges, count, one = np.zeros(len(edges), np.int64), np.uint64(0), np.uint64(1)
    for page in range(len(wanted)):
        at, end, opening = np.uint64(edges[page]), np.uint64(edges[page + 1]), BREAK
        while wanted[page] and at < end:  # each page has a line feed after it
            kind = kinds[text[at]]
            if kind & SPACE:
                at, opening = at + one, opening | kind & BREAK
                continue
            start, key = at, SEED
            while kind & LETTER:
                key, at = extended(key, text[at]), at + one
                kind = kinds[text[at]]
            if kind & SPACE:
                keys[count], lengths[count], sorts[count] = key, at - start, LETTER | opening
                count, at, opening = count + one, at + one, kind & BREAK
                continue
            while not kinds[text[at]] & SPACE:
                at += one
            _mark_cuts(text, np.int64(start), np.int64(at), kinds, known, cuts)
            cuts[at], stop, at = True, at, start
            while at < stop:
                start, key, some, every = at, SEED, 0, SYMBOL | PUNCTUATION
                while at == start or not cuts[at]:
                    some, every = some | kinds[text[at]], every & kinds[text[at]]
                    key, at = extended(key, text[at]), at + one
                some &= LETTER | TERMINAL if at - start == one else LETTER
                keys[count], lengths[count], sorts[count] = key, at - start, some | every | opening
                count, opening = count + one, 0
        word_edges[page + 1] = count
    return word_edges, keys[:count], lengths[:count], sorts[:count]
