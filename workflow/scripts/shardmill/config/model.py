"""The whole config. `python -m shardmill.config.model` prints its JSON schema."""

import json
from typing import Literal, Self

from pydantic import Field, model_validator

from shardmill.config.base import Name, Section
from shardmill.config.datasets import DatasetConfig
from shardmill.config.exports import ExportConfig
from shardmill.config.mixes import MixConfig
from shardmill.config.sources import SourceConfig
from shardmill.config.tokenizer import TokenizerConfig, ValidationConfig


class Config(Section):
    """A Shardmill build."""

    tokenizer: TokenizerConfig | None = None
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    sources: dict[Name, SourceConfig] = {}
    mixes: dict[Name, MixConfig] = {}
    datasets: dict[Name, DatasetConfig] = {}
    exports: dict[Name, ExportConfig] = {}
    bad_rows: Literal["fail", "skip"] = "fail"
    """Stop at a row that cannot be read, or skip it, count it and list it."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.sources or self.exports):
            raise ValueError("there is nothing to build. Add `sources` or `exports`.")
        if not self.sources and (self.mixes or self.datasets):
            raise ValueError("`mixes` and `datasets` are made from `sources`, and there are none")
        for name in self.mixes.keys() & self.sources.keys():
            raise ValueError(f"`{name}` names both a source and a mix. Rename one.")
        if self.sources and self.tokenizer is None:
            raise ValueError("`sources` need a `tokenizer`, such as {name: openai-community/gpt2}")
        return self


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(schema | Config.model_json_schema(), indent=2)


if __name__ == "__main__":
    print(schema_text())
