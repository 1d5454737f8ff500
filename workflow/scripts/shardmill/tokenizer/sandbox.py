"""Compile a chat template in the Jinja environment that transformers gives it."""

import json
from types import BuiltinMethodType
from typing import Any, NoReturn

import jinja2
import jinja2.ext
from jinja2 import nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from shardmill.errors import ShardmillError
from shardmill.tokenizer.needles import needles_of

# What {% generation %} and {% endgeneration %} write. Unless these are set, that is nothing.
OPENING, CLOSING = "_generation_opens", "_generation_closes"
NEEDLES = "its needles"  # a key of a template's globals that it cannot name
_OF_DICT = frozenset(dir(dict))
_HARMLESS = {
    str: frozenset(name for name in dir(str) if not name.startswith(("_", "format"))),
    dict: frozenset(["get", "items", "keys", "values"]),
    LoopContext: frozenset(["first", "last", "index", "index0", "length"]),
}


class _Sandbox(ImmutableSandboxedEnvironment):
    """The same rules. What they always allow skips their checks, which are slow."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _OF_DICT:
            return obj[attribute] if attribute in obj else jinja2.Undefined(None, obj, attribute)
        if attribute in _HARMLESS.get(kind, ()):
            return getattr(obj, attribute)
        if kind is Namespace and attribute[0] != "_":
            value = getattr(obj, attribute, self)
            if type(value) in (bool, int, str):
                return value
        return super().getattr(obj, attribute)

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        if type(function) is BuiltinMethodType and type(function.__self__) in (str, dict):
            named.pop("_loop_vars", None)
            if not named:
                return function(*arguments)
        return super().call(context, function, *arguments, **named)


class _Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser: Any) -> nodes.Node:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), True)
        opening, closing = (nodes.Output([nodes.Name(own, "load")]) for own in (OPENING, CLOSING))
        parser.environment.globals |= {OPENING: "", CLOSING: ""}
        return nodes.Scope([opening, *body, closing]).set_lineno(parser.stream.current.lineno)


def is_tagged(template: jinja2.Template) -> bool:
    return OPENING in template.globals


def compile_template(source: str, name: str) -> jinja2.Template:
    environment = _Sandbox(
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
        needles = needles_of(environment.parse(source))
        template = environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise ShardmillError(f"{name}, line {error.lineno}: {error.message}") from None
    template.globals = {**environment.globals, NEEDLES: needles}  # a ChainMap is slow to copy
    return template


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # Jinja's own escapes HTML


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
