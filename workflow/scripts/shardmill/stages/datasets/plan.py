"""Plan each dataset's jobs: pack and pool the tails, or cut and join; then index."""

from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from typing import Any

import msgspec

from shardmill.config.datasets import DatasetConfig
from shardmill.config.model import Config
from shardmill.errors import ShardmillError, some
from shardmill.fetch.bundles import begins_bundle
from shardmill.fetch.listing import Listing
from shardmill.formats.catalog import FORMATS
from shardmill.formats.token_shard import endings
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.plan import TEXT_BYTES_PER_TOKEN, Plan, TokenShard
from shardmill.stages.datasets.spec import Dataset, IndexSpec, Input, JoinSpec, ShardsSpec
from shardmill.stages.datasets.text.plan import add_text_jobs
from shardmill.stages.tokens.plan import COPY_BYTES_PER_MINUTE

TEXT_BYTES_PER_JOIN = 512 << 20
MOST_JOINS = 256  # each reads the list of all the files
# Snakemake takes longer over a job than packing 10 MB does. So in a source with more shards than
# this, a job takes about 1 GiB of text, and a shard counts as at least 16 MiB.
MANY_SHARDS, PACK_BYTES = 1000, (1 << 30, 16 << 20)
_STEP_MODULES = {"pack": "pack", "pack_tails": "pack", "cut_files": "join", "join": "join"}


def add_jobs(plan: Plan, config: Config, listings: dict[str, Listing]) -> None:
    for name, settings in config.datasets.items():
        sources = sources_of(name, settings, config)
        if FORMATS[settings.format].is_text:
            add_text_jobs(plan, name, settings.format, sources)
            continue
        values = settings.model_dump() | {"name": name, "labels": settings.labels or None}
        values["packing"] = None if settings.packing == "concat" else settings.packing
        jobs = _DatasetJobs(plan, msgspec.convert(values, Dataset), sources)
        if settings.val_by_source:
            jobs.take_validation_by_source()
        if FORMATS[settings.format].packed:
            jobs.add_packing()
        else:
            jobs.add_joining()
        jobs.add_index(settings.weights)


def sources_of(name: str, settings: DatasetConfig, config: Config) -> list[str]:
    tokenized = config.usual_sources()
    choices = f"Choose from: {some([*tokenized, *config.mixes]) or 'nothing yet'}."
    sources = settings.from_ or tokenized
    if not sources:
        raise ShardmillError(f"datasets.{name} needs `from`: no source is tokenized. {choices}")
    for source in sources:
        if source in config.mixes:
            # Each holds out its own rows, which another may have among its training rows.
            if len(sources) > 1:
                raise ShardmillError(
                    f"datasets.{name}.from: the mix `{source}` must stand alone, or held-out "
                    "documents could be trained on. Put all that you want into one mix."
                )
            if settings.weights is not None:
                raise ShardmillError(
                    f"datasets.{name}.weights: `{source}` is a mix, so its shares are already "
                    "set. Change them in the mix."
                )
        elif source not in config.sources:
            raise ShardmillError(
                f"datasets.{name}.from: `{source}` is neither a source nor a mix. {choices}"
            )
        elif source not in tokenized and not FORMATS[settings.format].is_text:
            raise ShardmillError(
                f"datasets.{name}.from: `{source}` has `tokenize: false`, so it has no tokens. "
                "Remove that setting, or name a mix of it."
            )
    if settings.weights is not None and set(settings.weights) != set(sources):
        raise ShardmillError(
            f"datasets.{name}.weights must name each of its sources and no other: {some(sources)}. "
            "Use `from` to choose the sources."
        )
    return sources


def _optional_library(dataset: Dataset) -> str:
    """Its name and version, found without the time that importing it takes."""
    chosen = FORMATS[dataset.format]
    try:
        return f"{chosen.library} {version(chosen.library)}" if chosen.extra else ""
    except PackageNotFoundError:
        raise ShardmillError(
            f"datasets.{dataset.name} needs {chosen.library}, which is not installed. Run "
            f"`pip install {chosen.library}`, or install Shardmill as `shardmill[{chosen.extra}]`."
        ) from None


def _packed_together(text_bytes: dict[str, int]) -> Iterator[list[str]]:
    """The shards of each job. Whichever job packs a shard, its part is the same."""
    for _, own in groupby(text_bytes, lambda key: key.partition("/")[0]):
        keys, together = list(own), list[str]()
        for key in keys:
            stands_alone = len(keys) <= MANY_SHARDS
            if together and (stands_alone or begins_bundle(key, text_bytes[key], *PACK_BYTES)):
                yield together
                together = []
            together.append(key)
        yield together


class _DatasetJobs:
    def __init__(self, plan: Plan, dataset: Dataset, sources: list[str]) -> None:
        self._plan, self._dataset, self._sources = plan, dataset, sources
        self._format = FORMATS[dataset.format]
        self._library = _optional_library(dataset)
        self._inputs: list[Input] = []
        self._text_bytes: dict[str, int] = {}  # by prefix
        self._splits: dict[str, None] = {}
        for source in sources:
            for split, shards in plan.token_shards[source].items():
                self._take(source, split, shards)

    def take_validation_by_source(self) -> None:
        """For a mix, those of the shards that it draws on, which its training split leaves out."""
        plan, sources, members = self._plan, self._sources, None
        if selection := plan.jobs.get(f"select_rows/{sources[0]}"):
            members = {member.job for member in selection.spec.members}
            sources = list(dict.fromkeys(source for source, _ in selection.spec.labels))
        for source in sources:
            if source not in plan.token_shards:
                raise ShardmillError(
                    f"datasets.{self._dataset.name}: `val_by_source` needs the tokens of {source}. "
                    "Set `tokenize: true`."
                )
            shards = [
                s for s in plan.token_shards[source]["val"] if not members or s.job in members
            ]
            self._take(source, f"val-{source}", shards)

    def _take(self, source: str, split: str, shards: list[TokenShard]) -> None:
        self._splits[split], labels = None, bool(self._dataset.labels)
        for shard in shards:
            place = shard.key, shard.prefix, shard.job
            self._inputs.append(Input(source, split, *place, shard.has_mask and labels))
            self._text_bytes[shard.prefix] = shard.text_bytes

    def add_packing(self) -> None:
        dataset = self._dataset
        by_key: dict[str, list[Input]] = defaultdict(list)
        for shard in self._inputs:
            by_key[shard.key].append(shard)
        # The writer holds three copies of a chunk, and an object for each of its blocks.
        chunk_bytes = (dataset.blocks_per_chunk or 0) * (4 * (dataset.context_length or 0) + 200)
        mem_mb = self._format.library_mb + 3 * chunk_bytes // 10**6
        for keys in _packed_together({key: self._size(own) for key, own in by_key.items()}):
            inputs = [shard for key in keys for shard in by_key[key]]
            title = f"Pack {keys[0]}" + (f" and {len(keys) - 1:,} more" if keys[1:] else "")
            self._add_reader("pack", f"/{keys[0]}", title, inputs, self._size(inputs), mem_mb)
        if dataset.packing:
            return
        tails = len(self._inputs) * (dataset.context_length or 0) * TEXT_BYTES_PER_TOKEN
        work = min(tails, self._size(self._inputs)) + self._size(self._inputs) // 100
        self._add_reader("pack_tails", "", "Pack the tails", self._inputs, work, mem_mb)

    def add_joining(self) -> None:
        streams: dict[str, list[Input]] = defaultdict(list)
        for shard in self._inputs:
            streams[shard.source if self._format.blended else "all"].append(shard)
        file_bytes = (self._dataset.tokens_per_file or 0) * TEXT_BYTES_PER_TOKEN
        for stream, inputs in streams.items():
            tokens = f"the tokens of {stream}" if self._format.blended else "the tokens"
            size, title = self._size(inputs), f"Divide {tokens} into files"
            cut = self._add_reader("cut_files", f"/{stream}", title, inputs, size // 100, 500)
            # An estimate, since no token is counted yet. It decides who writes a file, not what.
            jobs = min(max(1, size // max(file_bytes, TEXT_BYTES_PER_JOIN)), MOST_JOINS)
            for job in range(jobs):
                title = f"Join {tokens}" + (f" ({job + 1} of {jobs})" if jobs > 1 else "")
                spec = JoinSpec(self._dataset, job, jobs)
                self._add("join", f"/{stream}/{job}", title, spec, size // jobs, needs={cut: []})

    def add_index(self, weights: dict[str, float] | None) -> None:
        spec = IndexSpec(self._dataset, self._sources, list(self._splits), weights)
        mem_mb = 500 + len(self._inputs) // 50
        self._add("index_dataset", "", "List the files", spec, 0, is_final=True, mem_mb=mem_mb)

    def _size(self, inputs: list[Input]) -> int:
        return sum(self._text_bytes[shard.prefix] for shard in inputs)

    def _add_reader(
        self, rule: str, key: str, title: str, inputs: list[Input], work: int, mem_mb: int
    ) -> str:
        needs = Needs()
        for shard in inputs:
            needs.setdefault(shard.job, []).extend(
                shard.prefix + end for end in endings(shard.has_mask)
            )
        spec, mem_mb = ShardsSpec(self._dataset, inputs), mem_mb + len(inputs) // 200
        return self._add(rule, key, title, spec, work, needs=needs, mem_mb=mem_mb)

    def _add(self, rule: str, key: str, title: str, spec: Any, work: int, **fields: Any) -> str:
        name = self._dataset.name
        job = Job(
            rule=rule,
            key=name + key,
            entry=f"datasets/{name}",
            title=f"{title} for the dataset {name}",
            stage="Pack" if rule in ("pack", "join") else "",
            step=f"shardmill.stages.datasets.{_STEP_MODULES.get(rule, 'ledger')}:{rule}",
            spec=spec,
            rerun_on=self._library,  # one index describes all parts, so one release writes them
            work=work,
            minutes=10 + work // COPY_BYTES_PER_MINUTE,
            **fields,
        )
        return self._plan.add(job)
