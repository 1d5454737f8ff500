"""Rendered chats to framed ids."""

import secrets
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.formats.documents import Documents
from shardmill.tokenizer.chat import Chat
from shardmill.tokenizer.chat_template import guarded_tokens, pattern_of
from shardmill.tokenizer.definition import with_new_tokens
from shardmill.tokenizer.engines import (
    Engine,
    fast_engine,
    first_difference,
    reference_engine,
    with_fallback,
)
from shardmill.tokenizer.frozen import FAST, Frozen
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.probes import added_token_texts


class ChatEncoder:
    def __init__(
        self,
        folder: str,
        frozen: Frozen,
        tokenizer: Tokenizer,
        count_fallback: Callable[[int], None],
    ) -> None:
        self._folder, self._frozen, self._count_fallback = folder, frozen, count_fallback
        self._guarded = guarded_tokens(folder, frozen)
        self._special = pattern_of(self._guarded)
        self._ids = {token["content"]: token["id"] for token in self._guarded}
        contents = {token_id: content for content, token_id in self._ids.items()}
        self._eos_text = "".join(
            contents.get(i) or tokenizer.id_to_token(i) or "" for i in frozen.eos_ids
        )
        # Such a token is looked for in the normalized text, so it can be missed, or made of others.
        normalized = tokenizer.normalizer and any(token["normalized"] for token in self._guarded)
        self._must_verify = normalized and not frozen.parse_special_tokens
        self.reference = reference_engine(tokenizer, True)
        self.engine = self._fast_if_exact() if frozen.engine != "tokenizers" else self.reference

    def encode(self, chats: list[Chat]) -> Documents:
        """With BOS and EOS where the template has not put them."""
        ids, lengths = self.bare(chats)
        stops, bos, eos = np.cumsum(lengths), self._frozen.bos_ids, self._frozen.eos_ids
        places, added = list[int](), list[int]()
        for chat, length, stop in zip(chats, lengths.tolist(), stops.tolist(), strict=True):
            chat.own_length, start = length, stop - length
            if bos and ids[start:stop][: len(bos)].tolist() != bos:
                chat.bos = len(bos)
                places += [start] * len(bos)
                added += bos
            if eos and not self._ends_in_eos(chat, ids[start:stop]):
                chat.eos = len(eos)
                places += [stop] * len(eos)
                added += eos
        frames = [chat.bos + chat.eos for chat in chats] if added else 0
        ids = np.insert(ids, places, added) if added else ids
        return Documents(ids.astype(self._frozen.dtype), lengths + frames)

    def bare(self, chats: list[Chat]) -> Documents:
        usual = self.engine([str(chat) for chat in chats if not chat.parts])
        if len(usual.lengths) == len(chats) and not self._must_verify:
            return usual
        rest = iter(usual.each())
        each = [
            self._guardedly(chat.parts) if chat.parts else self._verified(chat, next(rest))
            for chat in chats
        ]
        return Documents.of(each)

    def _verified(self, chat: Chat, ids: NDArray[Any]) -> NDArray[Any]:
        if not self._must_verify:
            return ids
        parts = self._special.split(chat)
        found = ids[np.isin(ids, list(self._ids.values()))].tolist()
        return ids if found == [self._ids[t] for t in parts[1::2]] else self._guardedly(parts)

    def _fast_if_exact(self) -> Engine:
        """The freeze compared the engines with special tokens as text, so compare them as ids."""

        def fall_back(texts: list[str]) -> Documents:
            self._count_fallback(len(texts))
            return self.reference(texts)

        fast = fast_engine(Path(self._folder, FAST).read_bytes(), True)
        probes = added_token_texts([token["content"] for token in self._guarded]) or ["a"]
        exact = (
            first_difference(with_fallback(fast, self.reference), self.reference, probes) is None
        )
        return with_fallback(fast, fall_back) if exact else self.reference

    def _ends_in_eos(self, chat: Chat, ids: NDArray[Any]) -> bool:
        """White space may follow it."""
        trimmed = chat.rstrip()
        spaces = len(chat[len(trimmed) :].encode())
        last_ids = ids[-(1 + 2 * spaces) :]  # a tokenizer may put a mark before the spaces
        return trimmed.endswith(self._eos_text) and self._frozen.eos_ids[-1] in last_ids.tolist()

    def _guardedly(self, parts: list[str]) -> NDArray[Any]:
        """Encode with special tokens as text, and the template's own under unguessable names.

        Encoding each part alone would be wrong for tokenizers that treat a text's start apart.
        """
        tokenizer, aliases, ids = self._aliased
        text = "".join(aliases[part] if index % 2 else part for index, part in enumerate(parts))
        return np.array([ids.get(i, i) for i in tokenizer.ids(text, False)], np.uint32)

    @cached_property
    def _aliased(self) -> tuple[Tokenizer, dict[str, str], dict[int | None, int]]:
        """A tokenizer that knows the aliases, each token's alias, and each alias's real id."""
        aliases = {t["content"]: f"\U0010fffd{secrets.token_hex(16)}" for t in self._guarded}
        definition = msgspec.json.decode(Path(self._folder, self._frozen.definition).read_bytes())
        tokens = [
            {"content": aliases[t["content"]], "lstrip": t["lstrip"], "rstrip": t["rstrip"]}
            for t in self._guarded
        ]
        tokenizer = Tokenizer.of(with_new_tokens(definition, tokens))
        ids = {tokenizer.token_to_id(aliases[token]): i for token, i in self._ids.items()}
        return tokenizer, aliases, ids
