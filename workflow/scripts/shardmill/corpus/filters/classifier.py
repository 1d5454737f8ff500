"""Bounds on the probability that any fastText model gives to one of its labels."""

from typing import NamedTuple

from shardmill.corpus.filters.fasttext import PREFIX, score
from shardmill.corpus.filters.pages import Pages, Rules, Share, Whole, require_room


class Settings(NamedTuple):
    model: str
    label: str
    min: Share | None = None
    max: Share | None = None
    characters: Whole | None = None


def check(settings: Settings) -> None:
    if settings.min is None and settings.max is None:
        raise ValueError("give `min` or `max`, a probability from 0 to 1")
    require_room(settings.min, settings.max)


def judge(pages: Pages, settings: Settings) -> Rules:
    scores = pages.each(score(settings.model, [settings.label], settings.characters or None))
    name = settings.label.removeprefix(PREFIX)
    yield f"low_{name}", scores < (settings.min or 0)
    if settings.max is not None:
        yield f"high_{name}", scores.clip(max=1) > settings.max
