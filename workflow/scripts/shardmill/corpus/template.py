"""Templates such as "{question}\\n{answers.text[0]}". A field is looked up, and never evaluated."""

import re
from string import Formatter
from typing import NamedTuple


class Field(NamedTuple):
    name: str
    indices: tuple[int, ...]


class Template(NamedTuple):
    layout: str  # with %s for each field
    fields: list[Field]


def as_template(value: str) -> str:
    """Where a template is asked for, a field's name may stand alone."""
    return value if "{" in value or "}" in value else f"{{{value}}}"


def parse_template(template: str) -> Template:
    advice = "Write a field as {name}, and a brace itself as {{ or }}."
    try:
        pieces = list(Formatter().parse(template))
    except ValueError as error:
        raise ValueError(f"{error}. {advice}") from None
    layout, fields = "", []
    for literal, field, style, conversion in pieces:
        layout += literal.replace("%", "%%")
        if field is None:
            continue
        found = re.fullmatch(r"([^\[\]]+)((?:\[-?\d+\])*)", field)
        if not found or style or conversion:
            raise ValueError(f"the braces around `{field}` hold no plain field name. {advice}")
        layout += "%s"
        fields.append(Field(found[1], tuple(map(int, re.findall(r"-?\d+", found[2])))))
    if not fields:
        raise ValueError(f"there is no field in it. {advice}")
    return Template(layout, fields)
