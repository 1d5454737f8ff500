"""Reach a remote file system, try again after a passing fault, and word a lasting one."""

import base64
import errno
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from shardmill.errors import ShardmillError
from shardmill.urls import hub_file, is_http, redact, scheme_of, split_userinfo

WAITS = (1, 2, 4, 8, 16, 32)  # seconds
LONGEST_WAIT = 600  # that a server may ask for
RATE_LIMIT_WAIT = 60  # if it names none: six of these outlast the Hub's window of 300 s
REQUESTS_AT_ONCE = 8
_PACKAGES = {"s3": "s3fs", "http": "aiohttp", "https": "aiohttp", "gs": "gcsfs"}
# Across aiohttp, httpx and botocore, none of which is imported unless a source needs it.
_PASSING_FAULTS = {
    *("ConnectionError", "TimeoutError", "CutShortError", "TransportError", "HTTPClientError"),
    *("ClientConnectionError", "ClientPayloadError", "IncompleteReadError"),
    "LocalEntryNotFoundError",  # the Hub could not be reached
}
# hf_xet raises a plain RuntimeError, and tells the fault only in its text.
_XET_FAULT = re.compile(r"CAS (?:client|service) error|Data processing error", re.IGNORECASE)
_XET_STATUS = re.compile(r"HTTP status \w+ error \((\d{3})")
_LOOKS_SECRET = re.compile(r"hf_\w{20,}|(?=[\w+/=%-]*\d)[\w+/=%-]{20,}")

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
        pair = unquote(userinfo[:-1]) + ("" if ":" in userinfo else ":")
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    client = {
        # By default aiohttp ends any download after five minutes, and unpacks some .gz files.
        "timeout": ClientTimeout(sock_connect=30, sock_read=120),
        "auto_decompress": False,
        "requote_redirect_url": False,  # like `encoded`: a signature covers the URL's spelling
        "middlewares": (_escape_redirect,),
        "raise_for_status": raise_refusal,
        "trust_env": True,
    }
    system = fsspec.filesystem("http", headers=headers, encoded=True, client_kwargs=client)
    return system, _escaped(url)


def _escaped(url: str) -> str:
    """Only what a URL cannot hold, such as a space, is changed."""
    return quote(url, safe="%/:?&=@+,;$!*'()[]", errors="surrogateescape")


async def _escape_redirect(request: Any, send: Any) -> Any:
    request.url = type(request.url)(_escaped(str(request.url)), encoded=True)
    return await send(request)


async def raise_refusal(response: Any) -> None:
    """aiohttp's own error leaves out the body, in which a server says why it refuses."""
    if not _is_refusal(response.status):
        return
    text = (await response.content.read(4096)).decode(errors="replace")
    if text.lstrip().startswith("<"):  # S3's other elements repeat the token and the signature
        text = ": ".join(re.findall(r"<(?:Code|Message)>([^<]*)", text))
    for request in (hop.request_info for hop in (*response.history, response)):
        login = request.headers.get("Authorization", "").removeprefix("Basic ")
        secrets = [login, base64.b64decode(login).decode(errors="replace").partition(":")[2]]
        secrets += [pair.split("=", 1)[-1] for pair in request.url.raw_query_string.split("&")]
        for secret in filter(None, secrets):
            spellings = "|".join(map(re.escape, (secret, unquote(secret))))
            text = re.sub(rf"(?<!\w)(?:{spellings})(?!\w)", "***", text)
    response.reason = text
    response.raise_for_status()


def with_retries(
    url: str,
    action: Callable[[], T],
    say: Callable[[str], None] | None = None,
    waits: Iterable[int] = WAITS,
) -> T:
    """`action`, tried again with backoff. Its failure becomes a message that names `url`."""
    waits = iter(waits)
    while True:
        try:
            return action()
        except ShardmillError:
            raise
        except Exception as error:  # each client has its own
            if not may_pass(error) or (wait := next(waits, None)) is None:
                raise ShardmillError(redact(f"{redact(url)}: {_explain(url, error)}")) from None
            wait = max(wait, _asked_wait(error))
            (say or _warn)(f"{redact(url)}: {_summary(error)}; trying again in {wait} s")
            time.sleep(wait)


def is_missing(error: BaseException) -> bool:
    """fsspec's HTTP client calls every failure "not found"."""
    kinds = _kinds(error)
    if kinds & {"RepositoryNotFoundError", "RevisionNotFoundError"} or may_pass(error):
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
    return int(found[1]) if (found := _XET_STATUS.search(str(error))) else 0


def _is_refusal(status: int) -> bool:
    return 400 <= status < 500 and status not in (404, 408, 416, 429)


def may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500
    if isinstance(error, RuntimeError) and _XET_FAULT.search(str(error)):
        return True
    kinds = _kinds(error)
    lasting = kinds & {"OfflineModeIsEnabled", "SSLError", "ClientSSLError"}
    return bool(kinds & _PASSING_FAULTS) and not lasting


def _asked_wait(error: BaseException) -> int:
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None) or {}
        if spent := re.search(r";\s*r=0\s*;\s*t=(\d+)", headers.get("RateLimit", "")):
            return min(int(spent[1]) + 1, LONGEST_WAIT)
        if (seconds := headers.get("Retry-After", "")).isdigit():
            return min(int(seconds), LONGEST_WAIT)
    return RATE_LIMIT_WAIT if _status(error) == 429 else 0


def _servers_words(error: BaseException) -> str:
    """One short line, less whatever may be a credential."""
    text = ""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):  # botocore
            parts = (response.get("Error", {}).get(key) for key in ("Code", "Message"))
            text = ": ".join(part for part in parts if part and not part.isdigit())
        text = text or getattr(cause, "server_message", "") or getattr(cause, "message", "")
    text = _LOOKS_SECRET.sub("***", redact(text))
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300].rstrip(".")


def _summary(error: BaseException) -> str:
    if status := _status(error):
        words = _servers_words(error) if _is_refusal(status) else ""
        return f"HTTP {status}: {words}" if words else f"HTTP {status}"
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
    if scheme_of(url) == "s3" and summary.lower() == "http 400: bad request":  # a HEAD has no body
        return f"{summary}. Check that your AWS credentials have not expired, and the region."
    if is_missing(error) and " " not in summary.removeprefix("HTTP "):  # no more than its name
        return "there is no such file."
    if may_pass(error) or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return f"{summary}. Run again to resume, once that has passed."
    return f"{summary}."
