"""Reach a remote file system, try again after a passing fault, and word a lasting one."""

import base64
import errno
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from shardmill.errors import ShardmillError
from shardmill.sources.urls import hub_file, is_http, redact, scheme_of, split_userinfo

WAITS = (1, 2, 4, 8, 16, 32)  # seconds
LONGEST_WAIT = 600  # that a server may ask for
REQUESTS_AT_ONCE = 8
_PACKAGES = {"s3": "s3fs", "http": "aiohttp", "https": "aiohttp", "gs": "gcsfs"}
# Across aiohttp, httpx and botocore, none of which is imported unless a source needs it.
_PASSING_FAULTS = {
    *("ConnectionError", "TimeoutError", "CutShortError", "TransportError", "HTTPClientError"),
    *("ClientConnectionError", "ClientPayloadError", "IncompleteReadError"),
    "LocalEntryNotFoundError",  # the Hub could not be reached
}

T = TypeVar("T")


class CutShortError(Exception):
    pass


def require_package(package: str, purpose: str) -> None:
    if not find_spec(package):
        raise ShardmillError(f"{purpose} needs a package that is missing: pip install {package}")


def require_client(url: str) -> None:
    if package := _PACKAGES.get(scheme_of(url)):
        require_package(package, redact(url))


def locate(url: str) -> tuple[Any, str]:
    """The fsspec file system, and the URL's path in it."""
    import fsspec

    url, userinfo = split_userinfo(url)
    if not is_http(url):
        if userinfo:
            raise ShardmillError(f"{url}: put the keys in the environment, not in the URL.")
        return fsspec.filesystem(scheme_of(url)), url
    from aiohttp import ClientTimeout

    headers = {"Accept-Encoding": "identity"}
    if userinfo:
        pair = unquote(userinfo[:-1]) + ":" * (":" not in userinfo)
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    # By default aiohttp ends any download after five minutes, and unpacks some .gz files.
    client = {"timeout": ClientTimeout(sock_connect=30, sock_read=120), "auto_decompress": False}
    # Encoded as given, because a signature covers the spelling.
    system = fsspec.filesystem(
        "http", headers=headers, encoded=True, client_kwargs=client | {"trust_env": True}
    )
    return system, quote(url, safe="%/:?&=@+,;$!*'()[]")


def with_retries(url: str, action: Callable[[], T], say: Callable[[str], None] | None = None) -> T:
    """`action`, tried again with backoff. Its failure becomes a message that names `url`."""
    waits = iter(WAITS)
    while True:
        try:
            return action()
        except ShardmillError:
            raise
        except Exception as error:  # each client has its own
            if not _may_pass(error) or (wait := next(waits, None)) is None:
                raise ShardmillError(redact(f"{redact(url)}: {_explain(url, error)}")) from None
            wait = max(wait, _asked_wait(error))
            (say or _warn)(f"{redact(url)}: {_summary(error)}; trying again in {wait} s")
            time.sleep(wait)


def is_missing(error: BaseException) -> bool:
    """fsspec's HTTP client calls every failure "not found"."""
    kinds = _kinds(error)
    if kinds & {"RepositoryNotFoundError", "RevisionNotFoundError"} or _may_pass(error):
        return False
    lacking = kinds & {"FileNotFoundError", "EntryNotFoundError"}
    return bool(lacking) and _status(error) in (0, 404)


def _warn(message: str) -> None:
    print(message, file=sys.stderr)


def _causes(error: BaseException | None) -> Iterator[Any]:
    while error:
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}


def _status(error: BaseException) -> int:
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
        if status := getattr(response, "status_code", 0) or getattr(cause, "status", 0):
            return int(status)
    return 0


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500
    kinds = _kinds(error)
    lasting = kinds & {"OfflineModeIsEnabled", "SSLError", "ClientSSLError"}
    return bool(kinds & _PASSING_FAULTS) and not lasting


def _asked_wait(error: BaseException) -> int:
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None) or {}
        if (seconds := headers.get("Retry-After", "")).isdigit():
            return min(int(seconds), LONGEST_WAIT)
    return 0


def _summary(error: BaseException) -> str:
    if status := _status(error):
        return f"HTTP {status}"
    text = str(next((c for c in _causes(error) if type(c) is not FileNotFoundError), error))
    return redact(text or type(error).__name__).rstrip(".")


def _explain(url: str, error: BaseException) -> str:
    kinds, summary = _kinds(error), _summary(error)
    login = "run `hf auth login` or set HF_TOKEN"
    gated = "GatedRepoError" in kinds or "is a gated dataset" in summary  # `datasets` only says so
    if gated and (hub := hub_file(url)):
        return f"{hub.repository} is gated. Accept its terms on its Hub page, then {login}."
    if "RevisionNotFoundError" in kinds:
        return "the Hub has no such branch, tag or commit. Check the revision."
    if "RepositoryNotFoundError" in kinds:
        return f"the Hub has no such repository. Check its name; if it is private, {login}."
    if "NoCredentialsError" in kinds:
        return "no AWS credentials were found. For a public bucket, set FSSPEC_S3_ANON=true."
    if _status(error) in (401, 403):
        advice = login if hub_file(url) else "check your credentials, and any signature's expiry"
        return f"access was refused ({summary}). To go on, {advice}."
    if is_missing(error) and " " not in summary.removeprefix("HTTP "):  # no more than its name
        return "there is no such file."
    if _may_pass(error) or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return f"{summary}. Run again to resume, once that has passed."
    return f"{summary}."
