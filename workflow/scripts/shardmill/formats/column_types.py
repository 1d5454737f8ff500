"""The types of rows' fields, as plain values that a receipt can hold.

A type is Arrow's name for it, a list that holds its items' type, or an object of types. Values that
no one type can hold are JSON.
"""

import datetime
from collections.abc import Iterable
from functools import reduce
from itertools import chain
from typing import Any

NULL, JSON, UTC = "null", "json", "timestamp[us, tz=UTC]"
WIDE = "i8"  # int64 by another name: some are too long for a float64 to hold
MOST_KEYS = 1000  # of one object. Past that, its keys are data, and each would be a column
_DEEPEST = 16
_NAMES = {bool: "bool", int: "int64", float: "float64", str: "string", bytes: "binary"}
_NAMES |= {datetime.date: "date32", datetime.datetime: "timestamp[us]"}

Type = Any


def columns_of(rows: list[dict[str, Any]], depth: int = 0) -> Type:
    keys = dict.fromkeys(chain.from_iterable(rows))
    if len(keys) > MOST_KEYS or not set(map(type, keys)) <= {str}:
        return JSON
    return {key: _type_of([row.get(key) for row in rows], depth + 1) for key in keys}


def _type_of(values: list[Any], depth: int) -> Type:
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({dict}, {list}) and depth < _DEEPEST:
        present = list(filter(None, values))
        if kinds == {dict}:
            return columns_of(present, depth)
        return [_type_of(list(chain.from_iterable(present)), depth + 1)]
    names = {"string" if issubclass(kind, str) else _NAMES.get(kind, JSON) for kind in kinds}
    if kinds == {datetime.datetime}:
        names = {UTC if own.tzinfo else "timestamp[us]" for own in filter(None, values)}
    bits = max((own.bit_length() for own in values if type(own) is int) if int in kinds else [0])
    if bits > 53:
        names.add(WIDE if bits < 64 else JSON)
    return unified(names)


def unified(types: Iterable[Type]) -> Type:
    return reduce(_joined, types, NULL)


def _joined(one: Type, other: Type) -> Type:
    if one == other or NULL in (one, other):
        return other if one == NULL else one
    if isinstance(one, list) and isinstance(other, list):
        return [_joined(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict) and len(one | other) <= MOST_KEYS:
        return {key: _joined(one.get(key, NULL), other.get(key, NULL)) for key in one | other}
    wider = [kind for kind in (one, other) if kind != "int64"]
    return wider[0] if wider in (["float64"], [WIDE]) else JSON


def storable(kind: Type) -> Type:
    """A column's type, or JSON if that has to hold a part of it. Parquet has no empty object."""
    if isinstance(kind, str):
        return kind
    parts = list(map(storable, kind.values() if isinstance(kind, dict) else kind))
    return kind if parts and JSON not in parts else JSON
