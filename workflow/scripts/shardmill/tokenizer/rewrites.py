"""Definitions for fastokens that mean the same as the tokenizer's own, but run faster or right.

None is trusted: each is a candidate, and has to agree with `tokenizers` before it is used.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from tokenizers.pre_tokenizers import Digits

from shardmill.tokenizer.definition import Definition, highest_model_id, merge_pairs
from shardmill.tokenizer.engines import Engine, FastDefinition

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
_LLAMA_NORMALIZER = {
    "type": "Sequence",
    "normalizers": [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ],
}
_MISTRAL_METASPACE = {
    "type": "Metaspace",
    "replacement": "▁",
    "prepend_scheme": "first",
    "split": False,
}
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
    # Shardmill adds BOS and EOS itself, and fastokens refuses some post-processors.
    plain = definition | {"post_processor": None, "decoder": None}
    translated = plain | {"pre_tokenizer": map_patterns(plain.get("pre_tokenizer"), to_pcre)}
    if fast := _digits_as_added_tokens(translated, reference):
        yield ", with digits split off as added tokens", fast
    if fast := _spaces_unmarked(translated):
        yield ", with plain spaces in its vocabulary", fast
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
    every = "aa".join(map(chr, [*range(0xD800), *range(0xE000, 0x20000)]))
    digits = [piece for piece, _ in Digits(True).pre_tokenize_str(every) if len(piece) == 1]
    added = definition.get("added_tokens", [])
    first_id = 1 + max([highest_model_id(definition), *(token["id"] for token in added)])
    stand_ins: list[list[int]] = []
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    tokens = []
    for digit, ids in zip(digits, reference(digits).each(), strict=True):
        if digit.isascii() and len(ids) == 1:
            tokens.append({"id": int(ids[0]), "content": digit, **flags})
        else:
            tokens.append({"id": first_id + len(stand_ins), "content": digit, **flags})
            stand_ins.append(ids.tolist())
    steps = rest[0] if len(rest) == 1 else {"type": "Sequence", "pretokenizers": rest}
    rewritten = definition | {"pre_tokenizer": steps, "added_tokens": added + tokens}
    return _fast(rewritten, first_stand_in=first_id, stand_ins=stand_ins)


def _spaces_unmarked(definition: Definition) -> FastDefinition | None:
    """SentencePiece turns each space into "▁". Turning the vocabulary's "▁" into spaces is free.

    fastokens spends a third of its time on Llama 2's Replace step, and lacks Mistral's Metaspace.
    """
    steps = definition.get("normalizer"), definition["pre_tokenizer"]
    added = {token["content"]: token["special"] for token in definition.get("added_tokens", [])}
    if steps == (_LLAMA_NORMALIZER, None):
        normalizer, unless = {"type": "Prepend", "prepend": " "}, None
    elif steps == (None, _MISTRAL_METASPACE):
        normalizer, unless = None, added
    else:
        return None
    model = definition["model"]
    if "merges" not in model or " " in "".join([*model["vocab"], *added]) or "▁" in "".join(added):
        return None
    model = model | {
        "vocab": {piece.replace("▁", " "): number for piece, number in model["vocab"].items()},
        "merges": [[piece.replace("▁", " ") for piece in pair] for pair in merge_pairs(model)],
    }
    rewritten = definition | {"model": model, "normalizer": normalizer, "pre_tokenizer": None}
    return _fast(rewritten, space_mark="▁", open_with_space_unless=unless)


def _fast(definition: Definition, **fields: Any) -> FastDefinition:
    # The long s folds to "s", so a case-blind regex takes it for the contraction. The scanners
    # in fastokens do not.
    ignores_case = "(?i" in str(definition.get("pre_tokenizer"))
    tokenizer = msgspec.Raw(msgspec.json.encode(definition))
    return FastDefinition(tokenizer, wrong_on="'ſ" * ignores_case, **fields)
