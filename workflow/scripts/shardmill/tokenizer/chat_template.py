"""Render chats as transformers' `apply_chat_template` does, without its two seconds of import."""

import json
import re
import secrets
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from shardmill.errors import ShardmillError
from shardmill.printable import with_texts, without_surrogates
from shardmill.tokenizer.chat import Chat, ChatError, Message
from shardmill.tokenizer.chat_check import choose_form, in_form, outline, require_texts
from shardmill.tokenizer.frozen import CHAT_TEMPLATE, PUBLISHED, Frozen, load_frozen
from shardmill.tokenizer.settings import CONFIG, TOKEN_MAP, named_tokens, read_template, settings_in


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

        self._special = pattern_of(guarded_tokens(folder, frozen))
        self._guarding = not frozen.parse_special_tokens
        # Digits pass unchanged through a template's trimming, case changes and JSON.
        self._mark = f"1{secrets.randbits(128):040d}".replace("9", "8") + "9"

    def render(self, messages: list[Message], tools: list[Any]) -> Chat:
        """Raises ChatError if it would lose a part of the chat, and whatever the template does."""
        form, fault = self._form_for(outline(messages), len(tools))
        given = in_form(messages, form)
        if self._guarding:
            given, tools = with_texts([given, tools], self._hide)
        text = self._render(given, tools)
        if fault:
            raise ChatError(f"the chat template {fault}")
        require_texts(messages, self._reveal(text) if self._mark in text else text)
        text, repaired = without_surrogates(text)
        if self._mark in text:
            parts = [self._reveal(part) for part in self._special.split(text)]
            chat = Chat("".join(parts))
            chat.parts = parts
        else:
            chat = Chat(text)
        chat.messages, chat.repaired = messages, repaired
        return chat

    def _render(self, messages: list[Message], tools: list[Any]) -> str:
        template = self._templates["tool_use" if tools else "default"]
        return template.render(self._variables, messages=messages, tools=tools or None)

    def _hide(self, text: str) -> str:
        """With each special token spelled in digits, so that it is told from the template's."""
        return self._special.sub(self._in_digits, text)

    def _in_digits(self, token: re.Match[str]) -> str:
        return "".join(f"{self._mark}{ord(character):07d}" for character in token[0])

    def _reveal(self, text: str) -> str:
        return re.sub(self._mark + "([0-9]{7})", lambda code: chr(int(code[1])), text)


class _Generation(jinja2.ext.Extension):
    """{% generation %} marks the assistant's text for loss masks, and changes no output."""

    tags = {"generation"}

    def parse(self, parser: Any) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


def load_template(path: str) -> jinja2.Template:
    return _compile(read_template(path), path)


def _compile(source: str, name: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    # Undefined, so that a template that checks for it takes its fixed date.
    environment.globals["strftime_now"] = jinja2.Undefined(
        "it asks for today's date, which would give other bytes each day. Put a copy of the "
        "template, with a fixed date for strftime_now, in `tokenizer.chat_template`",
        exc=ShardmillError,  # type: ignore[arg-type]
    )
    try:
        return environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise ShardmillError(f"{name}, line {error.lineno}: {error.message}") from None


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # Jinja's own escapes HTML


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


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
    compiled = {name: _compile(named[name], title) for name in names if name in named}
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
