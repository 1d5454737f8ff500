"""The `tokenizer` and `validation` sections."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from shardmill.config.base import Section


class PublishedTokenizer(Section):
    name: str = Field(min_length=1)
    """A Hub id, a folder, a tokenizer.json, a vocab.json, or a SentencePiece or tiktoken file."""
    revision: str | None = None
    """The branch, tag or commit of a Hub id."""
    trust_remote_code: bool = False
    """Let transformers run a model's own code to convert a tokenizer with no tokenizer.json."""
    pattern: str | None = Field(default=None, min_length=1)
    """The regex that cuts text into words, for a tiktoken file or a vocab.json."""
    special_tokens: dict[str, NonNegativeInt] = {}
    """The id of each special token, for a tiktoken file or a vocab.json."""


class TokenizerConfig(PublishedTokenizer):
    bos: bool | str = "auto"
    """The token before each document: auto (as the tokenizer does), true, false, or a token."""
    eos: bool | str = True
    """The token after each document: true, false, or a token."""
    parse_special_tokens: bool = False
    """Whether a special token's text inside a document becomes that token."""
    engine: Literal["auto", "tokenizers"] = "auto"
    """auto uses a faster engine where it is shown to give the same ids."""
    chat_template: str | None = Field(default=None, min_length=1)
    """A Jinja file that renders chats. By default, the tokenizer's own template."""


class ValidationConfig(Section):
    fraction: float | None = Field(default=None, ge=0, lt=1)
    """The share of documents held out, chosen by a hash of the text. 0 for none."""
    every: int | None = Field(default=None, ge=2)
    """Hold out rows N, 2N, ... of each file instead."""

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.fraction is not None and self.every is not None:
            raise ValueError("give `fraction` or `every`, not both")
        if self.fraction is None and self.every is None:
            self.fraction = 0.005
        return self
