"""URLs, and keeping their credentials out of everything that is shown or recorded."""

import re
from typing import NamedTuple

# The second form is a password with a bare slash in it, which a port number is not.
_USERINFO = re.compile(r"(?<=://)(?:[^/?\s]*|[^/\s\[:]*:(?!\d+/)\S*?)@")
_QUERY = re.compile(r"(https?://[^?\n]*)\?\S*", re.IGNORECASE)  # elsewhere, `?` is a wildcard
_HUB = re.compile(
    r"hf://(?!buckets/)(?:(dataset|space|model)s/)?([^/@]+(?:/[^/@]+)?)"
    r"(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?"
)


class HubFile(NamedTuple):
    kind: str
    repository: str
    revision: str
    path: str

    def url(self, revision: str = "") -> str:
        kind = "" if self.kind == "model" else f"{self.kind}s/"
        return f"hf://{kind}{self.repository}{'@' if revision else ''}{revision}/{self.path}"


def hub_file(url: str) -> HubFile | None:
    if not (found := _HUB.fullmatch(url)):
        return None
    return HubFile(found[1] or "model", found[2], found[3] or "", found[4] or "")


def scheme_of(pattern: str) -> str:
    """Empty for a path."""
    found = re.match(r"([A-Za-z][\w+.-]*)://", pattern)
    return found[1].lower() if found else ""


def is_http(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


def redact(text: str) -> str:
    """The text, with each URL in it less its user, password and query."""
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def has_credentials(url: str) -> bool:
    return redact(url) != url


def split_userinfo(url: str) -> tuple[str, str]:
    """The URL without `user:password@`, and that part."""
    found = _USERINFO.search(url)
    return _USERINFO.sub("", url, 1), found[0] if found else ""


def with_credentials(url: str, pattern: str) -> str:
    """A redacted URL, with the credentials of the pattern that found it."""
    rest, userinfo = split_userinfo(pattern)
    query = "".join(rest.partition("?")[1:]) if is_http(pattern) else ""
    return url.replace("://", f"://{userinfo}", 1) + query
