"""Remove the lines that are not sentences, and drop code and stubs, as Raffel et al. (2020) did."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shardmill.compiled import helper, kernel
from shardmill.corpus.filters.characters import (
    BREAK,
    DIGIT,
    PUNCTUATION,
    SPACE,
    TERMINAL,
    code_points,
    kinds,
)
from shardmill.corpus.filters.pages import Pages, RowError, Rules, Whole
from shardmill.tokenizer.chat import Marked

_LOREM, _JAVASCRIPT, _BRACKET, _POLICY, _CITATION = 1, 2, 4, 8, 16
_POLICIES = "terms of use,privacy policy,cookie policy,uses cookies,use of cookies,use cookies"
_PHRASES = {"lorem ipsum": _LOREM, "javascript": _JAVASCRIPT}
_PHRASES |= dict.fromkeys(_POLICIES.split(","), _POLICY)
_PHRASES |= dict.fromkeys(("[edit]", "[citation needed]"), _CITATION)


class Settings(NamedTuple):
    terminal_punctuation: bool = True
    min_words_per_line: Whole = 3
    max_word_length: Whole = 1000
    min_sentences: Whole = 5
    citations: bool = True
    javascript: bool = True
    policy: bool = True
    lorem_ipsum: bool = True
    curly_bracket: bool = True


def editing(settings: Settings) -> Settings:
    return settings._replace(min_sentences=0)


def judge(pages: Pages, settings: Settings) -> Rules:
    for index in pages.living():
        if isinstance(pages.texts[index], Marked):
            raise RowError(
                index, "`c4` removes lines, which would break a chat or a prompt. Take it out"
            )
    switches = {_LOREM: settings.lorem_ipsum, _JAVASCRIPT: settings.javascript}
    switches |= {_BRACKET: settings.curly_bracket, _POLICY: settings.policy}
    switches |= {_CITATION: settings.citations}
    lines = pages.lines
    kept, edges, faults = _clean(
        *(pages.characters[0], lines.starts, lines.stops, lines.edges, pages.alive),
        *(kinds(), *_phrases(), sum(bit for bit, is_on in switches.items() if is_on)),
        settings.terminal_punctuation,
        float(settings.min_words_per_line),
        float(settings.max_word_length),
    )
    yield "lorem_ipsum", faults == _LOREM
    yield "curly_bracket", faults == _BRACKET
    whole, edges = str(kept.data, "utf-32-le"), edges.tolist()
    cleaned = ((index, whole[edges[index] : edges[index + 1]].strip()) for index in pages.living())
    pages.edit({index: text for index, text in cleaned if text != pages.texts[index]})
    if settings.min_sentences > 0:
        sentences = _count_sentences(pages.words.kinds, pages.words.edges)
        yield "too_few_sentences", sentences < settings.min_sentences
    yield "no_line_left", pages.lengths == 0


@helper
def _tail(tail: Any, point: Any) -> Any:
    """Five bits of each of the last three characters, the same for either case."""
    return (tail << 5 | point & 31) & 0x7FFF


@cache
def _phrases() -> tuple[Any, Any]:
    """Each phrase as its bit, its length and its characters; and by `_tail`, if one may end so."""
    phrases, tails = np.zeros((len(_PHRASES), 20), np.int64), np.zeros(1 << 15, bool)
    for row, (phrase, bit) in zip(phrases, _PHRASES.items(), strict=True):
        row[: 2 + len(phrase)] = [bit, len(phrase), *code_points(phrase)]
        tails[_tail(_tail(ord(phrase[-3]), ord(phrase[-2])), ord(phrase[-1]))] = True
    return phrases, tails


@helper
def _phrase_before(text: Any, start: int, stop: int, phrases: Any) -> tuple[int, int]:
    """The bit and length of the phrase that ends at `stop`, in either case."""
    for row in range(len(phrases)):
        left = length = phrases[row, 1]
        while left and stop - length >= start:
            point, wanted = text[stop - length + left - 1], phrases[row, 1 + left]
            if point != wanted and (point + 32 != wanted or not ord("A") <= point <= ord("Z")):
                break
            left -= 1
        if not left:
            return phrases[row, 0], length
    return 0, 0


@kernel
def _clean(
    text: Any,
    starts: Any,
    stops: Any,
    edges: Any,
    alive: Any,
    kinds: Any,
    phrases: Any,
    tails: Any,
    rules: int,
    needs_terminal: bool,
    min_words: float,
    max_word_length: float,
) -> Any:
    """The lines that stay, each page's edges in them, and the bit for which a page is dropped."""
    kept, kept_edges = np.empty(len(text), np.uint32), np.zeros(len(edges), np.int64)
    faults, end = np.zeros(len(alive), np.int64), 0
    for page in range(len(alive)):
        for line in range(edges[page], edges[page + 1] if alive[page] else 0):
            start, words, run, longest, found, tail = end, 0, 0, 0, 0, 0
            for at in range(np.uint64(starts[line]), np.uint64(stops[line])):
                point = text[at]
                run = (run + 1) * (kinds[point] & SPACE == 0)
                words, longest, tail = words + (run == 1), max(longest, run), _tail(tail, point)
                kept[np.uint64(end)], end = point, end + 1
                found |= _BRACKET * (point == ord("{"))
                if tails[np.uint64(tail)] or point == ord("]"):
                    bit, length = _phrase_before(kept, start, end, phrases)
                    found |= bit
                    if point == ord("]") and not bit:
                        first = np.int64(at) - 1
                        while first >= starts[line] and kinds[text[first]] & DIGIT:
                            first -= 1
                        if first >= starts[line] and text[first] == ord("["):
                            bit, length = _CITATION, int(np.int64(at) + 1 - first)
                    end -= length if bit & rules == _CITATION else 0
            last = kept[end - 1] if end > start else np.uint32(0)
            is_ended = last == ord("?") or last == ord("!") or last == ord('"') or last == ord("'")
            if last == ord("."):
                is_ended = end - start < 3 or kept[end - 2] != last or kept[end - 3] != last
            found &= rules
            if longest > max_word_length or words < min_words or (needs_terminal and not is_ended):
                end = start
            elif found & _LOREM or found & (_BRACKET | _JAVASCRIPT) == _BRACKET:
                faults[page], end = _LOREM if found & _LOREM else _BRACKET, kept_edges[page]
                break
            elif found & (_JAVASCRIPT | _POLICY):
                end = start
            else:
                kept[end], end = ord("\n"), end + 1
        kept_edges[page + 1] = end
    return kept[:end], kept_edges, faults


@kernel
def _count_sentences(kinds: Any, edges: Any) -> Any:
    """One begins with each line, and with the first word after a terminal mark."""
    counts = np.zeros(len(edges) - 1, np.int64)
    for page in range(len(counts)):
        count, has_ended = 0, False
        for at in range(np.uint64(edges[page]), np.uint64(edges[page + 1])):
            begins = (kinds[at] & BREAK != 0) | has_ended & (kinds[at] & PUNCTUATION == 0)
            count, has_ended = count + begins, (has_ended & ~begins) | (kinds[at] & TERMINAL != 0)
        counts[page] = count
    return counts
