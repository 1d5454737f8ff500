"""A rendered chat: text to everything but the encoder."""

from typing import Any, Self

from shardmill.printable import without_surrogates

Message = dict[str, Any]
REASONING = ("reasoning_content", "thinking", "reasoning")  # templates differ in the name


class ChatError(Exception):
    """Why a chat is a bad row."""


class Chat(str):
    """The special tokens that its template wrote become ids. Those in its messages stay text."""

    # Only if a message holds a special token: text and the template's own tokens, in turn.
    parts: list[str] | None = None
    messages: list[Message]
    repaired = False  # U+FFFD took the place of a lone surrogate
    own_length = 0  # its ids without our BOS and EOS; the encoder sets it

    @classmethod
    def untemplated(cls, messages: list[Message]) -> Self:
        """For a build with no tokenizer."""
        turns = (f"{own['role']}: {own['content']}{own.get('tool_calls', '')}" for own in messages)
        text, repaired = without_surrogates("\n\n".join(turns))
        chat = cls(text)
        chat.messages, chat.repaired = messages, repaired
        return chat
