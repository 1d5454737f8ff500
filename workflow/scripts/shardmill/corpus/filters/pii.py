"""Replace e-mail addresses and public IP addresses.

Each pattern begins with a fixed character, which `re` finds quickly, and looks only a bounded way
around it. So the time is linear in any text.
"""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardmill.corpus.filters.pages import Pages, Rules
from shardmill.printable import with_texts
from shardmill.tokenizer.chat import Marked

_DOMAIN = re.compile(
    r"@(?:(?:[^\W_](?a:[\w-]){0,62}+\.){1,16}(?:xn--[a-z\d-]{1,59}|[A-Za-z]{2,24})(?![A-Za-z])"
    r"|\[(?a:[\d.]){7,15}\]|(?a:\d{1,3}(?:\.\d{1,3}){3}\b))"
)
# These two are matched backwards from the fixed character.
_USER = re.compile(r"""[A-Za-z0-9À-ɏ_+%'.-]{0,63}[A-Za-z0-9À-ɏ_]|"[^"\n]{1,62}\"""")
_OCTET = re.compile(r"(?a)\d{1,3}+(?!\w|\.\d)")
_IPV4 = re.compile(r"(?a)\.\d{1,3}+\.\d{1,3}+\.\d{1,3}+(?!\w|\.\d)")
_IPV6 = re.compile(r"(?ai):(?<=(?<![\w:])[23][\da-f]{3}:)[\da-f:]{1,33}[\da-f](?!\w)")


class Settings(NamedTuple):
    """What stands in for each, from the ranges that are set aside for examples."""

    email: str = "email@example.com"
    ip: str = "192.0.2.1"


def editing(settings: Settings) -> Settings:
    return settings


def judge(pages: Pages, settings: Settings) -> Rules:
    # Messages and prompts were masked before they were put together.
    plain = ((i, pages.texts[i]) for i in pages.living() if not isinstance(pages.texts[i], Marked))
    pages.edit({i: new for i, text in plain if (new := _masked_text(text, settings)) != text})
    yield "nothing_left", pages.lengths == 0


def masked(value: Any, settings: Settings) -> Any:
    return with_texts(value, lambda text: _masked_text(text, settings))


def _masked_text(text: str, settings: Settings) -> str:
    for find, stand_in in ((_emails, settings.email), (_ipv4, settings.ip), (_ipv6, settings.ip)):
        pieces, done = [], 0
        for start, stop in find(text) if stand_in is not None else ():
            pieces += [text[done:start], stand_in]
            done = stop
        text = "".join([*pieces, text[done:]]) if pieces else text
    return text


def _emails(text: str) -> Iterator[tuple[int, int]]:
    for found in _DOMAIN.finditer(text) if "@" in text else ():
        if user := _USER.match(text[max(found.start() - 64, 0) : found.start()][::-1]):
            yield found.start() - user.end(), found.end()


def _ipv4(text: str) -> Iterator[tuple[int, int]]:
    for found in _IPV4.finditer(text):
        first = _OCTET.match(text[max(found.start() - 5, 0) : found.start()][::-1])
        if first and _is_public(first[0][::-1] + found[0]):
            yield found.start() - first.end(), found.end()


def _ipv6(text: str) -> Iterator[tuple[int, int]]:
    spans = ((found.start() - 4, found.end()) for found in _IPV6.finditer(text))
    return (span for span in spans if _is_public(text[slice(*span)]))


def _is_public(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_global
    except ValueError:
        return False
