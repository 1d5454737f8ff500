"""The one exception that reaches users as a message instead of a traceback."""

from collections.abc import Sequence


class ShardmillError(Exception):
    """A problem with the user's config, data or machine. The message says what to do."""


def some(items: Sequence[object], most: int = 10, separator: str = ", ") -> str:
    """The first few items of a list that may hold thousands."""
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"... and {len(items) - most:,} more")
    return separator.join(shown)
