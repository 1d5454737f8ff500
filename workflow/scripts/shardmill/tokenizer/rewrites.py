"""Definitions for a fast engine that mean the same as the tokenizer's own, but run faster or right.

None is trusted: each is a candidate, and has to agree with `tokenizers` before it is used.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from shardmill.tokenizer.definition import PLAIN_TOKEN, Definition, highest_model_id
from shardmill.tokenizer.engines import Engine, FastDefinition
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.unsplit import as_unsplit

# fastokens has its own scanners for these (Llama 3, Qwen, GPT-4o), which a rewrite would lose.
NATIVE_PATTERNS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
)
_SPACES = r"\t-\r \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
_ESCAPE = r"\\[pPx]\{[^}]*\}|\\."
_ATOM = re.compile(rf"({_ESCAPE}|\[(?:{_ESCAPE}|[^]\\])+\]|.)(\{{\d+,\d*\}}\+)?", re.DOTALL)
_IN_PCRE = {
    r"\s": f"[{_SPACES}]",  # PCRE2 counts U+180E too
    r"\S": f"[^{_SPACES}]",
    "$": r"(?=\n|\z)",  # Oniguruma's anchors are at every line
    "^": r"(?:\A|(?<=\n)(?!\z))",
}


def candidates(definition: Definition, reference: Engine) -> Iterator[tuple[str, FastDefinition]]:
    """Each candidate with a word on how it differs, the most promising first."""
    if unsplit := as_unsplit(definition):
        yield ", with text cut where no merge joins it", FastDefinition(unsplit)
    # Shardmill adds BOS and EOS itself, and fastokens refuses some post-processors.
    plain = definition | {"post_processor": None, "decoder": None}
    translated = plain | {"pre_tokenizer": map_patterns(plain.get("pre_tokenizer"), to_pcre)}
    if fast := _digits_as_added_tokens(translated, reference):
        yield ", with digits split off as added tokens", fast
    if translated["pre_tokenizer"] != plain.get("pre_tokenizer"):
        yield ", with its regex in PCRE2's dialect", _fast(translated)
    yield "", _fast(plain)


def map_patterns(part: Any, change: Callable[[str], str]) -> Any:
    """A copy of a part of a definition, with `change` applied to every regex in it."""
    if isinstance(part, list):
        return [map_patterns(inner, change) for inner in part]
    if isinstance(part, dict):
        return {k: change(v) if k == "Regex" else map_patterns(v, change) for k, v in part.items()}
    return part


def to_pcre(pattern: str) -> str:
    """From Oniguruma, which `tokenizers` uses, to PCRE2, which fastokens uses."""

    def translate(match: re.Match[str]) -> str:
        atom, count = _IN_PCRE.get(match[1], match[1]), match[2] or ""
        if match[1].startswith("["):
            atom = re.sub(_ESCAPE, lambda m: _SPACES if m[0] == r"\s" else m[0], atom)
        # `x{1,3}+` repeats `x{1,3}` in Oniguruma; in PCRE2 it is possessive.
        return f"(?:{atom}{count[:-1]})+" if count and atom != ")" else atom + count

    return pattern if pattern in NATIVE_PATTERNS else _ATOM.sub(translate, pattern)


def _digits_as_added_tokens(definition: Definition, reference: Engine) -> FastDefinition | None:
    """A leading Digits step (SmolLM2, StarCoder) costs fastokens nine tenths of its speed.

    An added token cuts the text in the same places, and leaves the quick path open.
    """
    first, *rest = (definition["pre_tokenizer"] or {}).get("pretokenizers") or [None]
    if first != {"type": "Digits", "individual_digits": True} or definition.get("normalizer"):
        return None
    digits = _digits(first)
    added = definition.get("added_tokens", [])
    first_id = 1 + max([highest_model_id(definition), *(token["id"] for token in added)])
    stand_ins: list[list[int]] = []
    tokens = []
    for digit, ids in zip(digits, reference(digits).each(), strict=True):
        if digit.isascii() and len(ids) == 1:
            tokens.append({"id": int(ids[0]), "content": digit, **PLAIN_TOKEN})
        else:
            tokens.append({"id": first_id + len(stand_ins), "content": digit, **PLAIN_TOKEN})
            stand_ins.append(ids.tolist())
    steps = rest[0] if len(rest) == 1 else {"type": "Sequence", "pretokenizers": rest}
    rewritten = definition | {"pre_tokenizer": steps, "added_tokens": added + tokens}
    return _fast(rewritten, first_stand_in=first_id, stand_ins=stand_ins)


def _digits(step: Definition) -> list[str]:
    """The characters that the step sets apart, by the Unicode tables in `tokenizers`."""
    points = [*range(0xD800), *range(0xE000, 0x20000)]
    maybe = [c for c in map(chr, points) if c.isnumeric() or unicodedata.category(c) == "Cn"]
    vocab = {piece: number for number, piece in enumerate([*maybe, "other"])}
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "other"}
    splitter = Tokenizer.of({"version": "1.0", "pre_tokenizer": step, "model": model})
    return [maybe[i] for i in splitter.ids("a".join(maybe), False) if i < len(maybe)]


def _fast(definition: Definition, **fields: Any) -> FastDefinition:
    # The long s folds to "s", so a case-blind regex takes it for the contraction. The scanners
    # in fastokens do not.
    ignores_case = "(?i" in str(definition.get("pre_tokenizer"))
    tokenizer = msgspec.Raw(msgspec.json.encode(definition))
    return FastDefinition(tokenizer=tokenizer, wrong_on="'ſ" if ignores_case else "", **fields)
