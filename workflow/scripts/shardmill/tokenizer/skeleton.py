"""Most chats render as their texts between fixed pieces, and then need no second rendering."""

import re
from bisect import bisect_right
from itertools import accumulate

from shardmill.tokenizer.chat import REASONING, Message
from shardmill.tokenizer.chat_check import Outline
from shardmill.tokenizer.turns import Turns

_SLOT = re.compile(r"(qz\d+[cr]x)")


class Skeleton:
    """The rendering of a stand-in, cut at its texts."""

    @staticmethod
    def stand_in(turns: Outline, learnt: tuple[bool, ...]) -> list[Message]:
        """None for a chat with a call or an empty message."""
        if any(calls or not has_text for _, has_text, _, calls in turns):
            return []
        return [
            {"role": role, "content": f"qz{number}cx", "weight": int(learnt[number])}
            | dict.fromkeys(REASONING if has_reasoning else (), f"qz{number}rx")
            for number, (role, _, has_reasoning, _) in enumerate(turns)
        ]

    def __init__(self, text: str, turns: Turns) -> None:
        self._pieces, self._is_open = _SLOT.split(text), turns.is_open
        fields = {"c": "content", "r": "reasoning"}
        self._slots = [(int(word[2:-2]), fields[word[-2]]) for word in self._pieces[1::2]]
        starts = list(accumulate(map(len, self._pieces), initial=0))[:-1:2]
        fixed = [bisect_right(starts, edge) - 1 for edge in turns.edges]
        self._edges = [
            (2 * n, edge - starts[n]) for n, edge in zip(fixed, turns.edges, strict=True)
        ]

    def turns_in(self, messages: list[Message], text: str) -> Turns | None:
        """None unless the text is this skeleton around these messages."""
        pieces, texts = self._pieces.copy(), [messages[n][field] for n, field in self._slots]
        for _ in range(2):
            pieces[1::2] = texts
            # The generation prompt may write the tag with which an answer starts.
            if "".join(pieces) == text and not any(own.startswith("<think") for own in texts):
                starts = list(accumulate(map(len, pieces), initial=0))
                return Turns([starts[piece] + at for piece, at in self._edges], self._is_open)
            texts = list(map(str.strip, texts))
        return None
