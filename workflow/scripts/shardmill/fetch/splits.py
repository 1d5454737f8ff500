"""From a split such as `train[5%:10%]+test` to files and their rows, counting as few as it can."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from shardmill.config.sources import DatasetSource
from shardmill.corpus.filetypes import COMPRESSIONS
from shardmill.corpus.read import FileReader
from shardmill.corpus.shard import FileRange
from shardmill.errors import ShardmillError
from shardmill.fetch.dataset import DatasetFiles, find_layout, is_remote
from shardmill.fetch.download import DownloadSpec, get_whole
from shardmill.fetch.recorded import Record
from shardmill.fetch.remote import Listed, describe, location, pinned
from shardmill.network import REQUESTS_AT_ONCE, locate
from shardmill.paths import STATE
from shardmill.urls import is_http, scheme_of

_ENDLESS = 1 << 62


class UncountedError(Exception):
    """A trial cannot place a slice without downloading much of the dataset."""


class SplitFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file of a dataset, or some of its rows."""

    path: str  # or a remote file's `location`
    listed: Listed | None = None
    start: int = 0
    stop: int | None = None


class Selection(msgspec.Struct):
    root: str
    settings: dict[str, Any]
    pieces: list[SplitFile]


def select(record: Record, dataset: DatasetSource) -> Selection:
    """A local dataset is looked at afresh, since its files may have changed."""
    try:
        if not is_remote(dataset):
            return _select(record, dataset)
        question = ["dataset", dataset.model_dump()]
        return record.answer(question, Selection, lambda: _select(record, dataset))
    except ShardmillError as error:
        raise ShardmillError(f"sources.{record.source}: {error}") from None


def _select(record: Record, dataset: DatasetSource) -> Selection:
    layout = find_layout(record, dataset)
    split = "+".join(layout.splits) if dataset.split == "all" else dataset.split
    pieces = [piece for term in split.split("+") for piece in _term(record, layout, term.strip())]
    if not pieces:
        raise ShardmillError(f"the split {dataset.split} selects no rows.")
    root = location(layout.root).rstrip("/") if scheme_of(layout.root) else layout.root
    return Selection(root, layout.settings, pieces)


def _term(record: Record, layout: DatasetFiles, term: str) -> Iterator[SplitFile]:
    from datasets import ReadInstruction

    name = re.split(r"[\[(]", term)[0]
    if name not in layout.splits:
        raise ShardmillError(f"no split `{name}`; the splits are {', '.join(layout.splits)}.")
    files = _whole_files(record, layout.splits[name])
    rows_of = cache(partial(_count_rows, record, layout))
    total = _ENDLESS
    try:
        instruction = ReadInstruction.from_spec(term)
        if "%" in term or "-" in term:
            # A parquet file tells its count cheaply, which is surer than a card.
            is_parquet = layout.settings["format"] == "parquet"
            total = 0 if is_parquet else layout.declared_rows.get(name, 0)
            if not total:
                with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
                    list(threads.map(rows_of, set(files)))
                total = sum(map(rows_of, files))
        (span,) = instruction.to_absolute({name: total})
    except ValueError as error:
        raise ShardmillError(
            f"`{term}` is no split like train[:500] or train[5%:10%]: {error}"
        ) from None

    start, stop = span.from_, span.to
    first = 0  # the file's first row in the split
    for index, file in enumerate(files):
        if first >= stop or start >= stop:
            return
        if first >= start and stop == total:
            yield from files[index:]
            return
        rows = rows_of(file)
        if start < first + rows:
            end = stop - first if stop < first + rows else None
            yield replace(file, start=max(start - first, 0), stop=end)
        first += rows
    if total not in (first, _ENDLESS):
        raise ShardmillError(f"its card gives {name} {total:,} rows, but its files hold {first:,}.")


def _whole_files(record: Record, files: list[str]) -> list[SplitFile]:
    for file in files:
        if file.lower().endswith((".zip", ".tar", ".lz4")):
            remedy = ", with a `reader`" if file.lower().endswith(".lz4") else ""
            raise ShardmillError(f"{file} is an archive. Name it in `files`{remedy}.")
    if not any(map(scheme_of, files)):
        if gone := next((file for file in files if not os.path.isfile(file)), None):
            raise ShardmillError(f"{gone} is missing.")
        return [SplitFile(file) for file in files]
    # A Hub dataset's files come with its commit; hf:// URLs in `data_files` may not.
    urls = [url if re.search("@[0-9a-f]{40,64}/", url) else pinned(record, url) for url in files]
    return [SplitFile(location(listed.address), listed) for listed in describe(record, urls)]


def _count_rows(record: Record, layout: DatasetFiles, file: SplitFile) -> int:
    compression = COMPRESSIONS.get(os.path.splitext(file.path)[1].lower(), "")
    # With a transform, readers ask for no field. It is never called.
    source = FileRange(path=file.path, compression=compression, transform="-", **layout.settings)
    if file.listed:
        stamp: object = file.listed.remote
    else:
        status = os.stat(file.path)
        stamp = [file.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    question = ["rows", stamp, layout.settings, compression]
    return record.answer(question, int, lambda: _count(record, source, file.listed))


def _count(record: Record, source: FileRange, listed: Listed | None) -> int:
    if source.format == "parquet" and not (listed and is_http(listed.address)):
        address = listed.address if listed else source.path
        return record.retrying(address, lambda: _rows_in_footer(address))
    if not listed:
        return sum(len(rows.values) for rows in FileReader(source).file_rows())
    record.counting_bytes -= listed.remote.size or _ENDLESS
    if record.counting_bytes < 0:
        raise UncountedError
    if not record.is_trial:
        os.makedirs(STATE, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=None if record.is_trial else STATE) as folder:
        path = f"{folder}/counted"
        print(f"Counting the rows of {listed.remote.url} for a slice", file=sys.stderr)
        get_whole(DownloadSpec(record.source, listed.remote, path), listed.address, path)
        return _count(record, replace(source, path=path, remote=listed.remote), None)


def _rows_in_footer(address: str) -> int:
    import pyarrow.parquet as pq

    if not scheme_of(address):
        return int(pq.read_metadata(address).num_rows)
    system, path = locate(address)
    with system.open(path, cache_type="none") as file:
        return int(pq.read_metadata(file).num_rows)
