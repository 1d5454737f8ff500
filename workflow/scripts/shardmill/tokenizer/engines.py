"""The engines. Each turns texts into their ids, with no BOS or EOS."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from shardmill.formats.documents import Documents
from shardmill.tokenizer.unsplit import Unsplit

if TYPE_CHECKING:
    from shardmill.tokenizer.library import Tokenizer

Engine = Callable[[list[str]], Documents]


class FastDefinition(msgspec.Struct, forbid_unknown_fields=True):
    unsplit: Unsplit | None = None  # for our own engine. The other fields are for fastokens.
    tokenizer: msgspec.Raw = msgspec.Raw(b"null")  # a tokenizer.json
    # A rewrite may use ids past the vocabulary, each standing for a list of real ones.
    first_stand_in: int = 0
    stand_ins: list[list[int]] = []
    wrong_on: str = ""  # a text that holds this is refused

    @property
    def engine(self) -> str:
        return "numba" if self.unsplit else "fastokens"


def reference_engine(tokenizer: "Tokenizer", parse_special_tokens: bool) -> Engine:
    """`tokenizers`, which defines the right ids."""
    return partial(tokenizer.encode, parse_special_tokens=parse_special_tokens)


@lru_cache(2)  # the worker that has checked an engine goes on to tokenize with it
def fast_engine(fast_definition: bytes, parse_special_tokens: bool) -> Engine:
    """It raises ValueError for a tokenizer or a text that it cannot handle."""
    definition = msgspec.json.decode(fast_definition, type=FastDefinition)
    if definition.unsplit:
        from shardmill.tokenizer.bpe import unsplit_engine

        return unsplit_engine(definition.unsplit, parse_special_tokens)
    return _fastokens_engine(definition, parse_special_tokens)


@lru_cache(1)  # chats and plain text share it
def _fastokens(content: bytes) -> Any:
    from fastokens import Tokenizer

    return Tokenizer.from_json_str(content.decode())


def _fastokens_engine(definition: FastDefinition, parse_special_tokens: bool) -> Engine:
    tokenizer, wrong_on = _fastokens(bytes(definition.tokenizer)), definition.wrong_on

    def encode(texts: list[str]) -> Documents:
        # Looking for the last character alone is far quicker, and nearly always settles it.
        if wrong_on and any(wrong_on[-1] in text and wrong_on in text for text in texts):
            raise ValueError(f"fastokens splits {wrong_on} wrongly")
        ids, offsets = tokenizer.encode_batch_flat(texts, False, not parse_special_tokens)
        edges = np.frombuffer(offsets, np.int64)
        documents = Documents(np.frombuffer(ids, np.uint32), edges[1:] - edges[:-1])
        return _resolve_stand_ins(documents, definition) if definition.stand_ins else documents

    return encode


def _resolve_stand_ins(documents: Documents, definition: FastDefinition) -> Documents:
    places = np.flatnonzero(documents.ids >= definition.first_stand_in)
    if not len(places):
        return documents
    numbers = (documents.ids[places] - definition.first_stand_in).tolist()
    meanings = [definition.stand_ins[number] for number in numbers]
    sizes = np.fromiter(map(len, meanings), np.int64, len(meanings))
    ids = np.insert(
        np.delete(documents.ids, places),
        np.repeat(places - np.arange(len(places)), sizes),
        np.fromiter(chain.from_iterable(meanings), np.uint32),
    )
    lengths = documents.lengths.copy()
    np.add.at(lengths, np.searchsorted(np.cumsum(lengths), places, "right"), sizes - 1)
    return Documents(ids, lengths)


def with_fallback(fast: Engine, fallback: Engine) -> Engine:
    """An engine that gives `fallback` just the texts that `fast` refuses."""

    def one(text: str) -> Documents:
        try:
            return fast([text])
        except ValueError:
            return fallback([text])

    def encode(texts: list[str]) -> Documents:
        try:
            return fast(texts)
        except ValueError:
            ids, lengths = zip(*map(one, texts), strict=True)
            return Documents(np.concatenate(ids), np.concatenate(lengths))

    return encode


def first_difference(one: Engine, other: Engine, texts: list[str]) -> int | None:
    """The index of the first text on which two engines differ."""
    ours, theirs = one(texts), other(texts)
    if np.array_equal(ours.ids, theirs.ids) and np.array_equal(ours.lengths, theirs.lengths):
        return None
    pairs = enumerate(zip(ours.each(), theirs.each(), strict=True))
    return next(index for index, (a, b) in pairs if not np.array_equal(a, b))
