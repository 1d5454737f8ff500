"""The `datasets` section."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from shardmill.config.base import LARGEST, Count, Length, Name, Section, Strings
from shardmill.formats.catalog import FORMATS

CHUNK_TOKENS = 1 << 24  # 64 MiB, the size that litdata advises
MOST_DEFAULT_BLOCKS = 1 << 16  # the writer keeps an object for each block of a chunk

Weight = Annotated[float, Field(ge=1e-9, le=LARGEST, allow_inf_nan=False)]


class DatasetConfig(Section):
    format: str = Field(json_schema_extra={"enum": [*FORMATS]})
    """The trainer's file format."""
    from_: list[Name] | None = Field(default=None, alias="from", min_length=1)
    """A mix, or a list of sources. By default every tokenized source."""
    for_each: Strings | None = None
    """Instead of `from`: patterns of mixes. Each match gets a dataset named `<name>-<mix>`."""
    val_by_source: bool = False
    """Also write each source's validation documents as a split of their own, `val-<source>`."""
    min_tokens: Length = 0
    """Drop documents with fewer tokens, BOS and EOS included."""
    max_tokens: Length | None = None
    """Drop documents with more tokens, BOS and EOS included."""
    context_length: Length | None = None
    """huggingface and litdata: the tokens in each block."""
    packing: Literal["concat", "best_fit", "none"] | None = None
    """huggingface: join documents and cut blocks, fit whole ones into rows, or give each a row."""
    labels: bool | None = None
    """huggingface: write the column `labels`. `best_fit` and `none` always do."""
    blocks_per_chunk: Count | None = None
    """litdata: by default, as many as make 64 MiB."""
    tokens_per_file: Count | None = None
    """megatron (10B by default) and llmc (100M). The last file also takes the remainder."""
    weights: dict[Name, Weight] | None = None
    """megatron: each source's share of the samples. By default, its share of the tokens."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        if name not in FORMATS:
            raise ValueError(f"`{name}` is not a format. Choose from {', '.join(FORMATS)}.")
        return name

    @field_validator("from_", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value

    @field_validator("max_tokens", "context_length", "blocks_per_chunk", "tokens_per_file")
    @classmethod
    def _not_zero(cls, count: int | None) -> int | None:
        if count == 0:
            raise ValueError("should be at least 1, not 0")
        return count

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, times in Counter(self.from_ or ()).items():
            if times > 1:
                raise ValueError(f"`from` names `{name}` twice. To repeat a source, use a mix.")
        if self.from_ and self.for_each:
            raise ValueError("give `from` or `for_each`, not both")
        if self.max_tokens and self.min_tokens > self.max_tokens:
            raise ValueError("`min_tokens` is above `max_tokens`, so no document would be kept")
        for key in type(self).model_fields:
            takers = [name for name, other in FORMATS.items() if key in other.keys]
            if takers and self.format not in takers and getattr(self, key) is not None:
                raise ValueError(f"`{key}` is for {' and '.join(takers)}, not for {self.format}")
        if FORMATS[self.format].is_text:
            if self.val_by_source:
                raise ValueError(f"{self.format} has a folder for each source anyway")
            if self.min_tokens or self.max_tokens:
                raise ValueError(
                    f"{self.format} counts no tokens. Give the source a `length` filter"
                )
        elif FORMATS[self.format].packed:
            self._complete_blocks()
        else:
            self._complete_files()
        return self

    def _complete_blocks(self) -> None:
        if self.packing not in (None, "concat"):
            if self.labels is False:
                raise ValueError(f"`packing: {self.packing}` always writes `labels`")
            self.labels = True
        if self.packing == "none" and not self.context_length:
            return
        if not self.context_length:
            raise ValueError(f"{self.format} needs a `context_length`")
        if self.context_length > CHUNK_TOKENS:
            raise ValueError(f"`context_length` can be at most {CHUNK_TOKENS:,}")
        if "blocks_per_chunk" in FORMATS[self.format].keys:
            default = min(CHUNK_TOKENS // self.context_length, MOST_DEFAULT_BLOCKS)
            self.blocks_per_chunk = self.blocks_per_chunk or default
            # A chunk has 32-bit offsets: one for each block, and two more words.
            most = (2**30 - 3) // (self.context_length + 1)
            if self.blocks_per_chunk > most:
                raise ValueError(
                    f"a chunk must stay under 4 GiB, so `blocks_per_chunk` can be at most {most:,}"
                )

    def _complete_files(self) -> None:
        chosen = FORMATS[self.format]
        self.tokens_per_file = self.tokens_per_file or chosen.tokens_per_file
        if self.tokens_per_file > chosen.most_tokens_per_file:
            raise ValueError(
                f"{self.format} takes a `tokens_per_file` of at most "
                f"{chosen.most_tokens_per_file:,}"
            )
