"""The facts that jobs need about the frozen tokenizer."""

from pathlib import Path

import msgspec

from shardmill.paths import TOKENIZER

FREEZE_JOB = "freeze/tokenizer"
FACTS = f"{TOKENIZER}/shardmill.json"
PUBLISHED = f"{TOKENIZER}/tokenizer.json"
CHAT_TEMPLATE = f"{TOKENIZER}/chat_template.jinja"
# Derived from the published file, where needed: for text in which special tokens stay text,
# and for the fast engine.
TEXT_ONLY = f"{TOKENIZER}/shardmill-text.json"
FAST = f"{TOKENIZER}/shardmill-fast.json"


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


def load_frozen() -> Frozen:
    return msgspec.json.decode(Path(FACTS).read_bytes(), type=Frozen)
