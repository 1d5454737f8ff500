"""The marks of prose, from appendix A.1.1 of Rae et al. (2021)."""

from typing import Any, NamedTuple

import numpy as np

from shardmill.compiled import kernel
from shardmill.corpus.filters.characters import LETTER, SYMBOL
from shardmill.corpus.filters.hashing import key_of
from shardmill.corpus.filters.pages import Amount, Pages, Rules, Share, Whole, sums


class Settings(NamedTuple):
    min_words: Whole = 50
    max_words: Whole = 100_000
    min_mean_word_length: Amount = 3.0
    max_mean_word_length: Amount = 10.0
    max_hashes_per_word: Amount = 0.1
    max_ellipses_per_word: Amount = 0.1
    max_bullet_lines: Share = 0.9
    max_ellipsis_lines: Share = 0.3
    min_words_with_letters: Share = 0.8
    min_stop_words: Whole = 2
    stop_words: list[str] = ["the", "be", "to", "of", "and", "that", "have", "with"]


def check(settings: Settings) -> None:
    if (settings.min_stop_words or 0) > len(set(settings.stop_words)):
        raise ValueError("`min_stop_words` is more than `stop_words` has, so no row would be kept")


def judge(pages: Pages, settings: Settings) -> Rules:
    words, total = pages.words, np.diff(pages.words.edges)
    proper, characters, with_letters = _count_words(words.kinds, words.lengths, words.edges)
    yield "too_few_words", proper < settings.min_words
    yield "too_many_words", proper > settings.max_words
    yield "short_words", characters / proper < settings.min_mean_word_length
    yield "long_words", characters / proper > settings.max_mean_word_length
    hashes, ellipses = _count_marks(*pages.characters, pages.alive)
    yield "too_many_hashes", hashes / total > settings.max_hashes_per_word
    yield "too_many_ellipses", ellipses / total > settings.max_ellipses_per_word

    lines, text = pages.lines, pages.characters[0]
    count = np.diff(lines.edges) - (lines.lengths[lines.edges[1:] - 1] == 0)
    first, size = text[lines.starts], lines.stops - lines.starts
    bullets = (first == ord("-")) | (first == ord("•"))
    yield "bullet_lines", sums(bullets, lines.edges) / count > settings.max_bullet_lines
    ends = [text.take(lines.stops - back, mode="clip") for back in (1, 2, 3)]
    dots = (ends[0] == ord(".")) & (ends[1] == ord(".")) & (ends[2] == ord("."))
    trailing = (size > 0) & (dots | (ends[0] == ord("…")))
    yield "ellipsis_lines", sums(trailing, lines.edges) / count > settings.max_ellipsis_lines

    yield "too_few_letters", with_letters / total < settings.min_words_with_letters
    stop_words = np.array(sorted(map(key_of, set(settings.stop_words))), np.uint64)
    enough = float(settings.min_stop_words)
    found = _count_distinct(words.keys, words.edges, pages.alive, stop_words, enough)
    yield "too_few_stop_words", found < enough


@kernel
def _count_words(kinds: Any, lengths: Any, edges: Any) -> Any:
    """For each page: the words that are not symbols, their characters, and those with a letter."""
    counts = np.zeros((3, len(edges) - 1), np.int64)
    for page in range(len(edges) - 1):
        proper = characters = with_letters = 0
        for at in range(np.uint64(edges[page]), np.uint64(edges[page + 1])):
            is_proper = kinds[at] & SYMBOL == 0
            proper, characters = proper + is_proper, characters + is_proper * np.int64(lengths[at])
            with_letters += kinds[at] & LETTER
        counts[0, page], counts[1, page], counts[2, page] = proper, characters, with_letters
    return counts


@kernel
def _count_marks(text: Any, edges: Any, alive: Any) -> Any:
    counts = np.zeros((2, len(alive)), np.int64)
    for page in np.flatnonzero(alive):
        own, hashes, ellipses, triples = text[edges[page] : edges[page + 1]], 0, 0, 0
        for at in range(len(own)):
            hashes, ellipses = hashes + (own[at] == ord("#")), ellipses + (own[at] == ord("…"))
        for at in range(len(own) - 2):
            triples += (own[at] == ord(".")) & (own[at + 1] == ord(".")) & (own[at + 2] == ord("."))
        run = 0
        for at in range(len(own) if triples else 0):  # unlike those above, a slow loop
            run = (1 if run == 3 else run + 1) if own[at] == ord(".") else 0
            ellipses += run == 3
        counts[0, page], counts[1, page] = hashes, ellipses
    return counts


@kernel
def _count_distinct(keys: Any, edges: Any, alive: Any, wanted: Any, enough: float) -> Any:
    counts, last_page = np.zeros(len(alive), np.int64), np.full(len(wanted), -1)
    for page in range(len(alive)):
        at = edges[page]
        while alive[page] and at < edges[page + 1] and counts[page] < enough:
            for number in range(len(wanted)):
                if wanted[number] == keys[at] and last_page[number] != page:
                    last_page[number] = page
                    counts[page] += 1
            at += 1
    return counts
