"""Find the assistant's turns in the one whole rendering of a chat.

The chat is rendered once more with a mark at both ends of each message. If the marks change nothing
else, they tell exactly where each message stands, so no text in one can pass for the template's.
"""

import re
import secrets
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from shardmill.tokenizer.chat import REASONING, ChatError, Message
from shardmill.tokenizer.turn_markers import Markers

REMEDY = (
    "Put a copy of it in `tokenizer.chat_template`, with {% generation %} and "
    "{% endgeneration %} around what the assistant writes, its end-of-turn token included"
)
# Digits pass unchanged through a template's trimming, case changes and JSON.
_MARK = f"2{secrets.randbits(96):030d}".replace("9", "8") + "9"
_MARKS = re.compile(_MARK + r"(\d{7})")
# A mark has a message's number, with _NAME added in the name of its call, or one of the others.
_NAME, _OPENS, _CLOSES = 5_000_000, 9_999_998, 9_999_999
OPENING_MARK, CLOSING_MARK = f"{_MARK}{_OPENS}", f"{_MARK}{_CLOSES}"
_EDGES = re.compile(r"\s*"), re.compile(r"(?:\s*<[^<>\s]+>)*\s*")
_LAST_TAGS = re.compile(r"\s*"), re.compile(r"(?:\s*>[^<>\s]+<)*\s*")  # backwards
_BLANK_THINKING = re.compile(r"\n+(?=</)")
_NO_THINKING = re.compile(r"</think\w*>")


class Turns(NamedTuple):
    edges: list[int]  # where each stretch with loss starts and stops
    is_open: bool  # no token ends the last, so an EOS after it is to be learnt


class _Run(NamedTuple):
    """A stretch of the rendering whose marks are all of one message."""

    message: int
    first: int
    last: int


def is_learnt(message: Message) -> bool:
    if (weight := message.get("weight", 1)) not in (0, 1, "0", "1"):
        raise ChatError(f"a message has the `weight` {weight!r:.40}, and a loss mask takes 0 or 1")
    return message["role"] == "assistant" and weight in (1, "1")


def find_turns(
    messages: list[Message],
    text: str,
    render: Callable[[list[Message]], str],
    markers: Markers | None,
    special: re.Pattern[str],
) -> Turns:
    """Without `markers`, the template has {% generation %}, and `render` writes its marks."""
    # A template may look at the tags with which a message starts or ends, so marks may go inward.
    choices = ([_marked(*own, inward) for own in enumerate(messages)] for inward in (0, 1))
    if not markers:  # it may also place its tags by them, unseen in the text
        is_weighted = any(own["role"] == "assistant" and not is_learnt(own) for own in messages)
        choices = (own for own in (reversed([*choices]) if is_weighted else [messages]))
    for marked in choices:
        pieces = _MARKS.split(render(marked))
        if "".join(pieces[::2]) == text:
            break
    else:
        raise ChatError(
            f"the assistant's turns cannot be found in the chat template's text. {REMEDY}"
        )
    marks, at = [], 0
    names = [len(message.get("tool_calls", ())) for message in messages]
    for piece, number in zip(pieces[::2], map(int, pieces[1::2]), strict=False):
        at += len(piece)
        if not _NAME <= number < _OPENS:
            marks.append((number, at))
        elif names[number - _NAME]:  # later, a call's name may head its result
            names[number - _NAME] -= 1
            marks.append((number - _NAME, at))
    if markers:
        return _by_markers(messages, text, marks, markers)
    edges = _by_tags(messages, marks)
    is_open = bool(edges) and not (text[edges[-1] :].strip() or special.search(text, *edges[-2:]))
    return Turns(edges, is_open)


def _marked(number: int, message: Message, inward: int) -> Message:
    mark, marked = f"{_MARK}{number:07d}", dict(message)

    def within(text: str) -> str:
        start = _EDGES[inward].match(text).end()  # type: ignore[union-attr]
        stop = len(text) - _LAST_TAGS[inward].match(text[start:][-200:][::-1]).end()  # type: ignore[union-attr]
        return f"{text[:start]}{mark}{text[start:stop]}{mark}{text[stop:]}"

    calls: list[Any] = message.get("tool_calls", [])
    if thought := message.get("reasoning"):
        marked |= dict.fromkeys(REASONING, within(thought))
    if message["content"].strip() or not (calls or thought or message["role"] == "system"):
        marked["content"] = within(message["content"])
    if calls:
        name = f"{_MARK}{_NAME + number}"
        marked["tool_calls"] = [
            call | {"function": call["function"] | {"name": f"{call['function']['name']}{name}"}}
            for call in calls
        ]
    return marked


def _by_tags(messages: list[Message], marks: list[tuple[int, int]]) -> list[int]:
    spans: list[list[int]] = []  # start, stop, and whether it has loss
    depth = 0
    for number, at in marks:
        if number == _OPENS and not depth and not (spans and spans[-1][1] == at):
            spans.append([at, at, True])
        depth += (number == _OPENS) - (number == _CLOSES)
        if number == _CLOSES:
            spans[-1][1] = at
        elif depth and number < _OPENS and messages[number]["role"] == "assistant":
            spans[-1][2] &= is_learnt(messages[number])
    return [edge for start, stop, kept in spans if kept and start < stop for edge in (start, stop)]


def _by_markers(
    messages: list[Message], text: str, marks: list[tuple[int, int]], markers: Markers
) -> Turns:
    groups = ((number, list(own)) for number, own in groupby(marks, lambda mark: mark[0]))
    runs = [_Run(number, own[0][1], own[-1][1]) for number, own in groups]
    edges, is_open = list[int](), False
    before, roles = _Run(0, 0, 0), [message["role"] for message in messages]
    for run, after in zip(runs, [*runs[1:], None], strict=True):
        if is_learnt(messages[run.message]):
            start = _start(text, before, roles[before.message], run, markers)
            limit = after.first if after else len(text)
            ends = ((text.rfind(end, run.last, limit), len(end)) for end in markers.ends)
            stop = max((at + size for at, size in ends if at >= 0), default=None)
            if stop is None and after and roles[after.message] != "assistant":
                raise ChatError(f"no token is found that ends message {run.message}. {REMEDY}")
            is_open = stop is None and not after
            if stop is None:  # the next message, or the EOS, goes on with this turn
                header = text.rfind(markers.headers["user"][-1].text, run.last, limit)
                stop = header if header >= 0 else limit if after else len(text.rstrip())
            edges += [max([start, *edges[-1:]]), stop]
        before = run
    return Turns(edges, is_open)


def _start(text: str, before: _Run, role: str, run: _Run, markers: Markers) -> int:
    for header, prefill in markers.headers.get(role) or markers.headers["user"][1:]:
        if (start := text.find(header, before.last, run.first)) >= 0:
            start += len(header)
            # What the generation prompt writes for the model is not the model's to learn.
            if prefill and text.startswith(prefill, start):
                found = _BLANK_THINKING.match(text, start := start + len(prefill))
            else:
                found = _NO_THINKING.match(text, start, run.first)
            return found.end() if found else start
    if role == "assistant" or run.message < before.message:  # the same turn goes on
        return run.first
    raise ChatError(f"no header is found before message {run.message}. {REMEDY}")
