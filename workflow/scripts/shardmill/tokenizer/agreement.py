"""Decide whether the fast engine may stand in for `tokenizers` on this tokenizer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from shardmill.tokenizer.definition import Definition
from shardmill.tokenizer.engines import Engine, fast_engine, first_difference, with_fallback
from shardmill.tokenizer.probes import added_token_texts, awkward_texts, every_character

# The test suite runs `every_character` on these, so a build need not spend the seconds again.
SWEPT_PATTERNS = {
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
}


class Verdict(NamedTuple):
    fast_definition: bytes | None  # None: use `tokenizers`
    reason: str


def judge_fast_engine(
    definition: Definition, reference: Engine, parse_special_tokens: bool, sample: list[str]
) -> Verdict:
    # Shardmill adds BOS and EOS itself, and fastokens refuses some post-processors.
    fast_definition = msgspec.json.encode(definition | {"post_processor": None, "decoder": None})
    try:
        fast = fast_engine(fast_definition.decode(), parse_special_tokens)
    except ImportError:
        return Verdict(None, "fastokens is not installed")
    except ValueError as error:
        return Verdict(None, f"fastokens cannot load this tokenizer: {error}")

    fast = with_fallback(fast, reference)
    added = [token["content"] for token in definition.get("added_tokens", [])]
    probes = awkward_texts() + added_token_texts(added)
    if not SWEPT_PATTERNS.issuperset(_patterns([definition.get(step) for step in _STEPS])):
        probes += awkward_texts(20_000) + every_character()
    if (index := first_difference(fast, reference, probes)) is not None:
        return Verdict(None, f"fastokens gives other ids for {probes[index][:40]!r}")
    if first_difference(fast, reference, sample) is not None:
        return Verdict(None, "fastokens gives other ids for a document in the sources")
    return Verdict(fast_definition, "it agrees with tokenizers on all probes and sampled documents")


_STEPS = ("normalizer", "pre_tokenizer")


def _patterns(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and "Regex" in part:
        yield part["Regex"]
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _patterns(inner)
