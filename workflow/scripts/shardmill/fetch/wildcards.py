"""The wildcards of a source's patterns, which mean the same on disk and on a server."""

import fnmatch
import glob
import re
from collections.abc import Callable

SUBSET = "{subset}"


def first_wild(parts: list[str]) -> int | None:
    return next((i for i, part in enumerate(parts) if glob.has_magic(part) or SUBSET in part), None)


def part_matcher(part: str, subset: str) -> Callable[[str], str | None]:
    """A function from a name to the subset from there on, or to None if it does not match."""
    regex = re.compile(fnmatch.translate(part.replace(SUBSET, "\0")).replace("\0", "(.+)"))

    def match(name: str) -> str | None:
        found = regex.match(name)
        if not found or (name.startswith(".") and not part.startswith(".")):
            return None
        return found[1] if SUBSET in part else subset

    return match
