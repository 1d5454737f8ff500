"""Types that every section of the config uses."""

import os
import re
from decimal import Decimal
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# Reading the fields' docstrings takes 35 ms, which only the schema has use for.
FOR_SCHEMA = "SHARDMILL_SCHEMA" in os.environ
_COUNT = re.compile(r"(\d[\d_]*(?:\.\d+)?(?:E\+?\d\d?)?) ?([KMBT]?)")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Section(BaseModel):
    """Unknown keys are errors, and the docstring below a field describes it in the schema."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=FOR_SCHEMA, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(values, str) and known[0] in ("name", "path"):  # which may stand alone
            return {known[0]: values}
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                from difflib import get_close_matches

                close = get_close_matches(str(key).lower(), known, n=1)
                hint = (
                    f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(known)}."
                )
                raise ValueError(f"unknown key `{key}`. {hint}")
        return values

    @model_validator(mode="before")
    @classmethod
    def _read_switches(cls, values: Any) -> Any:
        """Where a key takes a switch or text, `no` is the switch."""
        for key, field in cls.model_fields.items():
            if bool in get_args(field.annotation) and isinstance(values, dict) and key in values:
                values = values | {key: as_switch(values[key])}
        return values


def as_switch(value: Any) -> Any:
    return _SWITCHES.get(str(value).lower(), value)


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise ValueError(
            f"`{name}` cannot name a folder. Use letters, digits, `-`, `_` and `.`, "
            "and begin with a letter or digit."
        )
    return name


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _parse_count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, such as 4096, 500M or 10B")
    if not isinstance(value, str):
        return value
    match = _COUNT.fullmatch(value.strip().upper())
    if not match:
        raise ValueError(f"`{value}` is not a count. Write it like 4096, 500M or 10B.")
    return Decimal(match[1]) * 1000 ** ("", "K", "M", "B", "T").index(match[2])


def _parse_length(value: Any) -> Any:
    count = _parse_count(value)
    if isinstance(value, str) and (unit := value.strip().upper()[-1]) in "KMBT":
        binary = count * Decimal("1.024") ** ("KMBT".index(unit) + 1)
        raise ValueError(f"`{value}` could mean {binary:.0f} or {count:.0f}. Write the number out.")
    return count


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


# Far past any real value, and small enough for sums to fit in 64 bits.
LARGEST = 10**18

# A workflow that imports this one may give a name such as 2024 as a number.
Text = Annotated[str, BeforeValidator(_number_as_text)]
Name = Annotated[Text, AfterValidator(_check_name)]
Count = Annotated[
    int, Field(ge=0, le=LARGEST), BeforeValidator(_parse_count, json_schema_input_type=int | str)
]
# A count that is a power of two by custom, so that 8k has two meanings.
Length = Annotated[int, Field(ge=0, le=LARGEST), BeforeValidator(_parse_length)]
Strings = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]
