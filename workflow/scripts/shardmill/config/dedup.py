"""The `dedup` section."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from shardmill.config.base import Name, Section, as_list, as_switch


class DedupConfig(Section):
    near: float | Literal[False] = 0.8
    """The Jaccard similarity of word 5-grams from which a row is a copy; false for exact copies."""
    within: Literal["all", "source", "subset"] = "all"
    """Where a row's copies are looked for."""
    sources: Annotated[list[Name], Field(min_length=1), BeforeValidator(as_list)] | None = None
    """The sources to compare, in the order in which their rows are kept. By default, all."""

    @field_validator("near", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return 0.8 if (value := as_switch(value)) is True else value

    @field_validator("near")
    @classmethod
    def _in_range(cls, value: float) -> float:
        if value is not False and not 0.5 <= value <= 1:
            raise ValueError("give a similarity from 0.5 to 1, such as 0.8, or false")
        return value
