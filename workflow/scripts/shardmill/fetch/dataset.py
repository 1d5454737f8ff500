"""A `dataset:` as its files. `datasets` says which they are, and never reads or copies them."""

import dataclasses
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from shardmill.config.sources import DatasetSource
from shardmill.errors import ShardmillError
from shardmill.fetch.recorded import Record
from shardmill.fetch.remote import pinned
from shardmill.network import require_client, require_package
from shardmill.urls import HubFile, hub_file, scheme_of

# `datasets`' builder -> our reader.
BUILDERS = {"json": "json_any", "csv": "table", "text": "text"}
BUILDERS |= {"parquet": "parquet", "arrow": "arrow"}
# A builder's options that are applied here, or that leave the rows as they are.
_KNOWN_OPTIONS = {
    *("name", "version", "description", "data_dir", "data_files", "features", "columns"),
    *("chunksize", "batch_size", "block_size", "use_threads", "sep", "delimiter"),
}


class DatasetFiles(msgspec.Struct):
    root: str  # shards are named from here
    splits: dict[str, list[str]]  # paths or URLs, in the order of their rows
    settings: dict[str, Any]  # of each Shard
    declared_rows: dict[str, int] = {}  # by split, as the dataset's card gives them


def is_remote(dataset: DatasetSource) -> bool:
    remote = {bool(scheme_of(p)) for p in dataset.patterns() or [dataset.data_dir or ""]}
    if _hub_of(dataset):
        return True
    if len(remote) > 1:
        raise ShardmillError("`data_files` holds both paths and URLs. Make a source of each.")
    return remote == {True}


def _hub_of(dataset: DatasetSource) -> HubFile | None:
    path = dataset.path.removeprefix("hf://datasets/")
    if path == dataset.path and (path in BUILDERS or os.path.isdir(os.path.expanduser(path))):
        return None
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", path) or os.path.exists(path):
        raise ShardmillError(
            f"the dataset {dataset.path} is neither a Hub id nor a folder under {os.getcwd()}. "
            "For single files, use `files`."
        )
    return HubFile("dataset", path, dataset.revision or "", "")


def find_layout(record: Record, dataset: DatasetSource) -> DatasetFiles:
    require_package("datasets", "`dataset`")
    path, revision = os.path.expanduser(dataset.path), None
    root = "." if path in BUILDERS else os.path.normpath(path)
    if hub := _hub_of(dataset):
        root = pinned(record, hub.url(hub.revision.replace("/", "%2F")))
        _, path, revision, _ = hub_file(root) or hub
    elif dataset.revision:
        raise ShardmillError(f"`revision` is for Hub datasets, and {dataset.path} is local.")
    elif any(Path(path, name).exists() for name in ("state.json", "dataset_dict.json")):
        return _saved_layout(root, dataset)
    for pattern in dataset.patterns():
        require_client(pattern)
    return record.retrying(
        root if hub else dataset.path, lambda: _resolve(dataset, path, revision, root)
    )


def _resolve(dataset: DatasetSource, path: str, revision: str | None, root: str) -> DatasetFiles:
    import datasets
    from huggingface_hub.errors import LocalEntryNotFoundError

    datasets.disable_progress_bars()
    # Two more servers, which it would call even for local files, and whose answers are not needed.
    datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    with tempfile.TemporaryDirectory() as cache:  # an empty one: a stale copy must not answer
        try:
            builder = datasets.load_dataset_builder(
                path, dataset.name, dataset.data_dir, dataset.data_files, cache, revision=revision
            )
        except FileNotFoundError as error:
            # If the Hub fails to send the card, `datasets` says that it found no data file.
            hidden = error.__context__ and error.__context__.__context__
            if isinstance(hidden, LocalEntryNotFoundError):
                raise hidden from hidden.__cause__
            raise
    base = root if os.path.isdir(root) else "."
    splits = {
        str(split): [_as_written(file, base) for file in files]
        for split, files in builder.config.data_files.items()
    }
    # With other files than the card's, its counts do not apply.
    declared = {} if dataset.data_files or dataset.data_dir else builder.info.splits or {}
    rows = {str(split): info.num_examples for split, info in declared.items() if info.num_examples}
    return DatasetFiles(root, splits, _settings(builder.info.builder_name, builder.config), rows)


def _as_written(file: str, base: str) -> str:
    """`datasets` makes every path absolute, which would put this folder's name in the manifest."""
    if scheme_of(file):
        return file
    for folder in (base, "."):
        for prefix in (os.path.abspath(folder), os.path.realpath(folder)):
            if file.startswith(f"{prefix}/"):
                return os.path.normpath(folder + file.removeprefix(prefix))
    return file


def _settings(builder: str, config: Any) -> dict[str, Any]:
    if builder not in BUILDERS:
        raise ValueError(f"its files are {builder}. Name them in `files`, with a `reader`")
    settings: dict[str, Any] = {"format": BUILDERS[builder], "in_dataset": True}
    known = set(_KNOWN_OPTIONS)
    if builder == "csv" and len(config.sep) == 1:
        settings["delimiter"] = config.sep
    elif builder == "csv":
        known -= {"sep", "delimiter"}
    elif builder == "text" and config.sample_by in ("line", "document"):
        settings["per_line"] = config.sample_by == "line"
        known.add("sample_by")
    usual = type(config)()
    for option in (field.name for field in dataclasses.fields(config)):
        if option not in known and getattr(config, option) != getattr(usual, option):
            raise ValueError(
                f"its card sets `{option}`, which Shardmill does not apply. "
                "Name its files in `files`, with a `reader`"
            )
    return settings


def _saved_layout(root: str, dataset: DatasetSource) -> DatasetFiles:
    """What `save_to_disk` wrote. A lone Dataset answers to `train`."""
    if dataset.name or dataset.data_dir or dataset.data_files:
        raise ShardmillError(f"{root} was written by save_to_disk, so it takes only a `split`.")

    def listed(folder: str, file: str, key: str) -> Any:
        try:
            return json.loads(Path(folder, file).read_bytes())[key]
        except (OSError, ValueError, KeyError) as error:
            raise ShardmillError(f"{folder} is not a whole saved dataset ({error!r}).") from None

    if Path(root, "dataset_dict.json").exists():
        folders = {name: f"{root}/{name}" for name in listed(root, "dataset_dict.json", "splits")}
    else:
        folders = {"train": root}
    splits = {
        name: [f"{folder}/{f['filename']}" for f in listed(folder, "state.json", "_data_files")]
        for name, folder in folders.items()
    }
    return DatasetFiles(root, splits, {"format": "arrow", "in_dataset": True})
