"""Texts to framed documents, with the frozen tokenizer."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.jobs.receipt import load_receipt
from shardmill.paths import TOKENIZER
from shardmill.tokenizer.chat import Chat, Marked
from shardmill.tokenizer.engines import (
    Engine,
    fast_engine,
    first_difference,
    reference_engine,
    with_fallback,
)
from shardmill.tokenizer.frozen import FAST, FREEZE_JOB, PUBLISHED, load_frozen

if TYPE_CHECKING:
    from shardmill.tokenizer.chat_encoder import ChatEncoder
    from shardmill.tokenizer.library import Tokenizer
    from shardmill.tokenizer.loss import LossMasks

SAMPLE_DOCUMENTS = 16
SAMPLE_CHARACTERS = 4000
SPOT_CHECK_TOKENS = 64_000_000  # the engines are compared again this often, at 1% of the time


def sample_of(texts: Sequence[str]) -> list[str]:
    """A few of the texts, cut to a size that `tokenizers` gets through in about 10 ms."""
    spread = texts[:: max(1, len(texts) // SAMPLE_DOCUMENTS)]
    return [text[:SAMPLE_CHARACTERS] for text in spread[:SAMPLE_DOCUMENTS]]


class Encoder:
    def __init__(self, folder: str = TOKENIZER, may_be_fast: bool = True) -> None:
        self._folder, self.frozen = folder, load_frozen(folder)
        if not may_be_fast:
            self.frozen.engine = "tokenizers"
        self._is_fast = self.frozen.engine != "tokenizers"
        self.start_shard()

    def start_shard(self) -> None:
        """The engines stay, but no count or check depends on the shards that came before."""
        self.fallback_documents = 0  # those that the fast engine refused
        self._unchecked_tokens: dict[str, int] = {}  # by source

    def encode_checked(self, texts: list[str], source: str, shard: str) -> Documents:
        """`encode`, with a spot check now and then, and at once for a source never sampled."""
        if source not in self._unchecked_tokens:
            sampled = source in load_receipt(FREEZE_JOB).notes["sampled"]
            self._unchecked_tokens[source] = 0 if sampled else SPOT_CHECK_TOKENS
        if texts and self._unchecked_tokens[source] >= SPOT_CHECK_TOKENS:
            self.spot_check(texts, shard)
            self._unchecked_tokens[source] = 0
        documents = self.encode(texts)
        self._unchecked_tokens[source] += len(documents.ids)
        return documents

    def encode(self, texts: list[str]) -> Documents:
        if Chat not in set(map(type, texts)):
            return self._encode_plain(texts)
        plain, chats = _by_kind(texts)
        if not plain:
            return self._chats.encode(chats)
        of_plain = iter(self._encode_plain(plain).each())
        of_chats = iter(self._chats.encode(chats).each())
        return Documents.of([next(of_chats if type(text) is Chat else of_plain) for text in texts])

    def loss_of(self, texts: list[str], documents: Documents) -> Documents:
        """The loss mask of the documents that `encode` has just made of these texts."""
        for text in texts:
            if type(text) is Marked:
                text.bos, text.eos = len(self.frozen.bos_ids), len(self.frozen.eos_ids)
        return self._masks.of(texts, documents, self._start_ids)

    def _start_ids(self, text: Marked, characters: int) -> list[int]:
        if isinstance(text, Chat):
            return list(self._chats.bare([text.start(characters)]).ids.tolist())
        return list(self._slow([text[:characters]]).ids.tolist())

    def own_lengths(self, texts: list[str], framed: NDArray[Any]) -> NDArray[Any]:
        """Each text's length as the tokenizer gives it by itself, from its length as written."""
        frame = len(self.frozen.bos_ids) + len(self.frozen.eos_ids)
        lengths: NDArray[Any] = framed - frame + self.frozen.own_special_count
        if unmeasured := [chat for chat in _by_kind(texts)[1] if not chat.own_length]:
            self._chats.encode(unmeasured)
        for index, text in enumerate(texts):
            if isinstance(text, Chat):
                lengths[index] = text.own_length
        return lengths

    def spot_check(self, texts: list[str], path: str) -> None:
        """Compare the engines on a sample. A difference is fatal: other shards may be wrong too."""
        if not self._is_fast:
            return
        plain, chats = _by_kind(texts)
        if plain:
            fast = with_fallback(self._fast, self._slow)
            _require_agreement(fast, self._slow, sample_of(plain), path)
        if chats:
            _require_agreement(self._chats.engine, self._chats.reference, sample_of(chats), path)

    def _encode_plain(self, texts: list[str]) -> Documents:
        engine = with_fallback(self._fast, self._fall_back) if self._is_fast else self._slow
        return engine(texts).framed(self.frozen.bos_ids, self.frozen.eos_ids, self.frozen.dtype)

    @cached_property
    def _fast(self) -> Engine:
        return fast_engine(Path(self._folder, FAST).read_bytes(), self.frozen.parse_special_tokens)

    @cached_property
    def _chats(self) -> "ChatEncoder":
        from shardmill.tokenizer.chat_encoder import ChatEncoder

        return ChatEncoder(self._folder, self.frozen, self._published, self._count_fallback)

    @cached_property
    def _masks(self) -> "LossMasks":
        from shardmill.tokenizer.loss import LossMasks

        return LossMasks(self._published, self.frozen.vocab_size)

    @cached_property
    def _published(self) -> "Tokenizer":
        from shardmill.tokenizer.library import Tokenizer

        return Tokenizer.from_file(f"{self._folder}/{PUBLISHED}")

    @cached_property
    def _slow(self) -> Engine:
        from shardmill.tokenizer.library import Tokenizer

        tokenizer = Tokenizer.from_file(f"{self._folder}/{self.frozen.definition}")
        return reference_engine(tokenizer, self.frozen.parse_special_tokens)

    def _fall_back(self, texts: list[str]) -> Documents:
        self._count_fallback(len(texts))
        return self._slow(texts)

    def _count_fallback(self, documents: int) -> None:
        self.fallback_documents += documents


def warm_encoder() -> Encoder:
    """The build's encoder, with the engines and word caches of this worker's earlier jobs."""
    encoder = _encoder_of(load_receipt(FREEZE_JOB).finished_ns)
    encoder.start_shard()
    return encoder


@lru_cache(1)
def _encoder_of(freeze_finished_ns: int) -> Encoder:
    return Encoder()


def _by_kind(texts: list[str]) -> tuple[list[str], list[Chat]]:
    return [t for t in texts if type(t) is not Chat], [t for t in texts if type(t) is Chat]


def _require_agreement(fast: Engine, slow: Engine, sample: list[str], path: str) -> None:
    if (index := first_difference(fast, slow, sample)) is not None:
        raise ShardmillError(
            f"{path}: the engines give different ids for the document that begins "
            f"{sample[index][:60]!r}. Set `tokenizer.engine: tokenizers` and run again."
        )
