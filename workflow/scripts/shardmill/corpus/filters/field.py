"""Conditions on another field of the row, such as a score or a URL."""

import math
import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from shardmill.corpus.filters.pages import Pages, RowError, Rules, require_room
from shardmill.corpus.readers import Bad, pick


class Settings(NamedTuple):
    name: str
    min: float | None = None
    max: float | None = None
    in_: list[str] | None = None
    not_in: list[str] | None = None
    matches: str | None = None


def check(settings: Settings) -> None:
    if all(value is None for value in settings[1:]):
        raise ValueError("give `min`, `max`, `in`, `not_in` or `matches`")
    require_room(*_bounds(settings))
    try:
        re.compile(settings.matches or "")
    except re.error as error:
        raise ValueError(f"`matches` is not a regular expression: {error}") from None


def fields(settings: Settings) -> tuple[str, ...]:
    return (settings.name,)


def judge(pages: Pages, settings: Settings) -> Rules:
    name, (least, most) = settings.name, _bounds(settings)
    wanted, unwanted = ({*map(_plain, own or ())} for own in (settings.in_, settings.not_in))
    pattern, is_bounded = re.compile(settings.matches or ""), (least, most) != _bounds(Settings(""))
    missing, broken = np.zeros((2, len(pages.texts)), bool)
    for index in pages.living():
        value = pick(pages.rows[index], name)
        if isinstance(value, Bad) or value is None or value == "" or value != value:
            missing[index] = bool(is_bounded or wanted or settings.matches)
            continue
        items = value if isinstance(value, list) else [value]
        plain = list(map(_plain, items))
        if is_bounded and str in map(type, plain):
            raise RowError(index, f"`{name}` is {value!r:.60}, and `min` and `max` need a number")
        broken[index] = bool(
            (is_bounded and not any(least <= number <= most for number in plain))
            or (wanted and wanted.isdisjoint(plain))
            or not unwanted.isdisjoint(plain)
            or (settings.matches and not any(pattern.search(str(item)) for item in items))
        )
    yield f"no_{name}", missing
    yield name, broken


def _bounds(settings: Settings) -> tuple[float, float]:
    least = -math.inf if settings.min is None else settings.min
    return least, math.inf if settings.max is None else settings.max


def _plain(value: Any) -> Any:
    """Equal for 3, 3.0 and "3", and for "MIT" and "mit", since a table holds only text."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return text
