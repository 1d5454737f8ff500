"""The user's own function, from a row to None or a reason to drop it."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from shardmill.corpus.filters.pages import Mask, Pages, RowError, Rules
from shardmill.corpus.shard import ALL_FIELDS
from shardmill.corpus.user_code import failure, load_function, require_reference

_REASON = re.compile(r"[^\0-\x1f\ud800-\udfff]{1,80}")
_loaded = cache(load_function)  # each shard has a process of its own


class Settings(NamedTuple):
    function: str


def check(settings: Settings) -> None:
    require_reference(settings.function)


def fields(settings: Settings) -> tuple[str, ...]:
    return ALL_FIELDS


def judge(pages: Pages, settings: Settings) -> Rules:
    name, function = settings.function, _loaded(settings.function)
    broken: dict[str, Mask] = defaultdict(lambda: np.zeros(len(pages.texts), bool))
    for index in pages.living():
        try:
            reason = function(pages.rows[index] | {"text": str(pages.texts[index])})
        except Exception as error:
            raise RowError(index, failure(name, error)) from None
        if isinstance(reason, str) and _REASON.fullmatch(reason):
            broken[str(reason)][index] = True
        elif reason is not None:
            raise RowError(
                index,
                f"{name} returned {reason!r:.60}. Return None to keep a row, or a short reason "
                "to drop it",
            )
    yield from broken.items()
