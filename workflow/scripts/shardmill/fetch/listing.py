"""From a source's patterns or dataset to its shards, each with a name that stays put."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from shardmill.config.sources import SourceConfig
from shardmill.corpus.filetypes import (
    ARCHIVES,
    COMPRESSIONS,
    FORMATS,
    RANDOM_ACCESS,
    USUAL_NAMES,
    FileType,
    file_type,
)
from shardmill.corpus.shard import FileRange, Shard
from shardmill.corpus.template import as_template
from shardmill.errors import ShardmillError
from shardmill.fetch.bundles import Named, shards_of
from shardmill.fetch.recorded import Record
from shardmill.fetch.remote import Listed, list_pattern, location
from shardmill.fetch.splits import select
from shardmill.jobs.claims import Claims, find_claims
from shardmill.jobs.receipt import find_receipt
from shardmill.network import require_client
from shardmill.paths import RESULTS, STATE, escape
from shardmill.urls import redact, scheme_of
from shardmill.wildcards import first_wild, part_matcher

DOWNLOADS = f"{STATE}/downloads"
_LONGEST_NAME = 230  # bytes in one part of a path; file systems allow 255, and we add suffixes


class NoMatchError(ShardmillError):
    pass


class AsBuilt(NamedTuple):
    """What the receipts of a frozen source tell in place of its files."""

    sizes: dict[str, int]  # by path
    other_readings: dict[str, list[FileRange]]  # by shard


class Listing(NamedTuple):
    shards: list[Shard]
    addresses: dict[str, str]  # by download job, its URL; it may hold credentials
    superseded: Sequence[Claims] = ()  # bundles of earlier builds, whose files these shards hold
    frozen: AsBuilt | None = None


class _Match(NamedTuple):
    path: str  # of a remote file, its `location`
    root: str  # the fixed part of the pattern
    subset: str = ""
    listed: Listed | None = None

    @property
    def origin(self) -> str:
        return self.listed.remote.url if self.listed else self.path


def reading_settings(source: SourceConfig) -> dict[str, Any]:
    """The fields of its files' ranges that the config decides."""
    settings: dict[str, Any] = {"field": source.text}
    for key in ("per_line", "separator", "quotes", "tools", "system"):
        settings[key] = getattr(source, key)
    for key in ("template", "messages", "transform", "reader", "delimiter", "members", "rows"):
        settings[key] = getattr(source, key) or ""
    for key in ("prompt", "completion"):
        settings[key] = as_template(getattr(source, key)) if source.prompt else ""
    if source.reader:
        settings["format"] = "python"
    elif source.format:
        settings["format"] = (FORMATS | ARCHIVES)[f".{source.format}"]
        settings["delimiter"] = settings["delimiter"] or ("\t" if source.format == "tsv" else "")
    return settings


def list_source(record: Record, source: SourceConfig, missing_ok: bool = False) -> Listing:
    """Files come sorted, and a dataset's in its own order. `missing_ok` allows idle patterns."""
    settings = reading_settings(source)
    if not source.dataset:
        matches = _matches(record, source.files or [], missing_ok)
        files, addresses = _named_files(record.source, matches, settings, source.bundle)
        _require_keys_apply(record.source, source, [own.file for own in files])
        return _listing(record.source, files, addresses)

    selection = select(record, source.dataset)
    found = {p.path: _Match(p.path, selection.root, "", p.listed) for p in selection.pieces}
    settings |= selection.settings
    whole, addresses = _named_files(record.source, list(found.values()), settings, source.bundle)
    by_path, files, uses = dict(zip(found, whole, strict=True)), [], Counter[str]()
    for piece in selection.pieces:
        named = by_path[piece.path]
        uses[piece.path] += 1
        # A sum may take from one file twice. No file's own name has an escaped plus sign.
        again = f"%2B{uses[piece.path]}" if uses[piece.path] > 1 else ""
        taken = replace(named.file, start=piece.start, stop=piece.stop)
        files.append(named._replace(name=named.name + again, file=taken))
    return _listing(record.source, files, addresses)


def _listing(source: str, files: list[Named], addresses: dict[str, str]) -> Listing:
    shards = list(shards_of(source, files))
    for first, *_ in _clashes([shard.name for shard in shards]):
        raise ShardmillError(f"sources.{source}: a bundle is named {shards[first].name}, too.")
    return Listing(shards, addresses)


def _require_keys_apply(name: str, source: SourceConfig, files: list[FileRange]) -> None:
    formats = {file.format for file in files}
    for key, kind, applies in (
        ("separator", "text", formats & {"text", ""}),
        ("rows", "JSON", formats & {"json_any", "json_lines", ""}),
        ("members", "zip or tar", any(file.archive for file in files)),
    ):
        if files and getattr(source, key) is not None and not applies:
            raise ShardmillError(
                f"sources.{name}: `{key}` is for {kind} files, and it has none. Remove the key, "
                "or set `format`."
            )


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


def _named_files(
    source: str, matches: list[_Match], settings: dict[str, Any], bundle: bool
) -> tuple[list[Named], dict[str, str]]:
    """Also the addresses of a `Listing`."""
    types = [_type_of(match.path, settings.get("format", "")) for match in matches]
    by_type = {}
    for own in {own[1:] for own in types}:
        kind: dict[str, Any] = dict(zip(FileType._fields[1:], own, strict=True))
        by_type[own] = FileRange(path="", **settings | kind)
    files = [by_type[own[1:]] for own in types]
    bundled = [bundle or file.is_one_document for file in files]
    # Bundled files keep their extensions, since f.c and f.h are two.
    stems = [m.path if b else own.stem for m, own, b in zip(matches, types, bundled, strict=True)]
    names = _names(source, matches, stems, bundled)
    named, addresses = [], {}
    for match, stem, file, name, is_bundled in zip(matches, stems, files, names, bundled):  # noqa: B905
        if match.listed:
            path = f"{DOWNLOADS}/{source}/{name}{escape(match.path[len(stem) :])}"
            job, size = f"download/{source}/{name}", match.listed.remote.size
            file = replace(file, path=path, remote=match.listed.remote, download=job)
            addresses[job] = match.listed.address
        else:
            file = replace(file, path=match.path)
            size = file.stored_bytes() if is_bundled else None
        named.append(Named(name, match.subset, size, file, is_bundled))
    return named, addresses


def _names(source: str, matches: list[_Match], stems: list[str], bundled: list[bool]) -> list[str]:
    names = [_name(stem, match.root) for match, stem in zip(matches, stems, strict=True)]
    if len({match.root for match in matches}) > 1:
        # ["a/x.jsonl", "b/x.jsonl"]: name those patterns' files from the folder that they share.
        clashes = (index for clash in _clashes(names) for index in clash)
        if roots := {matches[i].root for i in clashes if matches[i].listed or not bundled[i]}:
            shared = os.path.commonpath([os.path.abspath(root) for root in roots])
            pairs = zip(matches, stems, strict=True)
            names = [_name(stem, shared if m.root in roots else m.root) for m, stem in pairs]
        built = {
            origins[0]: key.partition("/")[2]
            for key, (origins, is_bundle) in built_files(source).items()
            if not is_bundle
        }
        each = zip(matches, names, bundled, strict=True)
        names = [name if b and not m.listed else built.get(m.origin, name) for m, name, b in each]
    # A bundled file gives its name to no result, unless it is downloaded.
    own = [index for index, match in enumerate(matches) if match.listed or not bundled[index]]
    for first, second, *_ in _clashes([names[index] for index in own]):
        raise ShardmillError(
            f"sources.{source}: {matches[own[first]].origin} and {matches[own[second]].origin} "
            f"would both be written as {names[own[first]]}.bin. Rename one, narrow the pattern, "
            "or set `bundle: true`."
        )
    for index in own:
        if any(len(part.encode()) > _LONGEST_NAME for part in names[index].split("/")):
            path = matches[index].path
            raise ShardmillError(f"the name of {path} is too long for its results. Shorten it.")
    return names


class BuiltFiles(NamedTuple):
    origins: list[str]
    is_bundle: bool


def built_files(source: str) -> dict[str, BuiltFiles]:
    """By the key of each shard that an earlier build read or downloaded."""
    found = {}
    for claims in find_claims(f"sources/{source}"):
        if receipt := find_receipt(claims.job_id):
            shard = receipt.spec.get("shard", {"files": [receipt.spec]})
            origins = [f["remote"]["url"] if "remote" in f else f["path"] for f in shard["files"]]
            found[receipt.key] = BuiltFiles(origins, shard.get("is_bundle", False))
    return found


def _type_of(path: str, known_format: str) -> FileType:
    if not path.isascii() and re.search("[\ud800-\udfff]", path):
        raise ShardmillError(f"the name {os.fsencode(path)!r} is not UTF-8. Rename the file.")
    found = file_type(path, known_format)
    if not (kind := found.archive or found.format):
        raise ShardmillError(
            f"{path} is of an unknown type. Set `format` to {USUAL_NAMES}, or give a `reader`. Or "
            f"narrow the pattern to files that end in {', '.join(FORMATS | ARCHIVES)}, plain or "
            f"with {', '.join(COMPRESSIONS)}."
        )
    if found.compression and kind in RANDOM_ACCESS and kind != "python":
        raise ShardmillError(
            f"{path}: {kind} cannot be read through {found.compression}. Unpack it."
        )
    return found


def _name(stem: str, root: str) -> str:
    below = stem[len(root) + 1 :] if stem.startswith(f"{root}/") else os.path.relpath(stem, root)
    # A server or a dataset's card chooses these names, and none may lead out of the results.
    return escape("/".join(part for part in below.split("/") if part not in ("", ".", "..")))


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
