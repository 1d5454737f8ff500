"""Learn from a few small chats what a template writes before and after the assistant's turn."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple

from shardmill.tokenizer.chat import REASONING, Message

# From messages, and whether to add the generation prompt, to text. Empty if the template refuses.
Probe = Callable[[list[Message], bool], str]

_TAG = r"<[^<>\s]+>|\[[^\[\]\s\"{}]+\]"
_WORD = re.compile(r"(?i)qz[a-z]{7}")
_THINKING = re.compile(r"(?i)[<\[][^<>\[\]\s]*think")


class Header(NamedTuple):
    text: str  # that always stands before the turn
    prefill: str  # what the generation prompt has after that, such as <think>


class Markers(NamedTuple):
    headers: dict[str, list[Header]]  # by the role of the message before; the first found counts
    ends: list[str]  # the tokens that end a turn


def _said(role: str, word: str, **more: object) -> Message:
    return {"role": role, "content": word, **more}


def _calling(word: str) -> Message:
    function = {"name": f"qzname{word[:3]}", "arguments": {"key": f"qzargs{word[:3]}"}}
    call = {"type": "function", "id": f"qzcall{word[:3]}", "function": function}
    return _said("assistant", "", tool_calls=[call])


_USER, _ANSWER = _said("user", "qzuserone"), _said("assistant", "qzanswers")
_LATER = [_said("user", "qzusertwo"), _said("assistant", "qzlastone")]
_RESULT = _said("tool", "qzresults", name="qznameone", tool_call_id="qzcallone")
_BEFORE = {
    "user": [_USER],
    "tool": [_USER, _calling("one"), _RESULT],
    "assistant": [_USER, _said("assistant", "qzearlier")],
    "system": [_said("system", "qzsystems")],
}


def learn_markers(probe: Probe, special: re.Pattern[str]) -> Markers:
    """`special` matches the tokenizer's special tokens."""
    tag = re.compile(f"(?:{special.pattern[1:-1]})|{_TAG}")
    unit = re.compile(rf"(?s){tag.pattern}|\w+|.")

    def shared(texts: Iterable[str]) -> str:
        """The longest start that they have in common, with no tag or word cut."""
        columns = zip(*map(unit.findall, texts), strict=False)
        return "".join(own[0] for own in takewhile(lambda own: len(set(own)) == 1, columns))

    headers = {role: _headers(probe, before, shared) for role, before in _BEFORE.items()}
    for role in ("tool", "assistant", "system"):
        headers[role] += headers["user"][1:]

    def closer(messages: list[Message]) -> str:
        tail = _gaps(probe(messages, False))[-1]
        if any(own.text.strip() and tail.endswith(own.text) for own in headers["user"]):
            return "".join(tag.findall(tail)[:1])  # it adds a generation prompt unasked
        return tail

    last, after_call = closer([_USER, _ANSWER]), closer([_USER, _calling("one")])
    between = _gap_after(probe([_USER, _ANSWER, *_LATER], False), "qzanswers")
    ends = tag.findall(shared([last, between]))[-1:] or tag.findall(between)[:1]
    ends += tag.findall(last)[-1:]
    if tag.search(last):
        ends += tag.findall(after_call)[-1:]
    else:  # as in GLM, the model stops at the next turn's header
        before_result = _gaps(probe(_BEFORE["tool"], False).partition("qzresults")[0])[-1]
        ends += tag.findall(before_result.removeprefix(after_call))[:1]
    return Markers(headers, list(dict.fromkeys(ends)))


def _headers(
    probe: Probe, before: list[Message], shared: Callable[[Iterable[str]], str]
) -> list[Header]:
    """With the end of the turn before it, and then without."""
    bare, prompted = probe(before, False), probe(before, True)
    if not (words := _WORD.findall(prompted)):
        return []
    thinking = _said("assistant", "qzanswers", **dict.fromkeys(REASONING, "qzthought"))
    endings = ([_ANSWER, *_LATER], [_ANSWER], [thinking], [_calling("two")])
    texts = filter(None, (probe(before + ending, False) for ending in endings))
    gaps = [_gap_after(text, words[-1], words.count(words[-1])) for text in texts]
    lead = _gaps(prompted)[-1]
    if prompted == bare:
        header = shared(gaps).rstrip(" ")
        header = lead if lead.startswith(header) else header
    else:
        header = shared([lead, *gaps])
    if found := _THINKING.search(header):
        header = header[: found.start()]
    closing = _gaps(bare)[-1]
    alone = header.removeprefix(shared([closing, header]))
    return [Header(own, lead[len(header) :]) for own in (header, alone) if own.strip()]


def _gaps(text: str) -> list[str]:
    return _WORD.split(text)


def _gap_after(text: str, word: str, occurrence: int = 1) -> str:
    *earlier, rest = text.split(word, occurrence)
    return _gaps(rest)[0] if len(earlier) == occurrence else ""
