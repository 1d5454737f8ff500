"""Edits to a parsed tokenizer.json."""

from collections.abc import Collection
from typing import Any

Definition = dict[str, Any]

PLAIN_TOKEN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)

# A byte-level vocabulary spells a printable byte as itself, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + number): byte for number, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


def for_whole_documents(definition: Definition) -> Definition:
    """Without truncation, padding and BPE dropout, which would cut or randomize documents."""
    changes: Definition = {key: None for key in ("truncation", "padding") if definition.get(key)}
    if definition["model"].get("dropout") is not None:
        changes["model"] = definition["model"] | {"dropout": None}
    return definition | changes


def with_special(definition: Definition, tokens: Collection[str]) -> Definition:
    """With these added tokens marked special, so that their text in a document stays text."""
    added = definition.get("added_tokens", [])
    marked = [token | {"special": True} if token["content"] in tokens else token for token in added]
    return definition if marked == added else definition | {"added_tokens": marked}


def with_new_tokens(definition: Definition, tokens: list[Definition]) -> Definition:
    """With more added tokens, whose ids no other token has.

    `tokenizers` numbers them on from the vocabulary's size, so fillers use up its gaps first.
    """
    gaps = highest_model_id(definition) + 1 - len(definition["model"]["vocab"])
    fillers = [{"content": f"\U0010ffff \U0010fffe{number}"} for number in range(gaps)]
    added = definition.get("added_tokens", [])
    first_id = len(definition["model"]["vocab"]) + len(added)
    new = [{"id": i, **PLAIN_TOKEN, **t} for i, t in enumerate(fillers + tokens, first_id)]
    return definition | {"added_tokens": added + new}


def without_pieces(definition: Definition, tokens: Collection[str]) -> Definition:
    """With a model that cannot spell these special tokens. Every other id stays as it is.

    T5's model has `</s>` among its ordinary pieces, so the text "</s>" would end a document even
    with special tokens turned off.
    """
    if not tokens:
        return definition
    model = dict(definition["model"])
    unspellable = {token: f"\U0010ffff \U0010fffe{token}" for token in tokens}
    if isinstance(model["vocab"], list):
        model["vocab"] = [[unspellable.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        model["vocab"] = {unspellable.get(piece, piece): i for piece, i in model["vocab"].items()}
    if "merges" in model:
        pairs = merge_pairs(model)
        model["merges"] = [p for p in pairs if unspellable.keys().isdisjoint([*p, "".join(p)])]
    added = [token for token in definition["added_tokens"] if token["content"] not in tokens]
    return definition | {"model": model, "added_tokens": added}


def merge_pairs(model: Definition) -> list[list[str]]:
    """Older files write a merge as one string."""
    return [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]


def highest_model_id(definition: Definition) -> int:
    vocab = definition["model"]["vocab"]
    return len(vocab) - 1 if isinstance(vocab, list) else int(max(vocab.values(), default=0))
