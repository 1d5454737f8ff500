"""The two engines. Each turns texts into their ids, with no BOS or EOS."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from shardmill.formats.documents import Documents

Engine = Callable[[list[str]], Documents]


def reference_engine(tokenizer: Any, parse_special_tokens: bool) -> Engine:
    """`tokenizers`, which defines the right ids."""
    tokenizer.encode_special_tokens = not parse_special_tokens

    def encode(texts: list[str]) -> Documents:
        encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        ids = chain.from_iterable(encoding.ids for encoding in encodings)
        return Documents(np.fromiter(ids, np.uint32, lengths.sum()), lengths)

    return encode


def fast_engine(definition: str, parse_special_tokens: bool) -> Engine:
    """fastokens. It raises ValueError for a tokenizer or a text that it cannot handle."""
    from fastokens import Tokenizer

    tokenizer = Tokenizer.from_json_str(definition)

    def encode(texts: list[str]) -> Documents:
        ids, offsets = tokenizer.encode_batch_flat(texts, False, not parse_special_tokens)
        edges = np.frombuffer(offsets, np.int64)
        return Documents(np.frombuffer(ids, np.uint32), edges[1:] - edges[:-1])

    return encode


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
