"""Most chats render as their texts between fixed pieces, and so can skip the template."""

import re
from bisect import bisect_right
from itertools import accumulate

from shardmill.tokenizer.chat import REASONING, Message
from shardmill.tokenizer.chat_check import Outline
from shardmill.tokenizer.turns import Turns

# With all that a template might escape, so that one which does has no skeleton.
_ODD = " \"é'\n<&>  \\\tZ"
_SLOT = re.compile(rf"(Qz\d+[cr]{re.escape(_ODD)})")
_FIELDS = {"c": "content", "r": "reasoning"}


def stand_in(turns: Outline, learnt: tuple[bool, ...]) -> list[Message]:
    """None for a chat with a call or an empty message."""
    if any(calls or not has_text for _, has_text, _, calls in turns):
        return []
    return [
        {"role": role, "content": f"Qz{number}c{_ODD}", "weight": int(learnt[number])}
        | dict.fromkeys(REASONING if has_reasoning else (), f"Qz{number}r{_ODD}")
        for number, (role, _, has_reasoning, _) in enumerate(turns)
    ]


class Skeleton:
    """The rendering of a stand-in, cut at its texts."""

    def __init__(self, text: str, turns: Turns, messages: int) -> None:
        self._pieces, self._is_open = _SLOT.split(text), turns.is_open
        names = (word.removesuffix(_ODD)[2:] for word in self._pieces[1::2])
        self._slots = [(int(name[:-1]), _FIELDS[name[-1]]) for name in names]
        self.is_whole = not re.search(r"(?i)z\d+[cr] ", "".join(self._pieces[::2])) and (
            len({number for number, field in self._slots if field == "content"}) == messages
        )
        starts = list(accumulate(map(len, self._pieces), initial=0))[:-1:2]
        fixed = [bisect_right(starts, edge) - 1 for edge in turns.edges]
        self._edges = [(2 * n, at - starts[n]) for n, at in zip(fixed, turns.edges, strict=True)]

    def around(self, messages: list[Message], trimmed: bool = False) -> tuple[str, Turns]:
        pieces, texts = self._pieces.copy(), [messages[n][field] for n, field in self._slots]
        pieces[1::2] = map(str.strip, texts) if trimmed else texts
        starts = list(accumulate(map(len, pieces), initial=0))
        return "".join(pieces), Turns([starts[n] + at for n, at in self._edges], self._is_open)

    def turns_in(self, messages: list[Message], text: str) -> Turns | None:
        """None unless the text is this skeleton around these messages."""
        candidates = (self.around(messages, trimmed) for trimmed in (False, True))
        return next((turns for own, turns in candidates if own == text), None)
