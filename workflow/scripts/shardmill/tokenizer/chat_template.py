"""Render chats as transformers' `apply_chat_template` does, without its two seconds of import."""

import re
import secrets
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from shardmill.errors import ShardmillError
from shardmill.printable import with_texts, without_surrogates
from shardmill.tokenizer.chat import REASONING, Chat, ChatError, Message
from shardmill.tokenizer.chat_check import (
    Form,
    Outline,
    choose_form,
    in_form,
    outline,
    require_texts,
)
from shardmill.tokenizer.frozen import CHAT_TEMPLATE, PUBLISHED, Frozen, load_frozen
from shardmill.tokenizer.sandbox import CLOSING, NEEDLES, OPENING, compile_template, is_tagged
from shardmill.tokenizer.settings import CONFIG, TOKEN_MAP, named_tokens, read_template, settings_in
from shardmill.tokenizer.skeleton import Skeleton, stand_in
from shardmill.tokenizer.turn_markers import Markers, learn_markers
from shardmill.tokenizer.turns import (
    CLOSING_MARK,
    OPENING_MARK,
    REMEDY,
    Turns,
    find_turns,
    is_learnt,
)

_PLAIN_KEYS = frozenset(["role", "content", *REASONING])


class _Definition(msgspec.Struct):
    added_tokens: list[dict[str, Any]] = []


def added_tokens(folder: str) -> list[dict[str, Any]]:
    return msgspec.json.decode(Path(folder, PUBLISHED).read_bytes(), type=_Definition).added_tokens


def guarded_tokens(folder: str, frozen: Frozen) -> list[dict[str, Any]]:
    """The added tokens that no document's text may turn into."""
    frame = frozen.bos_ids + frozen.eos_ids
    return [token for token in added_tokens(folder) if token["special"] or token["id"] in frame]


def pattern_of(tokens: list[dict[str, Any]]) -> re.Pattern[str]:
    longest_first = sorted((token["content"] for token in tokens), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


class ChatTemplate:
    """The template of the tokenizer that is frozen in `folder`."""

    def __init__(self, folder: str) -> None:
        frozen = load_frozen(folder)
        paths = (Path(folder, name) for name in (CONFIG, TOKEN_MAP))
        files = {file.name: file.read_bytes() for file in paths if file.exists()}
        self._templates = _templates(
            Path(folder, CHAT_TEMPLATE), frozen, settings_in(files, CONFIG)
        )
        self._variables = _token_variables(folder, frozen, named_tokens(files))
        self._variables |= {"documents": None, "add_generation_prompt": False}
        self._form_for = lru_cache(1024)(partial(choose_form, self._render))

        self._skeleton_for = lru_cache(1024)(self._skeleton)
        self._markers_for = cache(self._markers)
        self._needles = self._templates["default"].globals[NEEDLES]
        self._is_twofold = self._templates["tool_use"] is not self._templates["default"]
        self._special = pattern_of(guarded := guarded_tokens(folder, frozen))
        in_json = (re.escape(msgspec.json.encode(token["content"])[1:-1]) for token in guarded)
        self._special_in_json = re.compile(b"|".join(in_json) or b"(?!)")
        self._guarding = not frozen.parse_special_tokens
        # Digits pass unchanged through a template's trimming, case changes and JSON.
        self._mark = f"1{secrets.randbits(128):040d}".replace("9", "8") + "9"

    def render(self, messages: list[Message], tools: list[Any], with_loss: bool = False) -> Chat:
        """Raises ChatError if it would lose a part of the chat, and whatever the template does."""
        turns = outline(messages)
        form, fault = self._form_for(turns, len(tools))
        learnt = tuple(map(is_learnt, messages)) if with_loss else (False,) * len(turns)
        skeleton = None if fault or tools else self._skeleton_for(turns, learnt, form)
        # The generation prompt may write the tag with which an answer starts.
        if with_loss and any(own["content"].lstrip().startswith("<think") for own in messages):
            skeleton = None
        parts, found = None, None
        if skeleton and self._are_like_stand_ins(messages):
            text, found = skeleton.around(messages)
        else:
            text = self._guarded(messages, tools, form)
            if fault:
                raise ChatError(f"the chat template {fault}")
            if self._mark in text:
                parts = [self._reveal(part) for part in self._special.split(text)]
                text = "".join(parts)
            if not (found := skeleton.turns_in(messages, text) if skeleton else None):
                require_texts(messages, text)
                found = self._turns(messages, tools, form, text) if any(learnt) else None
        text, repaired = (text, False) if text.isascii() else without_surrogates(text)
        chat = Chat(text)
        chat.messages, chat.repaired = messages, repaired
        if parts:
            chat.parts = [without_surrogates(part)[0] for part in parts]
        if found:
            chat.edges, chat.is_open = found
        return chat

    def _guarded(self, messages: list[Message], tools: list[Any], form: Form, **more: str) -> str:
        given = [in_form(messages, form), tools]
        if self._guarding and self._may_hold_special(given):
            given = with_texts(given, self._hide)
        return self._render(given[0], given[1], **more)

    def _may_hold_special(self, value: Any) -> bool:
        """Ten times quicker than a look at each text."""
        try:
            return bool(self._special_in_json.search(msgspec.json.encode(value)))
        except (TypeError, ValueError, OverflowError):
            return True

    def _render(self, messages: list[Message], tools: list[Any], **more: Any) -> str:
        template = self._templates["tool_use" if tools else "default"]
        return template.render(self._variables, messages=messages, tools=tools or None, **more)

    def _turns(self, messages: list[Message], tools: list[Any], form: Form, text: str) -> Turns:
        def render(marked: list[Message]) -> str:
            marks = {OPENING: OPENING_MARK, CLOSING: CLOSING_MARK}
            return self._reveal(self._guarded(marked, tools, form, **marks))

        tagged = is_tagged(self._templates["tool_use" if tools else "default"])
        markers = (
            None if tagged else self._markers_for(form.parts, bool(tools) and self._is_twofold)
        )
        return find_turns(messages, text, render, markers, self._special)

    def _markers(self, parts: bool, with_tools: bool) -> Markers:
        def probe(messages: list[Message], add_generation_prompt: bool) -> str:
            template = self._templates["tool_use" if with_tools else "default"]
            for json_text in (False, True):
                with suppress(jinja2.TemplateError, TypeError, LookupError):
                    return template.render(
                        self._variables,
                        messages=in_form(messages, Form(parts, json_text)),
                        tools=[] if with_tools else None,
                        add_generation_prompt=add_generation_prompt,
                    )
            return ""

        markers = learn_markers(probe, self._special)
        if not (markers.headers["user"] and markers.ends):
            lacking = "token after" if markers.headers["user"] else "header before"
            raise ShardmillError(
                f"no loss mask can be made, since the chat template has no {lacking} the "
                f"assistant's turn. {REMEDY}"
            )
        return markers

    def _skeleton(self, turns: Outline, learnt: tuple[bool, ...], form: Form) -> Skeleton | None:
        if not (messages := stand_in(turns, learnt)):
            return None
        try:
            text = self._guarded(messages, [], form)
            found = self._turns(messages, [], form, text) if any(learnt) else Turns([], False)
        except (ChatError, jinja2.TemplateError):  # the real chat will say why
            return None
        return skeleton if (skeleton := Skeleton(text, found, len(messages))).is_whole else None

    def _are_like_stand_ins(self, messages: list[Message]) -> bool:
        """Whether the template cannot tell these texts from any others."""
        if not self._needles or not all(map(_PLAIN_KEYS.issuperset, messages)):
            return False
        texts = [own[key] for own in messages for key in ("content", "reasoning") if key in own]
        return (
            set(map(type, texts)) == {str}
            and all(map(self._needles.are_absent, texts))
            and len(set(texts)) == len(texts)
            and not any(map(self._special.search, texts))
        )

    def _hide(self, text: str) -> str:
        """With each special token spelled in digits, so that it is told from the template's."""
        return self._special.sub(self._in_digits, text)

    def _in_digits(self, token: re.Match[str]) -> str:
        return "".join(f"{self._mark}{ord(character):07d}" for character in token[0])

    def _reveal(self, text: str) -> str:
        return re.sub(self._mark + "([0-9]{7})", lambda code: chr(int(code[1])), text)


def load_template(path: str) -> jinja2.Template:
    return compile_template(read_template(path), path)


def _templates(file: Path, frozen: Frozen, config: dict[str, Any]) -> dict[str, jinja2.Template]:
    """The `default` template, and the one for `tool_use`. Most tokenizers have one for both."""
    names = ("default", "tool_use")
    if file.exists():
        return dict.fromkeys(names, load_template(str(file)))
    own = config.get("chat_template", "")
    named = {t["name"]: t["template"] for t in own} if isinstance(own, list) else {"default": own}
    if not named.get("default"):
        raise ShardmillError(
            f"the tokenizer {frozen.name} has no chat template. "
            "Name a Jinja file in `tokenizer.chat_template`."
        )
    title = f"the chat template of {frozen.name}"
    compiled = {name: compile_template(named[name], title) for name in names if name in named}
    return {"tool_use": compiled["default"]} | compiled


def _token_variables(folder: str, frozen: Frozen, named: dict[str, str | None]) -> dict[str, Any]:
    """`eos_token` and the like. A bare tokenizer.json names none, so it gets our BOS and EOS."""
    contents = {token["id"]: token["content"] for token in added_tokens(folder)}
    frame = {"bos_token": frozen.bos_ids, "eos_token": frozen.eos_ids}
    variables = {
        name: "".join(contents.get(token_id, "") for token_id in ids)
        for name, ids in frame.items()
        if name not in named
    }
    return variables | {name: token for name, token in named.items() if token}
