"""The sources' filters, with each model as a local path. A remote one is downloaded first."""

import os
from importlib.util import find_spec
from itertools import chain

from shardmill.config.model import Config
from shardmill.corpus.filters import Filter
from shardmill.corpus.shard import FileRange, Shard
from shardmill.errors import ShardmillError
from shardmill.fetch.download import DownloadSpec, get_whole
from shardmill.fetch.listing import DOWNLOADS, Listing
from shardmill.fetch.recorded import Record
from shardmill.fetch.remote import list_pattern
from shardmill.jobs.job import digest
from shardmill.network import require_client
from shardmill.urls import scheme_of

MODELS = "__models"  # their record and downloads go by this name, which no source can have


def remote_models(config: Config) -> list[str]:
    filters = (own.as_filter()[1] for source in config.sources.values() for own in source.filters)
    return sorted({own["model"] for own in filters if scheme_of(own.get("model", ""))})


class Models:
    def __init__(self, config: Config, is_trial: bool) -> None:
        self.listing = Listing([], {})
        self.files: dict[str, FileRange] = {}  # the remote ones, by the path of the download
        self._record, self._paths = Record(MODELS, is_trial), dict[str, str]()
        self.filters = {
            name: [self._localized(name, source.frozen, *own.as_filter()) for own in source.filters]
            for name, source in config.sources.items()
        }

    def megabytes(self, filters: list[Filter]) -> int:
        paths = {own["model"] for _, own in filters if "model" in own}
        files = (self.files.get(path) or FileRange(path=path, format="") for path in paths)
        return sum(file.stored_bytes() or 0 for file in files) // 10**6

    def _localized(
        self, source: str, is_frozen: bool, name: str, settings: dict[str, object]
    ) -> Filter:
        if "model" not in settings:
            return name, settings
        place, model = f"sources.{source}: the filter `{name}`", str(settings["model"])
        if not (is_frozen or find_spec("fasttext")):
            raise ShardmillError(
                f"{place} needs fastText. Run `pip install fasttext-predict`, or install Shardmill "
                "as `shardmill[fasttext]`."
            )
        if not scheme_of(model):
            if not (os.path.isfile(path := os.path.expanduser(model)) or is_frozen):
                raise ShardmillError(f"{place}: there is no file {model} under {os.getcwd()}.")
            return name, settings | {"model": path}
        try:
            self._paths[model] = self._paths.get(model) or self._list(model)
        except ShardmillError as error:
            raise ShardmillError(
                f"{place} cannot get its model: {error} Its `model` may also be a local file."
            ) from None
        return name, settings | {"model": self._paths[model]}

    def _list(self, url: str) -> str:
        require_client(url)
        if len(found := list_pattern(self._record, url)[1]) != 1:
            raise ShardmillError(f"{url} matches {len(found)} files, and not one.")
        name = f"{MODELS}/{digest(url)[:16]}"
        path, job = f"{DOWNLOADS}/{name}", f"download/{name}"
        self.files[path] = FileRange(path=path, format="", remote=found[0].remote, download=job)
        self.listing.shards.append(Shard(source=MODELS, name=name, files=(self.files[path],)))
        self.listing.addresses[job] = found[0].address
        return path

    def fetch_into(self, folder: str) -> None:
        """For a preview, which leaves nothing in results/."""
        for path, file in self.files.items():
            assert file.remote
            if not os.path.isfile(path):
                copy = f"{folder}/{os.path.basename(path)}"
                spec = DownloadSpec(MODELS, file.remote, copy)
                get_whole(spec, self.listing.addresses[file.download], copy)
                for _, settings in chain(*self.filters.values()):
                    if settings.get("model") == path:
                        settings["model"] = copy
