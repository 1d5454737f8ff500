"""From a source's patterns to its shards, each with a name that stays put as files are added."""

import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shardmill.config.sources import SourceConfig
from shardmill.errors import ShardmillError
from shardmill.paths import RESULTS, escape
from shardmill.sources.readers import FORMATS, RANDOM_ACCESS
from shardmill.sources.shard import Shard
from shardmill.sources.streams import COMPRESSIONS

SUBSET = "{subset}"
_LONGEST_NAME = 230  # bytes in one part of a path; file systems allow 255, and we add suffixes


class NoMatchError(ShardmillError):
    pass


class _Match(NamedTuple):
    path: str
    root: str  # the fixed part of the pattern
    subset: str


def list_shards(name: str, source: SourceConfig, missing_ok: bool = False) -> list[Shard]:
    """The source's shards, sorted by path. `missing_ok` allows patterns that match nothing."""
    matches: dict[str, _Match] = {}
    for pattern in source.files:
        found = list(_match(os.path.normpath(os.path.expanduser(pattern))))
        if not found and not missing_ok:
            hint = f' For the files in that folder, write "{os.path.join(pattern, "**/*")}".'
            raise NoMatchError(
                f'sources.{name}: "{pattern}" matches no file under {os.getcwd()}.'
                + hint * os.path.isdir(pattern)
            )
        for match in found:
            matches.setdefault(match.path, match)

    ordered = [matches[path] for path in sorted(matches)]
    shards = [_shard(name, source, match, match.root) for match in ordered]
    if clashes := _clashes(shards):
        # ["a/x.jsonl", "b/x.jsonl"]: name those patterns' files from the folder that they share.
        roots = {matches[shard.path].root for clash in clashes for shard in clash}
        shared = os.path.commonpath([os.path.abspath(root) for root in roots])
        shards = [_shard(name, source, m, shared if m.root in roots else m.root) for m in ordered]
    for first, second, *_ in _clashes(shards):
        raise ShardmillError(
            f"sources.{name}: {first.path} and {second.path} would both be written as "
            f"{first.name}.bin. Rename one, or narrow the pattern."
        )
    return shards


def split_extensions(path: str) -> tuple[str, str, str]:
    """The path without its extensions, the format and the compression."""
    stem, extension = os.path.splitext(path)
    if compression := COMPRESSIONS.get(extension.lower(), ""):
        stem, extension = os.path.splitext(stem)
    file_format = FORMATS.get(extension.lower())
    if file_format is None:
        raise ShardmillError(
            f"{path} is of an unknown type. Narrow the pattern to files that end in "
            f"{', '.join(FORMATS)}, plain or with {', '.join(COMPRESSIONS)}."
        )
    if compression and file_format in RANDOM_ACCESS:
        raise ShardmillError(
            f"{path}: {file_format} cannot be read through {compression}. Unpack it."
        )
    return stem, file_format, compression


def _shard(name: str, source: SourceConfig, match: _Match, root: str) -> Shard:
    if re.search("[\ud800-\udfff]", match.path):
        raise ShardmillError(f"the name {os.fsencode(match.path)!r} is not UTF-8. Rename the file.")
    stem, file_format, compression = split_extensions(match.path)
    below = stem[len(root) + 1 :] if stem.startswith(f"{root}/") else os.path.relpath(stem, root)
    shard_name = escape(below)
    if any(len(part.encode()) > _LONGEST_NAME for part in shard_name.split("/")):
        raise ShardmillError(f"the name of {match.path} is too long for its results. Shorten it.")
    return Shard(
        source=name,
        name=shard_name,
        subset=match.subset,
        path=match.path,
        format=file_format,
        compression=compression,
        field=source.text,
        per_line=source.per_line,
    )


def _clashes(shards: list[Shard]) -> list[list[Shard]]:
    by_name = defaultdict(list)
    for shard in shards:
        by_name[shard.name].append(shard)
    return [group for group in by_name.values() if len(group) > 1]


def _match(pattern: str) -> Iterator[_Match]:
    if os.path.isfile(pattern):  # even if its name has brackets
        yield _Match(pattern, os.path.dirname(pattern) or ".", "")
        return
    parts = pattern.split("/")
    wild = (i for i, part in enumerate(parts) if glob.has_magic(part) or SUBSET in part)
    fixed = next(wild, len(parts) - 1)
    root = "/".join(parts[:fixed]) or ("/" if fixed else ".")
    for path, subset in _walk(root, parts[fixed:], "", ()):
        yield _Match(os.path.normpath(path), root, subset)


def _walk(
    folder: str, parts: list[str], subset: str, above: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """Like `glob`, but an unreadable folder or a broken link is an error, not a silent gap."""
    part, rest = parts[0], parts[1:]
    real = os.path.realpath(folder)
    if real in above or (above and real == os.path.realpath(RESULTS)):  # a loop, or our own output
        return
    try:
        entries = list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise ShardmillError(f"cannot list {folder}: {error.strerror}.") from None
    if part == "**":
        yield from _walk(folder, rest or ["*"], subset, above)
    regex = re.compile(fnmatch.translate(part.replace(SUBSET, "\0")).replace("\0", "(.+)"))
    for entry in entries:
        found = regex.match(entry.name)
        if not found or (entry.name.startswith(".") and not part.startswith(".")):
            continue
        here = found[1] if SUBSET in part else subset
        if entry.is_dir():
            if rest or part == "**":
                yield from _walk(entry.path, parts if part == "**" else rest, here, (*above, real))
        elif entry.is_symlink() and not os.path.exists(entry.path):
            if part != "**" or "." not in entry.name:  # under `**`, only what looks like a folder
                raise ShardmillError(f"{entry.path} is a link to nothing. Restore or remove it.")
        elif not rest and part != "**":
            yield entry.path, here
