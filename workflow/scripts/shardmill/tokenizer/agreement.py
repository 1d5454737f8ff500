"""Decide whether a fast engine may stand in for `tokenizers` on this tokenizer."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import msgspec

from shardmill.tokenizer import probes
from shardmill.tokenizer.definition import Definition
from shardmill.tokenizer.engines import (
    Engine,
    fast_engine,
    first_difference,
    reference_engine,
    with_fallback,
)
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.rewrites import NATIVE_PATTERNS, candidates, map_patterns

# The test suite runs `every_character` on these, so a build need not spend seconds on it.
SWEPT_PATTERNS = {
    *NATIVE_PATTERNS,
    # cl100k as tiktoken spells it, and nanochat.
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
}


# Gets the loader of the likeliest engine, before that is checked.
OnCandidate = Callable[[Callable[[], Engine]], None]


class Verdict(NamedTuple):
    fast_definition: bytes | None  # None: use `tokenizers`
    reason: str
    engine: str = "tokenizers"


def judge_fast_engine(
    definition: Definition,
    reference: Engine,
    parse_special_tokens: bool,
    sample: list[str],
    on_candidate: OnCandidate | None = None,
) -> Verdict:
    """The first candidate that agrees, or why the last one, the tokenizer as it is, does not."""
    if definition.get("version", "1.0") != "1.0":
        return Verdict(None, "only tokenizers 1.0 reads the format of this tokenizer.json")
    added = [token["content"] for token in definition.get("added_tokens", [])]
    quick = probes.awkward_texts() + probes.added_token_texts(added) + probes.BYTE_PIECE_TEXTS
    for change, candidate in candidates(definition, reference):
        if candidate.engine == "fastokens" and find_spec("fastokens") is None:
            return Verdict(None, "fastokens is not installed")
        content = msgspec.json.encode(candidate)
        load = partial(fast_engine, content, parse_special_tokens)
        if on_candidate:
            on_candidate(load)
            on_candidate = None
        try:
            fast = with_fallback(load(), reference)
        except ValueError as error:
            objection = f"cannot load this tokenizer: {error}"
            continue
        objection = _compare(fast, reference, quick) or _sweep(definition, change, fast, reference)
        if not objection and _compare(fast, reference, sample):
            objection = "gives other ids for a document in the sources"
        if not objection:
            reason = f"it agrees with tokenizers on every probe and sample{change}"
            return Verdict(content, reason, candidate.engine)
    return Verdict(None, f"fastokens {objection}")


def _compare(fast: Engine, reference: Engine, texts: list[str]) -> str:
    index = first_difference(fast, reference, texts)
    return "" if index is None else f"gives other ids for {texts[index][:40]!r}"


def _sweep(definition: Definition, change: str, fast: Engine, reference: Engine) -> str:
    """Try a regex that the test suite does not know on all of Unicode."""
    steps = [definition.get("normalizer"), definition.get("pre_tokenizer")]
    if map_patterns(steps, lambda pattern: pattern if pattern in SWEPT_PATTERNS else "") == steps:
        return ""
    if "ByteLevel" in str(steps):
        twin = probes.with_all_pairs(definition)
        reference = reference_engine(Tokenizer.of(twin), False)
        candidate = msgspec.json.encode(dict(candidates(twin, reference))[change])
        fast = with_fallback(fast_engine(candidate, False), reference)
    return _compare(fast, reference, probes.awkward_texts(10_000) + probes.every_character())
