"""Text and figures on their way to a terminal or a page."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

# Control characters but tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each character that a terminal would act on spelled out, such as \\x1b."""
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def quoted(text: str, most: int | None = None) -> str:
    """A document behind a margin, so that none of its lines can pass for ours.

    Past `most` characters, its middle is left out.
    """
    if most and len(text) > most + 40:
        head, tail = text[: most * 3 // 4], text[-(most // 4) :]
        text = f"{head} [... {len(text) - len(head + tail):,} characters ...] {tail}"
    return "\n".join(f"  | {line}" for line in text.split("\n"))


def with_loss_marked(decode: Callable[[list[int]], str], ids: list[int], loss: list[int]) -> str:
    """The text, with ⟦ and ⟧ around the tokens that have loss."""
    runs = groupby(zip(ids, loss, strict=True), lambda token: token[1])
    texts = ((has_loss, decode([own for own, _ in tokens])) for has_loss, tokens in runs)
    return "".join(f"⟦{text}⟧" if has_loss else text for has_loss, text in texts)


def short(amount: float, unit: str = "") -> str:
    """Three digits: 1.23B of tokens, as a config writes them, or 1.23 GB."""
    prefixes = ["", "k", "M", "G", "T", "P"] if unit else ["", "K", "M", "B", "T"]
    power = 0
    while amount >= 999.5 and power < len(prefixes) - 1:
        amount, power = amount / 1000, power + 1
    digits = f"{amount:.3g}" if power and amount < 999.5 else f"{amount:,.0f}"
    return f"{digits}{' ' if unit else ''}{prefixes[power]}{unit}"


def without_surrogates(text: str) -> tuple[str, bool]:
    """The text with U+FFFD for each lone surrogate, and whether there was one."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", "\ufffd", text), True
    return text, False


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Text is set left and whole numbers right, with thousands separators."""
    numeric = [any(isinstance(row[i], int) for row in rows) for i in range(len(header))]
    cells = [[f"{v:,}" if isinstance(v, int) else str(v) for v in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a text, or of a nest of lists and objects, with each text and key changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {with_texts(key, change): with_texts(own, change) for key, own in value.items()}
    return [with_texts(own, change) for own in value] if isinstance(value, list | tuple) else value
