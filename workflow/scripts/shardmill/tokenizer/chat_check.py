"""Give a template a chat in the form that it expects, and check that it shows all of it.

A search of the rendering cannot tell that a message was left out: "42", or a tool's name, may stand
elsewhere in it. So a template is first tried on a stand-in: the chat's outline, with unique texts.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from shardmill.tokenizer.chat import REASONING, ChatError, Message

Render = Callable[[list[Message], list[Any]], str]
# For each message: its role, whether it has text and reasoning, and how many calls it makes.
Outline = tuple[tuple[str, bool, bool, int], ...]

_THINK = re.compile(r"<think>.*?</think>|</think>", re.DOTALL)
# A stand-in's parts or arguments as Python prints them, or its arguments quoted twice.
_MANGLED = re.compile(r"""'(text|qzkey)': 'qz|"text": "qz|\\"qzkey""")
_NO_SYSTEM = " (`system: false` ignores a `system` field)"


class Form(NamedTuple):
    parts: bool = False  # `content` is a list of parts, as templates for images want
    json_text: bool = False  # `arguments` is JSON text, and not an object


_FORMS = [Form(), Form(json_text=True), Form(parts=True), Form(parts=True, json_text=True)]


def outline(messages: list[Message]) -> Outline:
    return tuple(
        (
            m["role"],
            bool(m["content"].strip()),
            bool(m.get("reasoning")),
            len(m.get("tool_calls", ())),
        )
        for m in messages
    )


def choose_form(render: Render, turns: Outline, tools: int) -> tuple[Form, str]:
    """The form in which the template shows the most of such a chat, and its fault, if any."""
    messages, definitions, wanted = _stand_in(turns, tools)
    faults: dict[Form, list[str]] = {}
    mangled = ""
    for form in _FORMS:
        try:
            text = render(in_form(messages, form), definitions)
        except Exception:  # if the real chat fails too, its error says more
            continue
        if _MANGLED.search(text):
            mangled = "mangles a message's parts or a tool call's arguments"
        elif missing := [what for word, what in wanted.items() if word not in text]:
            faults[form] = missing
        else:
            return form, ""
    if not faults:
        return Form(), mangled
    best = min(faults, key=lambda form: len(faults[form]))
    return best, f"leaves out {faults[best][0]}"


def in_form(messages: list[Message], form: Form) -> list[Message]:
    def call_in_form(call: dict[str, Any]) -> dict[str, Any]:
        arguments = call["function"]["arguments"]
        if isinstance(arguments, str) != form.json_text:
            arguments = _json(arguments) if form.json_text else json.loads(arguments)
        return call | {"function": call["function"] | {"arguments": arguments}}

    if form.parts:
        messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    return [
        m | {"tool_calls": list(map(call_in_form, m["tool_calls"]))} if "tool_calls" in m else m
        for m in messages
    ]


def require_texts(messages: list[Message], rendered: str) -> None:
    """A template may trim a message, quote it as JSON, and move or drop its reasoning."""
    for message in messages:
        content = message["content"]
        if content.strip() in rendered:
            continue
        pieces = _THINK.split(content, 1) if message["role"] == "assistant" else [content]
        for piece in map(str.strip, pieces):
            forms = (piece, _json(piece)[1:-1], json.dumps(piece)[1:-1])
            if not any(form in rendered for form in forms):
                raise ChatError(
                    f"the chat template changes or leaves out the text of the `{message['role']}` "
                    f"message that begins {content[:40]!r}"
                )


def _stand_in(turns: Outline, tools: int) -> tuple[list[Message], list[Any], dict[str, str]]:
    """Messages, tools, and what each word in them stands for."""
    wanted: dict[str, str] = {}

    def word(what: str) -> str:
        wanted[unique := f"qz{len(wanted):06}x"] = what  # Mistral wants ids of nine characters
        return unique

    schema = {"type": "object", "properties": {"qzp": {"type": "string", "description": "d"}}}
    tool = {"description": "d", "parameters": schema | {"required": ["qzp"]}}
    no_tools = "`tools` (`tools: false` ignores the field)"
    definitions = [
        {"type": "function", "function": {"name": word(no_tools), **tool}} for _ in range(tools)
    ]
    messages, unanswered = [], []
    for number, (role, has_text, has_reasoning, calls) in enumerate(turns):
        what = f"message {number}, whose role is `{role[:40]}`"
        if role == "system":
            what += _NO_SYSTEM
        message: Message = {"role": role, "content": word(what) if has_text else ""}
        if has_reasoning:
            message |= dict.fromkeys(REASONING, "r")
        if calls:
            unanswered = [word(f"a tool call in {what}") for _ in range(calls)]
            arguments = f"the arguments of a tool call in {what}"
            message["tool_calls"] = [
                {
                    "type": "function",
                    "id": name.upper(),
                    "function": {"name": name, "arguments": {"qzkey": word(arguments)}},
                }
                for name in unanswered
            ]
        elif role == "tool" and unanswered:
            message |= {"name": "f", "tool_call_id": unanswered.pop(0).upper()}
        messages.append(message)
    return messages, definitions, wanted


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
