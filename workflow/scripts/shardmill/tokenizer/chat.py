"""Rendered chats and completions: text to everything but the encoder."""

from itertools import accumulate
from typing import Any, Self

from shardmill.printable import without_surrogates

Message = dict[str, Any]
REASONING = ("reasoning_content", "thinking", "reasoning")  # templates differ in the name


class ChatError(Exception):
    """Why a chat is a bad row."""


class Marked(str):
    """A text of which only some stretches have loss. It is never cut or edited."""

    edges: list[int] = []  # where each starts and stops, if a dataset asks for labels
    is_open = False  # the last runs on into our EOS
    bos = eos = 0  # the ids that the encoder has put around it
    repaired = False  # U+FFFD took the place of a lone surrogate

    @classmethod
    def completing(cls, prompt: str, completion: str) -> Self:
        text, repaired = without_surrogates(prompt + completion)
        marked = cls(text)
        marked.edges = [len(prompt), len(text)] if completion.strip() else []
        marked.is_open, marked.repaired = True, repaired
        return marked


class Chat(Marked):
    """The special tokens that its template wrote become ids. Those in its messages stay text."""

    # Only if a message holds a special token: text and the template's own tokens, in turn.
    parts: list[str] | None = None
    messages: list[Message]
    own_length = 0  # its ids without our BOS and EOS; the encoder sets it

    @classmethod
    def untemplated(cls, messages: list[Message]) -> Self:
        """For a build with no tokenizer."""
        turns = (f"{own['role']}: {own['content']}{own.get('tool_calls', '')}" for own in messages)
        text, repaired = without_surrogates("\n\n".join(turns))
        chat = cls(text)
        chat.messages, chat.repaired = messages, repaired
        return chat

    def start(self, characters: int) -> "Chat":
        start = Chat(self[:characters])
        if self.parts:
            ends = accumulate(map(len, self.parts), initial=0)
            cut = [
                part[: max(characters - at, 0)] for part, at in zip(self.parts, ends, strict=False)
            ]
            # A token of the template's that is cut short is text, and those after it are gone.
            whole = next((n for n, part in enumerate(self.parts) if cut[n] != part), len(cut) - 1)
            start.parts = [*cut[: whole - whole % 2], "".join(cut[whole - whole % 2 :])]
        return start
