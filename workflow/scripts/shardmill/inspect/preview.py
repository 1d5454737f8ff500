"""What a config would build, as the facts that `shardmill preview` prints."""

import os
import re
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tokenizers import Tokenizer

from shardmill.config.model import Config
from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import Listing, list_source
from shardmill.formats.catalog import FORMATS
from shardmill.inspect.sandbox import UncountedError, sandbox
from shardmill.jobs.claims import write_whole
from shardmill.jobs.job import Job
from shardmill.jobs.receipt import find_receipt
from shardmill.stages.mixes.budget import largest_budget
from shardmill.stages.mixes.draws import Draws
from shardmill.stages.mixes.spec import BudgetSpec
from shardmill.stages.planner import make_plan
from shardmill.stages.tokens.plan import validation_of
from shardmill.stages.tokens.sizes import Estimate, Estimator, Size
from shardmill.tokenizer.chat import Chat
from shardmill.tokenizer.freeze import frozen_files
from shardmill.tokenizer.frozen import FREEZE_JOB, PUBLISHED
from shardmill.tokenizer.spec import FreezeSpec

Facts = dict[str, Any]
SAMPLE_BYTES = 72 << 20  # of text, shared among the sources
SOURCE_BYTES = range(2 << 20, 32 << 20)
TOLERANCE = 0.1  # of an estimate; a budget this near to the limit may go either way
INDEX_BYTES = 20  # of a document in an .idx
ORIGIN_BYTES = 12
PARQUET_SHARE = 0.55  # of its text's size, with snappy
START_SECONDS, JOB_SECONDS, COPY_BYTES_PER_SECOND = 1.5, 0.25, 300e6


def forecast(config: Config, cores: int) -> Facts:
    os.environ |= {"FASTOKENS_BPE_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}  # for timing
    with sandbox() as folder:
        return _Forecast(config, folder).facts(cores)


class _Forecast:
    def __init__(self, config: Config, folder: str) -> None:
        self._config, self._folder = config, folder
        self._listings: dict[str, Listing] = {}
        self._estimates: dict[str, Estimate] = {}
        self._sizes: dict[str, Size | None] = {}  # of each source and mix
        self._problems: list[str] = []
        self._can_plan = True
        self._seconds = 0.0  # of reading and tokenizing

    def facts(self, cores: int) -> Facts:
        config = self._config
        facts: Facts = {"tokenizer": None, "sources": {}, "mixes": {}, "datasets": {}}
        facts |= {"download_bytes": None, "disk_bytes": None, "seconds": None, "cores": cores}
        if config.sources:
            facts["tokenizer"] = self._load_tokenizer()
            facts["sources"] = {name: self._source(name) for name in config.sources}
        try:
            if self._can_plan:
                plan = make_plan(config)  # for all that a build refuses before its first job
                facts["mixes"] = {name: self._mix(name) for name in config.mixes}
                facts["datasets"] = {name: self._dataset(name) for name in config.datasets}
                facts |= self._totals(facts, list(plan.jobs.values()), cores)
        except ShardmillError as error:
            self._problems.append(str(error))
        return facts | {"problems": self._problems}

    def _totals(self, facts: Facts, jobs: list[Job], cores: int) -> Facts:
        downloads = sum(job.spec.remote.size or 0 for job in jobs if job.rule == "download")
        made = [*facts["mixes"].values(), *facts["datasets"].values()]
        disk = [own.get("disk_bytes") for own in (*facts["sources"].values(), *made)]
        if not disk or None in disk:
            return {"download_bytes": downloads}
        copied = sum(own["disk_bytes"] for own in made)
        work = self._seconds + len(jobs) * JOB_SECONDS + copied / COPY_BYTES_PER_SECOND
        return {
            "download_bytes": downloads,
            "disk_bytes": sum(disk) + downloads,
            "seconds": round(START_SECONDS + work / cores, 1),
        }

    def _load_tokenizer(self) -> Facts:
        config = self._config
        assert config.tokenizer
        spec = msgspec.convert(config.tokenizer.model_dump(), FreezeSpec)
        built = find_receipt(FREEZE_JOB)
        pinned = built and built.spec == msgspec.to_builtins(spec) and built.notes["commit"]
        self._frozen, files = frozen_files(spec, pinned or spec.revision, [])
        for path, content in files.items():
            write_whole(f"{self._folder}/{path}", content)
        self._tokenizer = Tokenizer.from_file(str(Path(self._folder, PUBLISHED)))
        self._width = np.dtype(self._frozen.dtype).itemsize
        validation = validation_of(config)
        self._estimator = Estimator(validation, config.bad_rows == "skip", bool(config.mixes))
        frame = {
            role: [self._tokenizer.id_to_token(i) for i in getattr(self._frozen, f"{role}_ids")]
            for role in ("bos", "eos")
        }
        return msgspec.structs.asdict(self._frozen) | frame

    def _source(self, name: str) -> Facts:
        notes: list[str] = []
        budget = SAMPLE_BYTES // len(self._config.sources)
        budget = min(max(budget, SOURCE_BYTES.start), SOURCE_BYTES.stop)
        try:
            listing = self._listings[name] = self._list(name, notes)
            estimate = self._estimates[name] = self._estimator.estimate(listing, budget)
        except ShardmillError as error:
            self._can_plan &= name in self._listings
            self._problems.append(f"sources.{name}: {str(error).removeprefix(f'sources.{name}: ')}")
            return {}
        size = self._sizes[name] = None if notes else estimate.total
        if size and not size.documents:
            problem = "has no text" if estimate.exact else "has no text in any row that was sampled"
            self._problems.append(f"sources.{name} {problem}. Check its `files` and `text`.")
        facts = {
            "files": len(listing.shards),
            "sampled_files": estimate.sampled_files,
            "exact": estimate.exact,
            "notes": notes + estimate.notes,
            "example": estimate.example and self._example(*estimate.example),
        }
        if not size:
            return facts
        is_tokenized = self._config.sources[name].tokenize
        self._seconds += size.read_seconds + size.encode_seconds * is_tokenized
        return facts | {
            "documents": round(size.documents),
            "dropped": round(size.dropped),
            "text_bytes": round(size.text_bytes),
            "tokens": round(size.tokens),
            "val_tokens": round(size.val_tokens),
            "disk_bytes": round(self._stored(size)) * is_tokenized,
        }

    def _list(self, name: str, notes: list[str]) -> Listing:
        source, tokenizer = self._config.sources[name], self._config.tokenizer
        template = os.path.expanduser(tokenizer and tokenizer.chat_template or "")
        try:
            return list_source(name, source, template)
        except UncountedError:
            assert source.dataset
            self._can_plan = False
            notes.append(
                f"not estimated, nor are mixes and datasets: placing {source.dataset.split} means "
                "downloading its files to count their rows. The document is from the whole split"
            )
            whole = {"split": re.sub(r"\[.*?\](\(\w+\))?", "", source.dataset.split)}
            dataset = source.dataset.model_copy(update=whole)
            return list_source(name, source.model_copy(update={"dataset": dataset}), template)

    def _example(self, shard: Shard, row: int, text: str) -> Facts:
        """The document decoded from its ids, so that it shows what the tokenizer loses."""
        frozen, ids = self._frozen, self._estimator.encoder.encode([text]).ids.tolist()

        def role(position: int) -> str:
            if position < len(frozen.bos_ids) and ids[position] == frozen.bos_ids[position]:
                return "BOS"
            is_eos = ids[position] in frozen.eos_ids
            is_last = position >= len(ids) - len(frozen.eos_ids)
            return "EOS" if is_eos and (is_last or isinstance(text, Chat)) else ""

        parts = []
        for mark, positions in groupby(range(len(ids)), role):
            decoded = self._tokenizer.decode([ids[p] for p in positions], skip_special_tokens=False)
            parts.append(f"[{mark} {decoded}]" if mark else decoded)
        return {"file": shard.origin, "row": row, "ids": ids, "text": "".join(parts)}

    def _stored(self, size: Size) -> float:
        return size.tokens * self._width + size.documents * INDEX_BYTES

    def _mix(self, name: str) -> Facts:
        shards = {source: listing.shards for source, listing in self._listings.items()}
        spec = Draws(name, self._config, shards).spec()
        estimates = [self._estimates.get(source) for source, _ in spec.labels]
        found = [e and e.subsets.get(own[1]) for e, own in zip(estimates, spec.labels, strict=True)]
        facts: Facts = (
            {"budget": spec.tokens, "can_be_met": None} if isinstance(spec, BudgetSpec) else {}
        )
        if len(sizes := [size for size in found if size]) < len(found):
            return facts
        total = Size()
        if isinstance(spec, BudgetSpec):
            exact = all(estimate and estimate.exact for estimate in estimates)
            facts |= self._budget(spec, sizes, total, 0 if exact else TOLERANCE)
        else:
            for cut in spec.slices:
                size = sizes[cut.label]
                kept = 1 - size.val_tokens / max(size.tokens, 1) * (cut.split == "train")
                total.add(size, kept * len(cut.indices) / cut.pieces)
        if self._config.mixes[name].parquet:  # which means reading its sources again
            self._seconds += sum(size.read_seconds for size in sizes)
        if not all(member.tokenized for member in spec.members):
            self._seconds += total.encode_seconds
        self._sizes[name] = total
        disk = self._stored(total) + total.documents * ORIGIN_BYTES
        disk += total.text_bytes * PARQUET_SHARE * bool(self._config.mixes[name].parquet)
        return facts | {"tokens": round(total.tokens), "disk_bytes": round(disk)}

    def _budget(self, spec: BudgetSpec, sizes: list[Size], total: Size, doubt: float) -> Facts:
        available, weights = {}, {}
        for weight in spec.weights:
            own = [sizes[label] for label in weight.labels]
            available[weight.name] = round(sum(size.tokens - size.val_tokens for size in own))
            epochs = spec.tokens * weight.share / max(available[weight.name], 1)
            weights[weight.name] = {"available": available[weight.name], "epochs": epochs}
            for size in own:
                held_out = size.val_tokens / max(size.tokens, 1)
                total.add(size, epochs * (1 - held_out) + held_out)
        largest, scarce = largest_budget(spec, available)
        verdict = None if abs(spec.tokens - largest) < doubt * largest else spec.tokens <= largest
        if verdict is False:
            self._problems.append(
                f"mixes.{spec.mix}: a budget of {spec.tokens:,} tokens cannot be met: {scarce} "
                f"runs out at {'about ' * bool(doubt)}{largest:,}. Lower the budget or that "
                "source's weight, or raise `max_epochs`."
            )
        return {"can_be_met": verdict, "largest": largest, "scarce": scarce, "weights": weights}

    def _dataset(self, name: str) -> Facts:
        """Before `min_tokens` and `max_tokens`, so an upper bound."""
        settings, sources = self._config.datasets[name], self._config.sources
        names = settings.from_ or [source for source in sources if sources[source].tokenize]
        if len(sizes := list(filter(None, map(self._sizes.get, names)))) < len(names):
            return {"format": settings.format}
        tokens = sum(size.tokens for size in sizes)
        disk = 4 * tokens if FORMATS[settings.format].packed else sum(map(self._stored, sizes))
        return {"format": settings.format, "tokens": round(tokens), "disk_bytes": round(disk)}
