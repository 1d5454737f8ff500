"""Render chats as transformers' `apply_chat_template` does, without its two seconds of import."""

import json
import os
import re
import secrets
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from shardmill.errors import ShardmillError
from shardmill.paths import TOKENIZER
from shardmill.sources.readers import without_surrogates
from shardmill.tokenizer.chat import Chat
from shardmill.tokenizer.frozen import PUBLISHED, Frozen, load_frozen

_TOKEN_NAMES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]


class _Definition(msgspec.Struct):
    added_tokens: list[dict[str, Any]] = []


def added_tokens() -> list[dict[str, Any]]:
    return msgspec.json.decode(Path(PUBLISHED).read_bytes(), type=_Definition).added_tokens


def guarded_tokens(frozen: Frozen) -> list[dict[str, Any]]:
    """The added tokens that no document's text may turn into."""
    frame = frozen.bos_ids + frozen.eos_ids
    return [token for token in added_tokens() if token["special"] or token["id"] in frame]


def pattern_of(tokens: list[dict[str, Any]]) -> re.Pattern[str]:
    longest_first = sorted((token["content"] for token in tokens), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


class ChatTemplate:
    """The user's template file or, with an empty path, the frozen tokenizer's own."""

    def __init__(self, path: str) -> None:
        frozen = load_frozen()
        settings = _json_file("special_tokens_map.json") | _json_file("tokenizer_config.json")
        self._template = load_template(path) if path else _own_template(frozen, settings)
        self._variables = _token_variables(frozen, settings)
        self._variables |= {"tools": None, "documents": None, "add_generation_prompt": False}

        self._special = pattern_of(guarded_tokens(frozen))
        self._guarding = not frozen.parse_special_tokens
        # Digits pass unchanged through a template's trimming, case changes and JSON.
        self._mark = f"1{secrets.randbits(128):040d}".replace("9", "8") + "9"

    def render(self, messages: list[dict[str, Any]]) -> Chat:
        """Raises whatever the template does."""
        hidden = self._hide(messages) if self._guarding else messages
        text = self._template.render(self._variables, messages=hidden)
        text, repaired = without_surrogates(text)
        if self._mark in text:
            parts = [self._reveal(part) for part in self._special.split(text)]
            chat = Chat("".join(parts))
            chat.parts = parts
        else:
            chat = Chat(text)
        chat.repaired = repaired
        return chat

    def _hide(self, value: Any) -> Any:
        """With each special token spelled in digits, so that it is told from the template's."""
        if isinstance(value, str):
            return self._special.sub(self._in_digits, value)
        if isinstance(value, dict):
            return {self._hide(key): self._hide(inner) for key, inner in value.items()}
        return list(map(self._hide, value)) if isinstance(value, list | tuple) else value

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
    try:
        return _compile(Path(path).read_text("utf-8-sig"), path)
    except (OSError, UnicodeDecodeError) as error:
        raise ShardmillError(f"cannot read the chat template {path}: {error}.") from None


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


def _own_template(frozen: Frozen, settings: dict[str, Any]) -> jinja2.Template:
    if os.path.exists(path := f"{TOKENIZER}/chat_template.jinja"):
        return load_template(path)
    source = settings.get("chat_template")
    if isinstance(source, list):
        source = {named["name"]: named["template"] for named in source}.get("default")
    if not source:
        raise ShardmillError(
            f"the tokenizer {frozen.name} has no chat template. "
            "Name a Jinja file in `tokenizer.chat_template`."
        )
    return _compile(source, f"the chat template of {frozen.name}")


def _token_variables(frozen: Frozen, settings: dict[str, Any]) -> dict[str, Any]:
    """`eos_token` and the like. A bare tokenizer.json names none, so it gets our BOS and EOS."""
    contents = {token["id"]: token["content"] for token in added_tokens()}
    frame = {"bos_token": frozen.bos_ids, "eos_token": frozen.eos_ids}
    variables = {
        name: "".join(contents.get(token_id, "") for token_id in ids)
        for name, ids in frame.items()
        if name not in settings
    }
    for name in _TOKEN_NAMES:
        if token := settings.get(name):
            variables[name] = token["content"] if isinstance(token, dict) else token
    return variables


def _json_file(name: str) -> dict[str, Any]:
    path = Path(TOKENIZER, name)
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
