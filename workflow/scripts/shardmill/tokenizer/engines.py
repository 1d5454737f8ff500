"""The two engines. Each turns texts into their ids, with no BOS or EOS."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from shardmill.formats.documents import Documents

Engine = Callable[[list[str]], Documents]


class FastDefinition(msgspec.Struct):
    tokenizer: msgspec.Raw  # a tokenizer.json
    # A rewrite may use ids past the vocabulary, each standing for a list of real ones.
    first_stand_in: int = 0
    stand_ins: list[list[int]] = []
    wrong_on: str = ""  # a text that holds this is refused
    space_mark: str = ""  # the vocabulary has a space in place of this, so the text must too
    # If set, a text is made to begin with a space, unless it begins with one of these added tokens.
    # Each says whether it is special, and so counts only where special tokens are parsed.
    open_with_space_unless: dict[str, bool] | None = None


def reference_engine(tokenizer: Any, parse_special_tokens: bool) -> Engine:
    """`tokenizers`, which defines the right ids."""
    tokenizer.encode_special_tokens = not parse_special_tokens

    def encode(texts: list[str]) -> Documents:
        encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        ids = chain.from_iterable(encoding.ids for encoding in encodings)
        return Documents(np.fromiter(ids, np.uint32, lengths.sum()), lengths)

    return encode


def fast_engine(fast_definition: bytes, parse_special_tokens: bool) -> Engine:
    """fastokens. It raises ValueError for a tokenizer or a text that it cannot handle."""
    from fastokens import Tokenizer

    definition = msgspec.json.decode(fast_definition, type=FastDefinition)
    tokenizer = Tokenizer.from_json_str(str(memoryview(definition.tokenizer), "utf-8"))
    wrong_on, prepare = definition.wrong_on, _preparation(definition, parse_special_tokens)

    def encode(texts: list[str]) -> Documents:
        # Looking for the last character alone is far quicker, and nearly always settles it.
        if wrong_on and any(wrong_on[-1] in text and wrong_on in text for text in texts):
            raise ValueError(f"fastokens splits {wrong_on} wrongly")
        texts = list(map(prepare, texts)) if definition.space_mark else texts
        ids, offsets = tokenizer.encode_batch_flat(texts, False, not parse_special_tokens)
        edges = np.frombuffer(offsets, np.int64)
        documents = Documents(np.frombuffer(ids, np.uint32), edges[1:] - edges[:-1])
        return _resolve_stand_ins(documents, definition) if definition.stand_ins else documents

    return encode


def _preparation(definition: FastDefinition, parse_special_tokens: bool) -> Callable[[str], str]:
    unless = definition.open_with_space_unless
    tokens = (t for t, special in (unless or {}).items() if parse_special_tokens or not special)
    openings = (" ", *tokens)

    def prepare(text: str) -> str:
        text = text.replace(definition.space_mark, " ")
        return text if unless is None or not text or text.startswith(openings) else f" {text}"

    return prepare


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
