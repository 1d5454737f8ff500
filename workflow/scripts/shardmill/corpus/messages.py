"""The shapes in which datasets hold a chat, as the one that chat templates take."""

import json
from typing import Any

from shardmill.corpus.readers import describe
from shardmill.tokenizer.chat import REASONING, ChatError, Message

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bing": "assistant"}
_SHAREGPT_ROLES |= {"bard": "assistant", "observation": "tool", "function": "tool"}
_ROLES = {"system", "developer", "user", "assistant", "tool", "function_call"}
_TEXT_PARTS = ("text", "input_text", "output_text")


def as_messages(value: Any, name: str, system: Any, padded: bool) -> list[Message]:
    """Messages with `role` and `content`; none if the chat says nothing.

    `padded` says that each object has the keys that any of its kind has, as in parquet.
    """
    if type(value) is list and not system and all(map(_is_plain, value)):
        return value if any(message["content"] for message in value) else []
    messages: list[Message] = []
    for number, item in enumerate(_list(value, name, "messages")):
        try:
            message = _message(_parsed(item), padded)
        except ChatError as error:
            raise ChatError(f"message {number} of {name} {error}") from None
        calls = messages[-1].get("tool_calls", []) if messages else []
        if message["role"] == "tool" and len(calls) == 1:  # some templates say whose answer it is
            message.setdefault("name", calls[0]["function"]["name"])
        messages.append(message)
    if not any(v for m in messages for key, v in m.items() if key != "role"):
        return []
    return _with_system(messages, system) if system else messages


def _is_plain(item: Any) -> bool:
    """The usual message, which needs no change."""
    is_pair = type(item) is dict and len(item) == 2 and type(item.get("content")) is str
    return is_pair and item.get("role") in ("user", "assistant", "system")


def as_tools(value: Any, padded: bool) -> list[dict[str, Any]]:
    try:
        return _functions(value, "`tools`", padded) if value else []
    except ChatError as error:
        raise ChatError(f"{error} (`tools: false` ignores the field)") from None


def _with_system(messages: list[Message], system: Any) -> list[Message]:
    parts = _parsed(system)
    if isinstance(parts, list) and all(isinstance(p, dict) and "type" in p for p in parts):
        system = parts
    try:
        prompt, _ = _text_and_reasoning(system)
    except ChatError as error:
        raise ChatError(f"`system` {error} (`system: false` ignores the field)") from None
    first = messages[0]
    is_there = first["role"] in ("system", "developer") and prompt.strip() in first["content"]
    if is_there or not prompt.strip():
        return messages
    return [{"role": "system", "content": prompt}, *messages]


def _message(item: Any, padded: bool) -> Message:
    if not isinstance(item, dict):
        raise ChatError(f"is {describe(item)}, not an object")
    message = {key: value for key, value in item.items() if value is not None}
    calls = message.pop("tool_calls", None) or message.pop("function_call", None)
    if "role" not in message and "from" in message and "value" in item:
        speaker = str(message.pop("from"))
        role = _SHAREGPT_ROLES.get(speaker.lower(), speaker.lower())
        if role not in _ROLES:
            raise ChatError(
                f"is from `{speaker[:40]}`, which is no known role (a `transform` can map it)"
            )
        message |= {"role": role, "content": message.pop("value", "")}
    elif not isinstance(message.get("role"), str) or not ("content" in item or calls):
        keys = ", ".join(map(str, item))
        raise ChatError(f"needs role and content, or from and value; it has {keys}")
    if message["role"] == "function_call":
        message["role"], calls = "assistant", message.pop("content", calls)
    if calls and (calls := _functions(calls, "has a tool call that", padded)):
        message["tool_calls"] = list(map(_call, calls))
    message["content"], reasoning = _text_and_reasoning(message.get("content", ""))
    if reasoning := reasoning or next(filter(None, map(message.get, REASONING)), ""):
        message |= dict.fromkeys(REASONING, reasoning)
    return message


def _text_and_reasoning(content: Any) -> tuple[str, str]:
    if isinstance(content, str):
        return content, ""
    if not isinstance(content, list):
        raise ChatError(f"holds {describe(content)}, not text")
    texts: list[str] = []
    thoughts: list[str] = []
    for part in content:
        if not isinstance(part, dict):
            part = {"text": part}
        kind = part.get("type") or "text"
        if kind not in (*_TEXT_PARTS, *REASONING):
            raise ChatError(f"has a part of type `{str(kind)[:40]}`, and only text can be read")
        keys = ("text", "value", "content", kind)
        text = next((part[key] for key in keys if part.get(key) is not None), None)
        if not isinstance(text, str):
            raise ChatError(f"has a part with no text in `text` or `value`: {str(part)[:80]}")
        (texts if kind in _TEXT_PARTS else thoughts).append(text)
    return "".join(texts), "".join(thoughts)


def _functions(value: Any, name: str, padded: bool) -> list[dict[str, Any]]:
    """Tools, or calls to them, each as {"type": "function", "function": {"name": ...}}."""
    value = _parsed(_without_nulls(value) if padded else value)
    functions = []
    for item in map(_parsed, [value] if isinstance(value, dict) else _list(value, name, "objects")):
        if isinstance(item, dict) and "function" not in item:
            outer = {key: item[key] for key in ("id", "type") if key in item}
            item = outer | {"function": {k: v for k, v in item.items() if k not in outer}}
        function = item["function"] if isinstance(item, dict) else None
        if not (isinstance(function, dict) and function.get("name")):
            raise ChatError(f"{name} holds no function with a `name`: {str(function or item)[:80]}")
        functions.append(item if "type" in item else {"type": "function", **item})
    return functions


def _call(call: dict[str, Any]) -> dict[str, Any]:
    """Its `arguments` stay an object or JSON text, until the template is known."""
    function = dict(call["function"])
    arguments = function.get("arguments") or function.pop("parameters", None) or {}
    if not isinstance(_parsed(arguments), dict):
        raise ChatError(f"has `arguments` that are not a JSON object: {str(arguments)[:80]}")
    return call | {"function": function | {"arguments": arguments}}


def _list(value: Any, name: str, items: str) -> list[Any]:
    value = _parsed(value)
    if value is None or value == "":
        return []
    if not isinstance(value, list):
        kind = "a string that is not JSON" if isinstance(value, str) else describe(value)
        raise ChatError(f"{name} is {kind}, not a list of {items}")
    return value


def _parsed(value: Any) -> Any:
    """Tables, and the Json type of `datasets`, hold lists and objects as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
