"""The `exports` section."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from shardmill.config.base import Count, Length, Section
from shardmill.config.tokenizer import PublishedTokenizer


class ExportConfig(Section):
    megatron: str = Field(min_length=1)
    """The path, less its extension, of an .idx beside one .bin or its numbered pieces."""
    tokenizer: Annotated[PublishedTokenizer, BeforeValidator(lambda v: v, PublishedTokenizer | str)]
    """The tokenizer that made the ids."""
    batch_size: Length = 1024
    """Rows in a training step."""
    steps_per_file: Count = 1000
    """Steps in each .jsonl.gz file."""
    steps: list[Count] | None = Field(default=None, min_length=2, max_length=2)
    """The first step and the one after the last, on file boundaries. By default all."""
    dataset_name: str = "pile"
    """The `dataset_name` of every line."""
    clean_up_spaces: bool = False
    """Drop the space before punctuation and contractions, as transformers 4 did. Lossy."""
    compression_level: int = Field(default=3, ge=1, le=9)
    """1 to 3 are the one fast setting; 4 to 9 are zlib's levels, smaller and far slower."""

    @model_validator(mode="after")
    def _whole_files(self) -> Self:
        if not (self.batch_size and self.steps_per_file):
            raise ValueError("`batch_size` and `steps_per_file` must be at least 1")
        if self.steps:
            start, stop = self.steps
            if start >= stop:
                raise ValueError(f"`steps` {self.steps} is empty: the second number is left out")
            if into_file := start % self.steps_per_file:
                raise ValueError(
                    f"`steps` must start at a multiple of `steps_per_file`, such as "
                    f"{start - into_file}, not at {start}"
                )
        return self
