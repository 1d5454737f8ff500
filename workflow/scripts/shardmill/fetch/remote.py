"""List remote files, with the size and version by which a download is known to be whole."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote

import msgspec

from shardmill.corpus.shard import Remote
from shardmill.errors import ShardmillError
from shardmill.fetch.recorded import Record
from shardmill.jobs.job import digest
from shardmill.network import REQUESTS_AT_ONCE, is_missing, locate
from shardmill.urls import HubFile, hub_file, is_http, redact, split_userinfo, with_credentials
from shardmill.wildcards import alternatives, first_wild, part_matcher

Info = dict[str, Any]  # what fsspec tells of a file or folder
# Past this many, the Hub is asked for the whole tree, which takes a call for 1,000 entries.
FEW_FOLDERS = 8


class Listed(msgspec.Struct, frozen=True, omit_defaults=True):
    address: str  # where to get it: on the Hub, at a commit
    remote: Remote
    subset: str = ""


def pinned(record: Record, url: str) -> str:
    """A Hub URL with the commit that its revision meant when the source was first planned."""
    hub = hub_file(url)
    if not hub:
        return url
    question = ["commit", hub.kind, hub.repository, hub.revision]
    repository, commit = record.answer(
        question, tuple[str, str], lambda: record.retrying(url, lambda: _head(hub))
    )
    return hub._replace(repository=repository).url(commit)


def _head(hub: HubFile) -> tuple[str, str]:
    from huggingface_hub import HfApi

    revision = unquote(hub.revision) or None
    info = HfApi().repo_info(hub.repository, revision=revision, repo_type=hub.kind, timeout=100)
    return info.id, str(info.sha)


def location(url: str) -> str:
    """The URL as a path, from which a shard takes its name."""
    hub = hub_file(url)
    path = (hub.url() if hub else redact(url)).partition("://")[2]
    return unquote(path) if is_http(url) else path


def list_pattern(record: Record, pattern: str) -> tuple[str, list[Listed]]:
    """The `location` of the pattern's fixed part, and its files, with credentials in `address`."""
    if is_http(pattern) and "#" in pattern:
        raise ShardmillError(f"{redact(pattern)}: write a `#` in a URL as %23.")
    pattern = pinned(record, pattern)
    parts = redact(pattern).split("/")
    wild = first_wild(["", "", "", *parts[3:]])  # an IPv6 host has brackets
    root = "/".join(parts[: -1 if wild is None else wild])

    def ask() -> list[Listed]:
        if wild is None:
            return describe(record, [pattern])
        if is_http(pattern) and first_wild(alternatives("/".join(parts[3:]))) is None:
            urls = alternatives("/".join(parts))  # which need no index page
            return describe(record, [with_credentials(url, pattern) for url in urls])
        found = list(_walk(record, root, parts[wild:], "", pattern))
        if is_http(pattern):  # an index page gives names only
            listed = describe(record, [with_credentials(url, pattern) for url, _, _ in found])
        else:
            listed = [_listed(url, info) for url, info, _ in found]
        pairs = zip(listed, found, strict=True)
        return [msgspec.structs.replace(file, subset=subset) for file, (_, _, subset) in pairs]

    # The query counts: it may be a signature, but it may also choose the content.
    files = record.answer(["files", split_userinfo(pattern)[0]], list[Listed], ask)
    return location(root).rstrip("/"), [
        msgspec.structs.replace(file, address=with_credentials(file.address, pattern))
        for file in files
    ]


def describe(record: Record, urls: list[str]) -> list[Listed]:
    def one(url: str) -> Listed:
        info = record.retrying(url, lambda: info_of(url))
        if info["type"] != "file":
            raise ShardmillError(f'{redact(url)} is a folder. For its files, add "/**/*".')
        return _listed(url, info)

    if not all(map(is_http, urls)):  # the others list a whole folder at once, and remember it
        return list(map(one, urls))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(one, urls))


def info_of(url: str) -> Info:
    system, path = locate(url)
    if not hub_file(url):  # a commit never changes
        system.invalidate_cache()
    return dict(system.info(path))


def version_of(info: Info) -> str:
    if lfs := info.get("lfs"):
        return f"sha256:{lfs['sha256']}"
    if "blob_id" in info:
        return f"git:{info['blob_id']}"
    keys = ("ETag", "etag", "xet_hash", "Last-Modified", "mtime")
    return next((str(info[key]) for key in keys if info.get(key)), "")


def _listed(url: str, info: Info) -> Listed:
    hub = hub_file(url)
    version = version_of(info) or f"url:{digest(split_userinfo(url)[0])[:16]}"
    return Listed(redact(url), Remote(hub.url() if hub else redact(url), info["size"], version))


def _walk(
    record: Record,
    folder: str,
    parts: list[str],
    subset: str,
    pattern: str,
    entries: dict[str, Info] | None = None,
) -> Iterator[tuple[str, Info, str]]:
    """fsspec's own glob takes a folder that it fails to list for an empty one."""
    part, rest = parts[0], parts[1:]
    match = part_matcher(unquote(part) if is_http(folder) else part, subset)
    if entries is None and hub_file(folder) and part == "**":
        entries = _hub_tree(record, folder)
    elif entries is None:
        entries = record.retrying(folder, lambda: _entries(with_credentials(f"{folder}/", pattern)))
        if rest and hub_file(folder) and sum(match(n) is not None for n in entries) > FEW_FOLDERS:
            entries = _hub_tree(record, folder)
    if part == "**":
        yield from _walk(record, folder, rest or ["*"], subset, pattern, entries)
    for name, info in entries.items():
        here = match(unquote(name) if is_http(folder) else name)
        if here is None:
            continue
        if info["type"] == "directory":
            if rest or part == "**":
                below = parts if part == "**" else rest
                yield from _walk(
                    record, f"{folder}/{name}", below, here, pattern, info.get("entries")
                )
        elif not rest and part != "**":
            yield f"{folder}/{name}", info, here


def _hub_tree(record: Record, folder: str) -> dict[str, Info]:
    """A folder's entries, with those of each folder in it under its key `entries`."""
    system, path = locate(folder.rstrip("/"))
    files = record.retrying(folder, lambda: system.find(path, detail=True, refresh=True))
    prefix = f"{system._strip_protocol(path)}/"
    top: dict[str, Info] = {}
    for name in sorted(files, key=lambda name: name.split("/")):
        if name.startswith(prefix):  # else `folder` is a file
            *parents, file = name.removeprefix(prefix).split("/")
            entries = top
            for parent in parents:
                info = entries.setdefault(parent, {"type": "directory", "entries": {}})
                entries = info["entries"]
            entries[file] = files[name]
    return top


def _entries(url: str) -> dict[str, Info]:
    system, path = locate(url if is_http(url) else url.rstrip("/"))
    try:
        infos = system.ls(path, detail=True, **({} if is_http(url) else {"refresh": True}))
    except Exception as error:
        if is_missing(error):
            return {}
        raise
    folder = system._strip_protocol(path).rstrip("/") + "/"
    # An index page also links to its parent, to other pages, and to itself in other orders.
    names = {info["name"].removeprefix(folder).removeprefix("./"): info for info in infos}
    odd = "/?#" if is_http(url) else "/"
    return {
        name.rstrip("/"): info
        for name, info in sorted(names.items())
        if name and not any(character in name.rstrip("/") for character in odd)
    }
