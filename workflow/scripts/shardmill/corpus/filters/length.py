"""Bounds on a document's characters."""

from typing import NamedTuple

from shardmill.corpus.filters.pages import Pages, Rules, Whole, require_room


class Settings(NamedTuple):
    min: Whole | None = None
    max: Whole | None = None


def check(settings: Settings) -> None:
    if settings.min is None and settings.max is None:
        raise ValueError("give `min` or `max`")
    require_room(settings.min or 1, settings.max)


def judge(pages: Pages, settings: Settings) -> Rules:
    yield "too_short", pages.lengths < (settings.min or 0)
    yield "too_long", pages.lengths > (settings.max or float("inf"))
