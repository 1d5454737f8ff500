"""List each source's shards, and find the files that several sources read."""

import os
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

import msgspec
from msgspec.structs import replace

from shardmill.config.model import Config
from shardmill.config.sources import SourceConfig
from shardmill.corpus.filters import Filter, editors
from shardmill.corpus.shard import FileRange, Shard
from shardmill.corpus.user_code import compile_checked
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import Listing, NoMatchError, list_source
from shardmill.fetch.recorded import Record
from shardmill.stages import STAGES, as_result, homes, is_within
from shardmill.stages.tokens.frozen import frozen_listing
from shardmill.stages.tokens.vanished import require_no_vanished
from shardmill.urls import scheme_of

MANY_SHARDS, TINY_BYTES = 200, 500_000


def list_sources(config: Config) -> dict[str, Listing]:
    return {name: checked_listing(Record(name), config) for name in config.sources}


def list_benchmarks(config: Config, is_trial: bool) -> dict[str, Listing]:
    """Their records and downloads go by `_name`, which no source can have."""
    listings = {}
    for name, benchmark in config.decontaminate.items():
        try:
            _require_valid_code(benchmark)
            listing = list_source(Record(f"_{name}", is_trial=is_trial), benchmark)
            listings[name] = _for_tokenizer(listing, config)
        except ShardmillError as error:
            cause = str(error).removeprefix(f"sources._{name}: ")
            raise ShardmillError(f"decontaminate.{name}: {cause}") from None
    return listings


def checked_listing(record: Record, config: Config) -> Listing:
    name, source = record.source, config.sources[record.source]
    if source.frozen:
        return _for_tokenizer(frozen_listing(name, config), config, name in config.with_loss())
    named = [source.dataset.path, *source.dataset.patterns()] if source.dataset else source.files
    _require_no_result(name, config, {path for path in named or () if not scheme_of(path)})
    try:
        listing = list_source(record, source)
    except NoMatchError:
        # If the pattern matched before, naming the files that are gone says more.
        require_no_vanished(name, list_source(record, source, missing_ok=True).shards)
        raise
    files = (file for shard in listing.shards for file in shard.files if not file.remote)
    _require_no_result(name, config, {os.path.dirname(file.path) for file in files})
    superseded = require_no_vanished(name, listing.shards)
    try:
        _require_valid_code(source)
    except ShardmillError as error:
        raise ShardmillError(f"sources.{name}: {error}") from None
    listing = _for_tokenizer(listing, config, with_loss=name in config.with_loss())
    return listing._replace(superseded=superseded)


def _for_tokenizer(listing: Listing, config: Config, with_loss: bool = False) -> Listing:
    """With no tokenizer, no template renders chats, not even one that an earlier build left."""
    has_chats = any(own.files[0].may_hold_chats for own in listing.shards[:1])
    if not (with_loss or (has_chats and not config.tokenizer)):
        return listing
    change: dict[str, Any] = {"with_loss": True} if with_loss else {"tokenizer": ""}
    files = (tuple(replace(file, **change) for file in own.files) for own in listing.shards)
    shards = [replace(shard, files=own) for shard, own in zip(listing.shards, files, strict=True)]
    return listing._replace(shards=shards)


def advice_on(listings: dict[str, Listing]) -> Iterator[str]:
    for name, listing in listings.items():
        files = [own.files[0] for own in listing.shards if not (own.is_bundle or listing.frozen)]
        sizes = [file.stored_bytes() or 0 for file in files[:: 1 + len(files) // 1000]]
        if len(files) >= MANY_SHARDS and median(sizes) < TINY_BYTES:
            yield (
                f"sources.{name} has {len(files):,} small files, and starting a job for each takes "
                "longer than reading it. `bundle: true` joins them into larger shards."
            )


def _require_valid_code(source: SourceConfig) -> None:
    checks = (own.as_filter()[1].get("function") for own in source.filters)
    for reference in filter(None, (source.reader, source.transform, *checks)):
        compile_checked(reference)


def _require_no_result(source: str, config: Config, paths: set[str]) -> None:
    own = [
        home for key in STAGES for name in getattr(config, key) for home in homes(f"{key}/{name}")
    ]
    for path in paths:
        if is_within(as_result(path), own):
            raise ShardmillError(
                f"sources.{source} reads {path}, which this build writes. It would be planned from "
                "files that are about to change. Build it in another --directory."
            )


def other_readings(
    config: Config, shards: list[Shard], filters: dict[str, list[Filter]]
) -> dict[tuple[str, FileRange], list[FileRange]]:
    """For each source's range whose file is also read as other texts, those readings."""
    by_file: dict[object, dict[tuple[str, FileRange], FileRange]] = defaultdict(dict)
    edits = {name: msgspec.json.encode(editors(own)).decode() for name, own in filters.items()}
    edits = {name: "" if own == "[]" else own for name, own in edits.items()}
    for shard in shards if len(config.sources) > 1 else ():
        for file in (file for file in shard.files if not file.reader):  # its rows are its own
            by_file[_identity(file)][shard.source, file] = replace(file, edits=edits[shard.source])
    has_test = any(cut.test for mix in config.mixes.values() for cut in mix.slices.values())
    found = {}
    for readings in (readings for readings in by_file.values() if len(readings) > 1):
        if has_test or config.validation.fraction or config.validation.every:
            _require_same_rows({file: source for source, file in readings})
        for key, file in readings.items() if config.validation.fraction else ():
            place = {"path": file.path, "remote": file.remote, "download": file.download}
            others = dict.fromkeys(replace(other, **place) for other in readings.values())
            found[key] = [other for other in others if _wording(other) != _wording(file)]
    return found


def _identity(file: FileRange) -> object:
    if file.remote:
        return file.remote.url
    if not os.path.exists(file.path):  # of a frozen source
        return file.path
    status = os.stat(file.path)  # no device, since one disk may be mounted twice
    return status.st_ino, status.st_size, status.st_mtime_ns


def _wording(file: FileRange) -> FileRange:
    """Equal for ranges that give a row the same text."""
    json = {"format": "json_any"} if file.format == "json_lines" else {}
    return replace(file, start=0, stop=None, in_dataset=False, with_loss=False, **json)


def _cut(file: FileRange) -> object:
    """Equal for ranges that number a file's rows alike."""
    lines = (file.per_line, file.in_dataset, None if file.separator is False else file.separator)
    kind = _wording(file).format
    return kind, file.members, file.rows, lines if kind in ("text", "") else ()


def _require_same_rows(readings: dict[FileRange, str]) -> None:
    cuts = {_cut(file): source for file, source in readings.items()}
    if len(cuts) > 1:
        raise ShardmillError(
            f"the sources {' and '.join(cuts.values())} cut {next(iter(readings)).origin} into "
            "different rows, so one could train on what the other holds out. Read it in one way, "
            "or hold nothing out."
        )
