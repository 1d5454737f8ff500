"""A BPE tokenizer with no splitting step, such as Gemma's, Llama 2's or Mistral's, as arrays."""

import re
from itertools import chain
from typing import Any, Literal

import msgspec
import numpy as np

from shardmill.tokenizer.definition import Definition, merge_pairs

ID_BITS, RANK_BITS = 20, 23  # two ids and a merge's rank fill an int64
REFUSED = 1 << ID_BITS  # in place of an id: a text that needs it is left to `tokenizers`

Opening = Literal["none", "always", "first"]
# Such as <pad>: rare in text, and the same when normalized.
_MARKUP = re.compile(r"[<\[|][^ ▁]{2,}")
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_GEMMA_SPLIT = {  # it finds no space, as the normalizer has left none
    "type": "Split",
    "pattern": {"String": " "},
    "behavior": "MergedWithPrevious",
    "invert": False,
}
LLAMA_NORMALIZER = {
    "type": "Sequence",
    "normalizers": [{"type": "Prepend", "prepend": "▁"}, _MARK_SPACES],
}
_MISTRAL_METASPACE = {
    "type": "Metaspace",
    "replacement": "▁",
    "prepend_scheme": "first",
    "split": False,
}


class Unsplit(msgspec.Struct):
    """Each `bytes` holds rows of little-endian int32."""

    opening: Opening
    normalized: bool  # added tokens are looked for once the spaces are marked, not before
    added: list[tuple[str, int, bool]]  # each token, its id, and whether it is special
    byte_ids: list[int]  # for a character that has no id
    characters: bytes  # code point, id
    merges: bytes  # in order of rank: the left id, the right id, the id of the two together
    seams: bytes  # each two code points that a merge brings together


def _opening(definition: Definition) -> Opening | None:
    """Where a "▁" is put before the text, if the steps do no more than that and marking spaces.

    "always" is before each stretch between added tokens. "first" is before the start of a text,
    unless that is a space already.
    """
    steps = definition.get("normalizer"), definition.get("pre_tokenizer")
    if steps in ((_MARK_SPACES, None), (_MARK_SPACES, _GEMMA_SPLIT)):
        return "none"
    if steps == (LLAMA_NORMALIZER, None):
        return "always"
    return "first" if steps == (None, _MISTRAL_METASPACE) else None


def as_unsplit(definition: Definition) -> Unsplit | None:
    """None for a tokenizer that does something that the engine in bpe.py does not."""
    model, opening = definition["model"], _opening(definition)
    options = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
    if not (opening and model.get("merges")) or any(map(model.get, options)):
        return None
    vocab, pairs, added = model["vocab"], merge_pairs(model), definition.get("added_tokens", [])
    normalized = all(token["normalized"] for token in added)
    odd = {
        t["content"]
        for t in added
        if t["lstrip"] or t["rstrip"] or t["single_word"] or t["normalized"] != normalized
    }
    if (
        "▁" not in vocab
        or len(set(vocab.values())) < len(vocab)
        or not all(map(_MARKUP.fullmatch, odd))
        or max(*vocab.values(), sum(len(t["content"].encode()) for t in added)) >> ID_BITS
        or len(pairs) >> RANK_BITS
    ):
        return None

    byte_ids = [vocab.get(f"<0x{byte:02X}>", REFUSED) for byte in range(256)]
    merges = [(vocab[left], vocab[right], vocab[left + right]) for left, right in pairs]
    # A seam is read from the tokens' names, and a byte's name is not its text.
    if not {*byte_ids}.isdisjoint(chain.from_iterable(merges)):
        return None
    return Unsplit(
        opening,
        bool(added) and normalized and opening != "first",  # which has no normalizer
        [
            (t["content"], REFUSED, False)
            if t["content"] in odd
            else (t["content"], t["id"], t["special"])
            for t in added
        ],
        byte_ids if model.get("byte_fallback") else [REFUSED] * 256,
        _rows([(ord(piece), number) for piece, number in vocab.items() if len(piece) == 1]),
        _rows(merges),
        _rows(sorted({(ord(left[-1]), ord(right[0])) for left, right in pairs})),
    )


def _rows(rows: list[Any]) -> bytes:
    return np.fromiter(chain.from_iterable(rows), "<i4").tobytes()
