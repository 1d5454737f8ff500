"""HTML in which every plain string is escaped. Jinja would add its import to each build."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from shardmill.printable import printable


class Html(str):
    """Markup that this module made."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    """`kind` is the class attribute."""
    pairs = "".join(
        f' {"class" if key == "kind" else key}="{escape(printable(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(c if isinstance(c, Html) else escape(printable(str(c))) for c in children)
    return Html(f"<{name}{pairs}>{inside}</{name}>")


class Figure(str):
    """A number that is already worded, and is set right like any other."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    rows = list(rows)
    kinds = [
        "number" if any(isinstance(cell, int | Figure) for cell in column) else "text"
        for column in zip(header, *rows, strict=True)
    ]

    def line(name: str, cells: Sequence[object]) -> Html:
        worded = (f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
        return tag("tr", *(tag(name, c, kind=k) for c, k in zip(worded, kinds, strict=True)))

    return tag("div", tag("table", line("th", header), *(line("td", r) for r in rows)), kind="wide")


def bar(share: float, mark: float | None = None) -> Html:
    """Both are shares of the bar's whole width."""
    marks = [] if mark is None else [tag("u", style=f"left:{mark:.2%}")]
    return tag("div", tag("i", style=f"width:{share:.2%}"), *marks, kind="bar")


def page(title: str, *body: Html) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"{tag('title', title)}\n"
        f"<style>\n{Path(__file__).with_name('style.css').read_text()}</style></head>\n"
        f"{tag('body', *body)}</html>\n"
    )
