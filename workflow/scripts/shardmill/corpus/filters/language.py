"""Keep the documents that fastText takes for one of some languages."""

from typing import NamedTuple

from shardmill.corpus.filters.fasttext import score
from shardmill.corpus.filters.pages import Pages, Rules, Share, Whole


class Settings(NamedTuple):
    keep: list[str] = ["en"]
    min: Share = 0.65
    # Facebook's model of 176 languages, under CC BY-SA 3.0, with which FineWeb was made.
    model: str = "hf://julien-c/fasttext-language-id/lid.176.bin"
    characters: Whole | None = None


def judge(pages: Pages, settings: Settings) -> Rules:
    scores = pages.each(score(settings.model, settings.keep, settings.characters or None))
    yield "other_language", scores < settings.min
