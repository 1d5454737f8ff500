"""Types that every section of the config uses."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Section(BaseModel):
    """Unknown keys are errors, and the docstring below a field describes it in the schema."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                from difflib import get_close_matches

                close = get_close_matches(str(key).lower(), known, n=1)
                hint = (
                    f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(known)}."
                )
                raise ValueError(f"unknown key `{key}`. {hint}")
        return values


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
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:E\+?\d\d?)?) ?([KMBT]?)", value.strip().upper())
    if not match:
        raise ValueError(f"`{value}` is not a count. Write it like 4096, 500M or 10B.")
    return Decimal(match[1]) * 1000 ** ("", "K", "M", "B", "T").index(match[2])


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


# YAML reads a name such as 2024 as a number.
Text = Annotated[str, BeforeValidator(_number_as_text)]
Name = Annotated[Text, AfterValidator(_check_name)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_parse_count, json_schema_input_type=int | str)]
Strings = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]
