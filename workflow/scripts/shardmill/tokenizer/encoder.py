"""Texts to framed documents, with the frozen tokenizer."""

from functools import cached_property
from pathlib import Path

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.paths import TOKENIZER
from shardmill.tokenizer.engines import (
    Engine,
    fast_engine,
    first_difference,
    reference_engine,
    with_fallback,
)
from shardmill.tokenizer.frozen import FAST, load_frozen

SAMPLE_DOCUMENTS = 16
SAMPLE_CHARACTERS = 4000


def sample_of(texts: list[str]) -> list[str]:
    """A few of the texts, cut to a size that `tokenizers` gets through in about 10 ms."""
    spread = texts[:: max(1, len(texts) // SAMPLE_DOCUMENTS)]
    return [text[:SAMPLE_CHARACTERS] for text in spread[:SAMPLE_DOCUMENTS]]


class Encoder:
    def __init__(self) -> None:
        self.frozen = frozen = load_frozen()
        self.fallback_documents = 0  # those that the fast engine refused
        self._is_fast = frozen.engine != "tokenizers"
        if self._is_fast:
            self._fast = fast_engine(Path(FAST).read_text("utf-8"), frozen.parse_special_tokens)
        self._engine = with_fallback(self._fast, self._fall_back) if self._is_fast else self._slow

    def encode(self, texts: list[str]) -> Documents:
        return self._engine(texts).framed(
            self.frozen.bos_ids, self.frozen.eos_ids, self.frozen.dtype
        )

    def spot_check(self, texts: list[str], path: str) -> None:
        """Compare the engines on a sample. A difference is fatal: other shards may be wrong too."""
        if not self._is_fast:
            return
        sample, fast = sample_of(texts), with_fallback(self._fast, self._slow)
        if (index := first_difference(fast, self._slow, sample)) is not None:
            raise ShardmillError(
                f"{path}: fastokens and tokenizers give different ids for the document that begins "
                f"{sample[index][:60]!r}. Set `tokenizer.engine: tokenizers` and run again."
            )

    @cached_property
    def _slow(self) -> Engine:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(f"{TOKENIZER}/{self.frozen.definition}")
        return reference_engine(tokenizer, self.frozen.parse_special_tokens)

    def _fall_back(self, texts: list[str]) -> Documents:
        self.fallback_documents += len(texts)
        return self._slow(texts)
