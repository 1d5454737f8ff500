"""The whole config. `make schema` runs this module, which prints the JSON schema."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from shardmill.config.base import Name, Section, as_switch
from shardmill.config.datasets import DatasetConfig
from shardmill.config.dedup import DedupConfig
from shardmill.config.exports import ExportConfig
from shardmill.config.mixes import MixConfig
from shardmill.config.sources import SourceConfig
from shardmill.config.tokenizer import TokenizerConfig, ValidationConfig
from shardmill.formats.catalog import FORMATS


class Config(Section):
    """A Shardmill build."""

    tokenizer: TokenizerConfig | None = None
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    sources: dict[Name, SourceConfig] = {}
    dedup: DedupConfig | None = None
    """Drop exact and near copies of earlier rows. `true` takes the defaults."""
    decontaminate: dict[Name, SourceConfig] = {}
    """Benchmarks, each read like a source. A document that holds one of their items is dropped."""
    mixes: dict[Name, MixConfig] = {}
    datasets: dict[Name, DatasetConfig] = {}
    exports: dict[Name, ExportConfig] = {}
    bad_rows: Literal["fail", "skip"] = "fail"
    """Stop at a row that cannot be read, or skip it, count it and list it."""

    @field_validator("dedup", mode="before", json_schema_input_type=DedupConfig | bool | None)
    @classmethod
    def _switch(cls, value: Any) -> Any:
        value = as_switch(value)
        return {} if value is True else None if value is False else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.sources or self.exports):
            raise ValueError("there is nothing to build. Add `sources` or `exports`.")
        if not self.sources and (self.mixes or self.datasets):
            raise ValueError("`mixes` and `datasets` are made from `sources`, and there are none")
        if not self.sources and (self.dedup or self.decontaminate):
            raise ValueError("`dedup` and `decontaminate` work on `sources`, and there are none")
        for name in (named := (self.dedup and self.dedup.sources) or []):
            if name not in self.sources or named.count(name) > 1:
                raise ValueError(
                    f"`dedup.sources` has `{name}`. Name each of these at most once: "
                    + ", ".join(self.sources)
                )
        self._expand_series()
        for name in self.mixes.keys() & self.sources.keys():
            raise ValueError(f"`{name}` names both a source and a mix. Rename one.")
        for name in (name for name, own in self.decontaminate.items() if own.filters or own.frozen):
            raise ValueError(f"decontaminate.{name}: `filters` and `frozen` are for sources")
        only_text = {FORMATS[own.format].is_text for own in self.datasets.values()} == {True}
        if self.sources and self.tokenizer is None and (self.mixes or not only_text):
            raise ValueError(
                "`sources` need a `tokenizer`, such as {name: openai-community/gpt2}, unless there "
                "is no mix and each dataset is of the format jsonl or parquet"
            )
        return self

    def _expand_series(self) -> None:
        """A dataset with `for_each` stands for one of each mix that matches."""
        for name, series in [item for item in self.datasets.items() if item[1].for_each]:
            del self.datasets[name]
            for pattern in series.for_each or ():
                if not (mixes := [mix for mix in self.mixes if fnmatchcase(mix, pattern)]):
                    raise ValueError(f"datasets.{name}.for_each: `{pattern}` matches no mix")
                for mix in mixes:
                    own = series.model_copy(update={"from_": [mix], "for_each": None})
                    if self.datasets.setdefault(f"{name}-{mix}", own) != own:
                        raise ValueError(f"two datasets are named `{name}-{mix}`. Rename one.")

    def is_tokenized(self, source: str) -> bool:
        return self.tokenizer is not None and self.sources[source].tokenize

    def drops_rows(self) -> bool:
        return bool(
            self.dedup or self.decontaminate or any(s.filters for s in self.sources.values())
        )

    def written_as_text(self) -> set[str]:
        """The sources and mixes that a dataset of text takes."""
        return self._taken_by(own for own in self.datasets.values() if FORMATS[own.format].is_text)

    def with_loss(self) -> set[str]:
        """The sources and mixes that need a loss mask, since a dataset with labels takes them."""
        taken = self._taken_by(own for own in self.datasets.values() if own.labels)
        masked = {n for n, s in self.sources.items() if s.messages or s.prompt or s.transform}
        mixed = {
            name: masked & mix.sources(self.usual_sources()) for name, mix in self.mixes.items()
        }
        mixes = {name for name in taken & mixed.keys() if mixed[name]}
        return (taken & masked).union(mixes, *(mixed[name] for name in mixes))

    def _taken_by(self, datasets: Iterable[DatasetConfig]) -> set[str]:
        return {name for dataset in datasets for name in dataset.from_ or self.usual_sources()}

    def usual_sources(self) -> list[str]:
        """Those that a dataset or a mix takes unless it names some."""
        return [name for name in sorted(self.sources) if self.sources[name].tokenize]


if __name__ == "__main__":
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(schema | Config.model_json_schema(), indent=2))
