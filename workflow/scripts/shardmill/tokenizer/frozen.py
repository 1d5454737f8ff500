"""The settings that decide the frozen tokenizer, and the facts that jobs need about it."""

from pathlib import Path

import msgspec

FREEZE_JOB = "freeze/tokenizer"

# The files of a frozen tokenizer's folder.
FACTS = "shardmill.json"
PUBLISHED = "tokenizer.json"
CHAT_TEMPLATE = "chat_template.jinja"
# Derived from the published file, where needed: for text in which special tokens stay text,
# and for the fast engine.
TEXT_ONLY = "shardmill-text.json"
FAST = "shardmill-fast.json"


class Origin(msgspec.Struct, omit_defaults=True, kw_only=True):
    """Where a tokenizer is published, and what its files leave out."""

    name: str
    revision: str | None
    trust_remote_code: bool
    pattern: str | None = None
    special_tokens: dict[str, int] = {}


class FreezeSpec(Origin, kw_only=True):
    bos: bool | str
    eos: bool | str
    parse_special_tokens: bool
    engine: str
    chat_template: str | None = None  # the user's file


class Frozen(msgspec.Struct, kw_only=True):
    name: str
    commit: str | None
    sha256: str  # of the frozen tokenizer.json
    vocab_size: int  # the highest id + 1
    dtype: str
    bos_ids: list[int]  # written before each document
    eos_ids: list[int]  # and after it
    own_special_count: int  # how many ids the tokenizer would add to a text by itself
    parse_special_tokens: bool
    definition: str  # the file that `tokenizers` encodes documents with
    engine: str
    engine_reason: str


def load_frozen(folder: str) -> Frozen:
    return msgspec.json.decode(Path(folder, FACTS).read_bytes(), type=Frozen)
