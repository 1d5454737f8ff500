"""The whole config. `python -m shardmill.config.model` prints its JSON schema."""

import json
from typing import Literal, Self

from pydantic import Field, model_validator

from shardmill.config.base import Name, Section
from shardmill.config.sources import SourceConfig
from shardmill.config.tokenizer import TokenizerConfig, ValidationConfig


class Config(Section):
    """A Shardmill build."""

    tokenizer: TokenizerConfig | None = None
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    sources: dict[Name, SourceConfig] = {}
    bad_rows: Literal["fail", "skip"] = "fail"
    """Stop at a row that cannot be read, or skip it, count it and list it."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.sources:
            raise ValueError("there is nothing to build. Add `sources`.")
        if self.sources and self.tokenizer is None:
            raise ValueError("`sources` need a `tokenizer`, such as {name: openai-community/gpt2}")
        return self


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | Config.model_json_schema(), indent=2)


if __name__ == "__main__":
    print(schema_text())
