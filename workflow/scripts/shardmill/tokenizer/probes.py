"""Texts that bring out the ways in which a fast engine is known to differ from `tokenizers`."""

import random
import unicodedata
from collections.abc import Sequence

from shardmill.tokenizer.definition import BYTE_OF, Definition

_KNOWN_DIFFERENCES = [
    # Possessive counts such as \p{N}{1,3}+.
    *("4567", "1234567890123", "x 00000000 y", "١٢٣٤٥ ½⅓²³ ⅫⅫⅫⅫ"),
    # ^ and $, which mean a line in one regex library and the whole text in the other.
    *("\n\n n", "\r\n\n", " ▁", "a \nb \n", " a\n b\n\n  c  \n", "a\n", "\na", "x  \r\n  y\t\n"),
    # POSIX classes, and what counts as white space.
    *(
        "a$b+c<d=e>f^g`h|i~j",
        "«a» ¿b? —c… €5 ©",
        " \u180e1",
        "a\u180e\u180e b",
        "a\x1c\x1d\x1e\x1f b",
    ),
    *("a\x85\x85b \x85", "a\u00a0\u00a0b\u2003\u2028\u2029\u3000c\u200b\ufeffd", "\0\x01\x7f\v\f"),
    # Case folding in contractions, and letters that fold to other letters.
    *(
        "I'M he'S we'LL they'Re it'ſ a'ſa o'K İ'd",
        "don’t ''s 's's",
        "camelCaseHTTPServer ǅx ßẞ Σσς",
    ),
    # Normal forms, combining marks, and letters from recent versions of Unicode.
    *("e\u0301 é ﬁ Å \u1100\u1161\u11a8 a\u0323\u0307\u0301", "\u088f\u0c5c a\u088fb \U00011f04x"),
    *("漢字かなカナ。한글 ไทย हिन्दी العربية", "👩‍👩‍👧‍👦🇩🇪\ufe0f \ufffd\U0010ffff"),
    *(" ", "  ", " " * 300, "\n" * 40, "a" * 300, "=" * 130 + "\n", "/a/b//c\n/"),
]
# The names of a model's byte pieces are text too, wherever fastokens may cut a word.
BYTE_PIECE_TEXTS = [f"{edge}<0x{byte:02X}>{edge}" for byte in (10, 65, 255) for edge in "\n a1中>"]
_EDGES = [(" ", ""), ("", " a"), ("a ", " "), ("▁", "▁")]
_PIECES = [
    *"aZéſΣ中1٣½ \t\n\r'.,/_-$▁\u00a0\u0301\u180e\u200d😀",
    "  ",
    "\r\n",
    "'s",
    "the",
    "123",
    " a",
]


def awkward_texts(count: int = 400) -> list[str]:
    draw = random.Random(0)
    mixed = ("".join(draw.choices(_PIECES, k=draw.randint(2, 12))) for _ in range(count))
    return [*_KNOWN_DIFFERENCES, *mixed]


def added_token_texts(tokens: Sequence[str]) -> list[str]:
    """Every added token alone and in context, and each pair that can overlap."""
    texts = [f"{token}a{token} {token}  b\n{token}{token}\n{token.upper()}" for token in tokens]
    texts += [f"{before}{token}{after}" for token in tokens for before, after in _EDGES]
    by_prefix: dict[str, list[str]] = {}
    for token in tokens:
        for size in range(1, len(token) + 1):
            by_prefix.setdefault(token[:size], []).append(token)
    for token in tokens:
        for start in range(1, len(token)):
            others = by_prefix.get(token[start:], [])
            texts += [token[:start] + other for other in {*others[:2], *others[-2:]}]
    return [*tokens, *sorted(set(texts))]


def every_character() -> list[str]:
    """Each code point that can have a meaning, beside a letter, a digit, a space and a sign."""
    unused = ("Cs", "Co")
    points = [*range(0x20000), *range(0x20000, 0x34000, 61), *range(0xE0000, 0xE0200)]
    characters = [c for c in map(chr, points) if unicodedata.category(c) not in unused]
    contexts = [f"a{c}{c}1{c} {c}'s.{c}\n" for c in characters]
    return ["".join(contexts[start : start + 64]) for start in range(0, len(contexts), 64)]


def with_all_pairs(definition: Definition) -> Definition:
    """A byte-level tokenizer's twin in which any two bytes merge, and so any wrong cut shows.

    The real vocabulary may hide a wrong cut in a probe, and show it in other text.
    """
    alphabet = sorted(BYTE_OF)
    merges = [[a, b] for a in alphabet for b in alphabet if _may_follow(BYTE_OF[a], BYTE_OF[b])]
    random.Random(0).shuffle(merges)
    vocab = {piece: number for number, piece in enumerate([*alphabet, *map("".join, merges)])}
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    return definition | {"model": model, "added_tokens": [], "post_processor": None}


def _may_follow(first: int, second: int) -> bool:
    """In UTF-8. `tokenizers` 1.0 cannot load a vocabulary with the other pairs too."""
    if 0x80 <= second < 0xC0:
        return 0x80 <= first <= 0xF4
    return first < 0xC0 and (second < 0x80 or 0xC2 <= second <= 0xF4)
