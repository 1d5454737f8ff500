"""Hugging Face's `tokenizers`, which defines the right ids, behind one face for 0.23 and 1.0."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tokenizers

from shardmill.formats.documents import Documents
from shardmill.tokenizer.definition import Definition

VERSION: str = tokenizers.__version__
_COMPILES = not VERSION.startswith("0.")
_NFC = {"type": "NFC"}
_NEWER = r"[\P{Age=9.0}--\p{S}]"  # than Unicode 9, apart from emoji and other symbols


class _Head(msgspec.Struct):
    version: str = "1.0"  # of the format; tokenizers 1.0 writes "2.0"
    normalizer: Definition | None = None


class Tokenizer:
    def __init__(self, content: bytes) -> None:
        """From a tokenizer.json. It raises a plain Exception for a bad one."""
        head = msgspec.json.decode(content, type=_Head)
        if head.version == "2.0" and not _COMPILES:
            raise ValueError(f"tokenizers {VERSION} is too old for it: pip install -U tokenizers")
        self.normalizer = head.normalizer
        loaded: Any = tokenizers.Tokenizer.from_str(content.decode())
        self._old_nfc = _OldNfc(loaded) if _COMPILES and self.normalizer == _NFC else None
        inner: Any = _compile(loaded) if _COMPILES else loaded
        self._inner = inner
        added = inner.added_tokens if _COMPILES else inner.get_added_tokens_decoder()
        self.added_tokens: dict[int, str] = {i: added[i].content for i in sorted(added)}
        self.special_tokens = {t: i for i, t in self.added_tokens.items() if added[i].special}

    @classmethod
    def from_file(cls, path: str | Path) -> "Tokenizer":
        return cls(Path(path).read_bytes())

    @classmethod
    def of(cls, definition: Definition) -> "Tokenizer":
        return cls(msgspec.json.encode(definition))

    def encode(
        self, texts: list[str], parse_special_tokens: bool, framed: bool = False
    ) -> Documents:
        """`framed` adds what the tokenizer itself puts before and after a text."""
        inner, as_text = self._inner, not parse_special_tokens
        if _COMPILES:
            _limit_threads()
            options = {"add_special_tokens": framed, "encode_special_tokens": as_text}
            encodings = inner.encode_batch(texts, **options)
            if self._old_nfc:
                for number in self._old_nfc.needed_for(texts):
                    encodings[number] = self._old_nfc.tokenizer.encode(texts[number], **options)
            each = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
            ids = np.concatenate([np.empty(0, np.uint32), *each], dtype=np.uint32, casting="unsafe")
        else:
            if inner.encode_special_tokens != as_text:  # setting it fails while a thread encodes
                inner.encode_special_tokens = as_text
            encodings = inner.encode_batch_fast(texts, add_special_tokens=framed)
            ids = np.fromiter(chain.from_iterable(e.ids for e in encodings), np.uint32)
        return Documents(ids, np.fromiter(map(len, encodings), np.int64, len(encodings)))

    def ids(self, text: str, parse_special_tokens: bool, framed: bool = False) -> list[int]:
        return list(self.encode([text], parse_special_tokens, framed).ids.tolist())

    def decode(self, ids: Sequence[int]) -> str:
        """With special tokens. An id that the vocabulary lacks is skipped."""
        return str(self._inner.decode(ids, skip_special_tokens=False))

    def decode_batch(self, rows: list[list[int]]) -> list[str]:
        if _COMPILES:
            return list(map(self.decode, rows))
        return list(self._inner.decode_batch(rows, skip_special_tokens=False))

    def token_to_id(self, token: str) -> int | None:
        found: int | None = self._inner.token_to_id(token)
        return found

    def id_to_token(self, token_id: int) -> str | None:
        found: str | None = self._inner.id_to_token(token_id)
        return found


def _compile(loaded: Any) -> Any:
    try:
        return loaded.compile()
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # which cannot be imported
            raise
        problem = f"tokenizers {VERSION} fails on it ({error})"
        raise ValueError(f"{problem}. Try: pip install 'tokenizers<0.24'") from None


def _limit_threads() -> None:
    """1.0 ignores the variables by which a job tells 0.23 its share of the cores."""
    serial = os.environ.get("TOKENIZERS_PARALLELISM") == "false"
    threads = 1 if serial else int(os.environ.get("RAYON_NUM_THREADS") or 0)
    if threads and threads != tokenizers.get_max_threads():
        tokenizers.set_max_threads(threads)


class _OldNfc:
    """The NFC of 0.23 and fastokens, which move and compose no character newer than Unicode 9.

    1.0 does, unless it is fenced in by U+034F. That is eight times slower, so few texts get it.
    """

    def __init__(self, loaded: Any) -> None:
        self._loaded = loaded
        finder: Any = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
        finder.normalizer = _replace(f"[^{_NEWER}]+", "")
        self._finder = finder.compile()

    def needed_for(self, texts: list[str]) -> list[int]:
        return [
            i for i, text in enumerate(texts) if not text.isascii() and self._finder.encode(text)
        ]

    @cached_property
    def tokenizer(self) -> Any:
        fence, steps = "\u034f", tokenizers.normalizers
        put_up = _replace(f"(?={_NEWER})|(?<={_NEWER})", fence)
        take_down = _replace(f"{fence}(?={_NEWER})|(?<={_NEWER}){fence}", "")
        self._loaded.normalizer = steps.Sequence([put_up, steps.NFC(), take_down])
        return _compile(self._loaded)


def _replace(pattern: str, content: str) -> Any:
    return tokenizers.normalizers.Replace(tokenizers.Regex(pattern), content)
