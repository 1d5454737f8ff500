"""The shapes in which datasets hold a chat, as the one that chat templates take."""

import contextlib
import json
from typing import Any

from shardmill.sources.readers import Bad, describe

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bing": "assistant"}
_SHAREGPT_ROLES |= {"bard": "assistant", "observation": "tool"}
_ROLES = {"system", "developer", "user", "assistant", "tool"}
_REASONING = ("reasoning_content", "thinking", "reasoning")


def as_messages(value: Any, name: str) -> list[dict[str, Any]] | Bad:
    """Messages with `role` and `content`; none if the chat says nothing."""
    if isinstance(value, str) and value:  # tables hold a chat as JSON
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return Bad(f"{name} is a string that is not JSON, and not a list of messages")
    if value is None or value == "":
        return []
    if not isinstance(value, list):
        return Bad(f"{name} is {describe(value)}, not a list of messages")
    messages = []
    for number, item in enumerate(value):
        message = _message(item)
        if isinstance(message, str):
            return Bad(f"message {number} of {name} {message}")
        messages.append(message)
    says_something = any(v for m in messages for key, v in m.items() if key != "role")
    return messages if says_something else []


def _message(item: Any) -> dict[str, Any] | str:
    """The message, or what is wrong with it."""
    if isinstance(item, str) and item.startswith("{"):  # the Json type of `datasets`
        with contextlib.suppress(ValueError, RecursionError):
            item = json.loads(item)
    if not isinstance(item, dict):
        return f"is {describe(item)}, not an object"
    # Parquet gives every message the keys that any of them has.
    message = {key: value for key, value in item.items() if value is not None}
    if "role" not in message and "from" in message and "value" in item:
        speaker = str(message.pop("from"))
        role = _SHAREGPT_ROLES.get(speaker.lower(), speaker.lower())
        if role not in _ROLES:  # many templates would leave the message out in silence
            return f"is from `{speaker[:40]}`, which is no known role (a `transform` can map it)"
        message |= {"role": role, "content": message.pop("value", "")}
    elif "role" not in message or not ("content" in item or "tool_calls" in message):
        return f"needs role and content, or from and value; it has {', '.join(map(str, item))}"
    elif "tool_calls" not in message:
        message.setdefault("content", "")
    if not isinstance(message.get("content", ""), str | list):
        return f"holds {describe(message['content'])}, not text"
    for key in _REASONING:  # templates differ in the name that they look for
        if key in message:
            return {"thinking": message[key], **message, "reasoning_content": message[key]}
    return message
