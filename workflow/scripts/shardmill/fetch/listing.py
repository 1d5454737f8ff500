"""From a source's patterns or dataset to its shards, each with a name that stays put."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from shardmill.config.sources import SourceConfig
from shardmill.corpus.readers import FORMATS, RANDOM_ACCESS
from shardmill.corpus.shard import FileRange, Shard
from shardmill.corpus.streams import COMPRESSIONS
from shardmill.errors import ShardmillError
from shardmill.fetch.recorded import Record
from shardmill.fetch.remote import Listed, list_pattern, location
from shardmill.fetch.splits import select
from shardmill.fetch.wildcards import first_wild, part_matcher
from shardmill.jobs.claims import find_claims
from shardmill.jobs.receipt import find_receipt
from shardmill.network import require_client
from shardmill.paths import RESULTS, STATE, escape
from shardmill.urls import redact, scheme_of

DOWNLOADS = f"{STATE}/downloads"
_LONGEST_NAME = 230  # bytes in one part of a path; file systems allow 255, and we add suffixes


class NoMatchError(ShardmillError):
    pass


class Listing(NamedTuple):
    shards: list[Shard]
    addresses: dict[str, str]  # by download job, its URL; it may hold credentials


class _Match(NamedTuple):
    path: str  # of a remote file, its `location`
    root: str  # the fixed part of the pattern
    subset: str = ""
    listed: Listed | None = None

    @property
    def origin(self) -> str:
        return self.listed.remote.url if self.listed else self.path


def list_source(record: Record, source: SourceConfig, missing_ok: bool = False) -> Listing:
    """Files come sorted, and a dataset's in its own order. `missing_ok` allows idle patterns."""
    settings: dict[str, Any] = {"field": source.text}
    settings |= {key: getattr(source, key) for key in ("per_line", "quotes", "tools", "system")}
    for key in ("template", "messages", "transform", "reader", "delimiter"):
        settings[key] = getattr(source, key) or ""
    if source.reader:
        settings["format"] = "python"
    if not source.dataset:
        return _listing(record.source, _matches(record, source.files or [], missing_ok), settings)

    selection = select(record, source.dataset)
    files = {p.path: _Match(p.path, selection.root, "", p.listed) for p in selection.pieces}
    whole = _listing(record.source, list(files.values()), settings | selection.settings)
    by_path = dict(zip(files, whole.shards, strict=True))
    shards, uses = [], Counter[str]()
    for piece in selection.pieces:
        shard = by_path[piece.path]
        uses[piece.path] += 1
        # A sum may take from one file twice. No file's own name has an escaped plus sign.
        again = f"%2B{uses[piece.path]}" if uses[piece.path] > 1 else ""
        taken = replace(shard.files[0], start=piece.start, stop=piece.stop)
        shards.append(replace(shard, name=shard.name + again, files=(taken,)))
    return Listing(shards, whole.addresses)


def _matches(record: Record, patterns: list[str], missing_ok: bool) -> list[_Match]:
    matches: dict[str, _Match] = {}
    for pattern in patterns:
        if scheme_of(pattern):
            require_client(pattern)
            root, files = list_pattern(record, pattern)
            found = [_Match(location(file.address), root, file.subset, file) for file in files]
            where = ""
        else:
            found = list(_match(os.path.normpath(os.path.expanduser(pattern))))
            where = f" under {os.getcwd()}"
        if not found and not missing_ok:
            hint = f' For the files in that folder, write "{os.path.join(pattern, "**/*")}".'
            raise NoMatchError(
                f'sources.{record.source}: "{redact(pattern)}" matches no file{where}.'
                + (hint if os.path.isdir(pattern) else "")
            )
        for match in found:
            matches.setdefault(match.listed.address if match.listed else match.path, match)
    return sorted(_each_file_once(matches.values()), key=lambda match: match.path)


def _each_file_once(matches: Iterable[_Match]) -> Iterator[_Match]:
    """Of several paths to one file, the one through no link is kept, or else the first."""
    by_inode = defaultdict(list)
    for match in matches:
        by_inode[match.listed.address if match.listed else os.stat(match.path).st_ino].append(match)
    for alike in by_inode.values():
        if len(alike) > 1:
            alike.sort(key=lambda m: (_is_linked(m), m.path), reverse=True)
            # Some mounts give many files one number, so the real path decides.
            alike = list({os.path.realpath(match.path): match for match in alike}.values())
        yield from alike


def _is_linked(match: _Match) -> bool:
    below = os.path.relpath(match.path, match.root)
    return os.path.realpath(match.path) != os.path.join(os.path.realpath(match.root), below)


def _listing(source: str, matches: list[_Match], settings: dict[str, Any]) -> Listing:
    names = [_name(match, match.root, settings) for match in matches]
    if len({match.root for match in matches}) > 1:
        # ["a/x.jsonl", "b/x.jsonl"]: name those patterns' files from the folder that they share.
        if roots := {matches[index].root for clash in _clashes(names) for index in clash}:
            shared = os.path.commonpath([os.path.abspath(root) for root in roots])
            names = [_name(m, shared if m.root in roots else m.root, settings) for m in matches]
        built = {origin: key.partition("/")[2] for key, origin in built_files(source).items()}
        names = [built.get(m.origin, name) for m, name in zip(matches, names, strict=True)]
    for first, second, *_ in _clashes(names):
        raise ShardmillError(
            f"sources.{source}: {matches[first].origin} and {matches[second].origin} "
            f"would both be written as {names[first]}.bin. Rename one, or narrow the pattern."
        )
    listing = Listing([], {})
    for match, name in zip(matches, names, strict=True):
        stem, file_format, compression = split_extensions(match.path, settings.get("format", ""))
        place: dict[str, Any] = {"path": match.path, "format": file_format}
        if match.listed:
            place["path"] = f"{DOWNLOADS}/{source}/{name}{escape(match.path[len(stem) :])}"
            place |= {"remote": match.listed.remote, "download": f"download/{source}/{name}"}
            listing.addresses[place["download"]] = match.listed.address
        file = FileRange(compression=compression, **settings | place)
        listing.shards.append(Shard(source=source, name=name, subset=match.subset, files=(file,)))
    return listing


def built_files(source: str) -> dict[str, str]:
    """By the key of each shard that an earlier build read or downloaded, its first file."""
    found = {}
    for claims in find_claims(f"sources/{source}"):
        if receipt := find_receipt(claims.job_id):
            file = receipt.spec["shard"]["files"][0] if "shard" in receipt.spec else receipt.spec
            found[receipt.key] = file["remote"]["url"] if "remote" in file else file["path"]
    return found


def split_extensions(path: str, known_format: str = "") -> tuple[str, str, str]:
    """The path without its extensions, the format and the compression."""
    stem, extension = os.path.splitext(path)
    if compression := COMPRESSIONS.get(extension.lower(), ""):
        stem, extension = os.path.splitext(stem)
    file_format = known_format or FORMATS.get(extension.lower())
    if file_format is None:
        raise ShardmillError(
            f"{path} is of an unknown type. Narrow the pattern to files that end in "
            f"{', '.join(FORMATS)}, plain or with {', '.join(COMPRESSIONS)}, or give a `reader`."
        )
    if compression and file_format in RANDOM_ACCESS and file_format != "python":
        raise ShardmillError(
            f"{path}: {file_format} cannot be read through {compression}. Unpack it."
        )
    if not re.fullmatch(r"\.[^\W\d]\w*", extension):  # as in part.00017
        stem += extension
    return stem, file_format, compression


def _name(match: _Match, root: str, settings: dict[str, Any]) -> str:
    if re.search("[\ud800-\udfff]", match.path):
        raise ShardmillError(f"the name {os.fsencode(match.path)!r} is not UTF-8. Rename the file.")
    stem = split_extensions(match.path, settings.get("format", ""))[0]
    below = stem[len(root) + 1 :] if stem.startswith(f"{root}/") else os.path.relpath(stem, root)
    # A server or a dataset's card chooses these names, and none may lead out of the results.
    name = escape("/".join(part for part in below.split("/") if part not in ("", ".", "..")))
    if any(len(part.encode()) > _LONGEST_NAME for part in name.split("/")):
        raise ShardmillError(f"the name of {match.path} is too long for its results. Shorten it.")
    return name


def _clashes(names: list[str]) -> list[list[int]]:
    by_name = defaultdict(list)
    for index, name in enumerate(names):
        by_name[name].append(index)
    return [group for group in by_name.values() if len(group) > 1]


def _match(pattern: str) -> Iterator[_Match]:
    if os.path.isfile(pattern):  # even if its name has brackets
        yield _Match(pattern, os.path.dirname(pattern) or ".", "")
        return
    parts = pattern.split("/")
    fixed = len(parts) - 1 if (wild := first_wild(parts)) is None else wild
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
    match = part_matcher(part, subset)
    for entry in entries:
        if (here := match(entry.name)) is None:
            continue
        if entry.is_dir():
            if rest or part == "**":
                yield from _walk(entry.path, parts if part == "**" else rest, here, (*above, real))
        elif entry.is_symlink() and not os.path.exists(entry.path):
            if part != "**" or "." not in entry.name:  # under `**`, only what looks like a folder
                raise ShardmillError(f"{entry.path} is a link to nothing. Restore or remove it.")
        elif not rest and part != "**":
            yield entry.path, here
