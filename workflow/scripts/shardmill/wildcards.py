"""The wildcards of a source's patterns, which mean the same on disk and on a server."""

import fnmatch
import glob
import re
from collections.abc import Callable
from functools import cache
from itertools import chain
from math import prod

SUBSET = "{subset}"
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")


def alternatives(pattern: str) -> list[str]:
    """`a.{b,c}` -> `a.b`, `a.c`"""
    if not (choice := _CHOICE.search(pattern)):
        return [pattern]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    each = (alternatives(before + own.strip() + after) for own in choice[1].split(","))
    return list(dict.fromkeys(chain.from_iterable(each)))


def require_plain_choices(pattern: str) -> None:
    choices = _CHOICE.findall(pattern)
    if any("/" in choice for choice in choices) or prod(c.count(",") + 1 for c in choices) > 10_000:
        raise ValueError(
            "braces choose among at most 10,000 names within one folder. Write a list of patterns"
        )


def first_wild(parts: list[str]) -> int | None:
    wild = (glob.has_magic(part) or SUBSET in part or _CHOICE.search(part) for part in parts)
    return next((index for index, is_wild in enumerate(wild) if is_wild), None)


def part_matcher(part: str, subset: str) -> Callable[[str], str | None]:
    """A function from a name to the subset from there on, or to None if it does not match."""
    regex = _regex(part)

    def match(name: str) -> str | None:
        found = regex.match(name)
        return found and (found[found.lastindex] if found.lastindex else subset)

    return match


@cache
def _regex(part: str) -> re.Pattern[str]:
    """A wildcard never matches a hidden name, and braces match themselves too."""
    each = (
        ("" if own.startswith(".") else r"(?!\.)") + fnmatch.translate(own.replace(SUBSET, "\0"))
        for own in dict.fromkeys([*alternatives(part), part])
    )
    return re.compile("|".join(each).replace("\0", "(.+)"))
