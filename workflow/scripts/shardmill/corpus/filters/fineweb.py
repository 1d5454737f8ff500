"""Lists and boilerplate, by the rules that Penedo et al. (2024) added for FineWeb."""

from typing import NamedTuple

import numpy as np

from shardmill.corpus.filters.characters import TERMINAL, kinds
from shardmill.corpus.filters.hashing import repeats
from shardmill.corpus.filters.pages import Amount, Pages, Rules, Share, Whole, sums


class Settings(NamedTuple):
    min_punctuated_lines: Share = 0.12
    max_short_lines: Share = 0.67
    short_line_length: Whole = 30
    max_repeated_line_characters: Share = 0.01
    max_line_breaks_per_word: Amount = 0.3


def judge(pages: Pages, settings: Settings) -> Rules:
    lines = pages.lines
    filled = lines.starts < lines.stops
    count = sums(filled, lines.edges)
    yield "blank", count == 0
    ended = filled & (kinds()[pages.characters[0][lines.stops - 1]] & TERMINAL > 0)
    yield "unpunctuated_lines", sums(ended, lines.edges) / count < settings.min_punctuated_lines
    short = filled & (lines.lengths <= settings.short_line_length)
    yield "short_lines", sums(short, lines.edges) / count > settings.max_short_lines
    repeated = sums(lines.lengths * (filled & repeats(lines.keys, lines.edges)), lines.edges)
    share = repeated / sums(lines.lengths, lines.edges)
    yield "repeated_line_characters", share > settings.max_repeated_line_characters
    breaks = (np.diff(lines.edges) - 1) / np.diff(pages.words.edges)
    yield "list", breaks > settings.max_line_breaks_per_word
