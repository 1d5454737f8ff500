"""Plan the sources: downloads, the tokenizer, and a job for each shard."""

import atexit
import os
import tempfile
from functools import partial
from itertools import chain

import msgspec

from shardmill.config.model import Config
from shardmill.corpus.filters import editors, reads
from shardmill.corpus.shard import FileRange, Shard
from shardmill.corpus.user_code import file_of
from shardmill.corpus.verdicts import SPLITS, ShardSpec, Validation
from shardmill.fetch.download import DownloadSpec
from shardmill.fetch.listing import Listing
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.plan import Plan, TokenShard
from shardmill.network import require_client
from shardmill.stages.tokens.curation.plan import Curation
from shardmill.stages.tokens.freeze import freeze_job
from shardmill.stages.tokens.models import MODELS, Models
from shardmill.stages.tokens.provenance import pin_job
from shardmill.stages.tokens.sources import list_benchmarks, other_readings
from shardmill.stages.tokens.spec import (
    DECIDES_CHATS,
    DECIDES_IDS,
    TOKENIZING,
    judging_rule,
    token_prefix,
)
from shardmill.tokenizer.frozen import FREEZE_JOB
from shardmill.urls import has_credentials, redact, scheme_of

TEXT_BYTES_PER_THREAD = 16 << 20  # with less, starting a thread's cache costs more than it gains
# `tokenizers` on one thread, since the engine is not known before the tokenizer is frozen.
TEXT_BYTES_PER_MINUTE = 100 << 20
COPY_BYTES_PER_MINUTE = 1 << 30  # on a slow shared disk
# How much text a byte of each kind of file holds, roughly. Used for threads and resources only.
_EXPANSION = {"gzip": 3, "zstd": 3, "xz": 4, "bz2": 4, "parquet": 2, "zip": 3}
_UNKNOWN_SIZE = 1 << 30


def add_jobs(plan: Plan, config: Config, listings: dict[str, Listing]) -> None:
    as_text, listed = config.written_as_text(), (s for own in listings.values() for s in own.shards)
    shards = [shard for shard in listed if shard.source in as_text or _is_used(shard, config)]
    if config.tokenizer:
        plan.add(freeze_job(config, listings))
    models = Models(config, plan.is_trial)
    _add_downloads(plan, models.listing.shards, {MODELS: models.listing}, "build/models")
    _add_downloads(plan, shards, listings)
    if pin := pin_job(listings):
        plan.add(pin)
    validation = Validation(**config.validation.model_dump())
    others = other_readings(config, shards, models.filters)
    curation = Curation(plan, config, partial(_shard_job, models, listings, tokenize=False))
    if benchmarks := list_benchmarks(config, plan.is_trial):
        items = {name: listing.shards for name, listing in benchmarks.items()}
        _add_downloads(plan, [*chain(*items.values())], benchmarks, "build/benchmarks")
        curation.add_index(items)
    curation.add_scans(shards, models.filters)
    for shard in shards:
        own = (others.get((shard.source, file), ()) for file in shard.files if others)
        tokenize, drops = config.is_tokenized(shard.source), curation.drops_for(shard)
        filters = models.filters[shard.source]
        spec = ShardSpec(shard, validation, [*chain(*own)], [*chain(*drops.values())], filters)
        if frozen := listings[shard.source].frozen:  # with readings that have since gone
            built = frozen.other_readings[shard.key]
            if {*spec.other_readings} <= {*built}:
                spec.other_readings = built
        if drops and filters:
            spec.filters, spec.screened = editors(filters), f"scan/{shard.key}"
            drops[spec.screened].append("verdicts")
        job = _shard_job(models, listings, spec, tokenize)
        job.needs |= drops
        plan.judging.setdefault(shard.source, []).append(job)
        plan.add(job)
        if tokenize:
            offered = plan.token_shards.setdefault(shard.source, {split: [] for split in SPLITS})
            for split, share in zip(SPLITS, (1 - validation.share, validation.share), strict=True):
                prefix, has_mask = token_prefix(split, job.key), shard.files[0].with_loss
                size = int(job.work * share)
                offered[split].append(TokenShard(job.key, prefix, job.id, size, has_mask))
    curation.add_lists([*chain(*plan.judging.values())])


def _is_used(shard: Shard, config: Config) -> bool:
    """Of a source that is not tokenized, only the subsets that a mix slices are read.

    If no mix does, `dedup.sources` may name it as text that other sources are not to repeat.
    """
    cuts = list(filter(None, (mix.slices.get(shard.source) for mix in config.mixes.values())))
    if not cuts and config.dedup and shard.source in (config.dedup.sources or ()):
        return True
    return config.is_tokenized(shard.source) or any(
        key in ("*", shard.subset) for cut in cuts for key in (*cut.train, *cut.test)
    )


def _shard_job(
    models: Models, listings: dict[str, Listing], spec: ShardSpec, tokenize: bool
) -> Job:
    files, readings = spec.shard.files, [*spec.shard.files, *spec.other_readings]
    needs: Needs = {file.download: [] for file in files if file.remote}
    used = reads(spec.filters)
    needs |= {models.files[path].download: [] for path in used if path in models.files}
    chats = any(file.may_hold_chats and file.tokenizer for file in readings)
    if chats or tokenize:
        needs[FREEZE_JOB] = DECIDES_CHATS if chats else DECIDES_IDS
    code = [file_of(name) for f in readings for name in (f.reader, f.transform) if name]
    code += [path for path in used if path not in models.files]
    frozen = spec.shard.source in listings and listings[spec.shard.source].frozen
    size = sum(_text_bytes(file, frozen.sizes if frozen else {}) for file in files)
    model_mb = 0 if frozen else models.megabytes(spec.filters)
    is_slow = tokenize or spec.filters
    return Job(
        rule=(rule := judging_rule(tokenize)),
        key=spec.shard.key,
        entry=f"sources/{spec.shard.source}",
        title=f"{'Tokenize' if tokenize else 'Count the rows of'} {spec.shard.title}",
        stage="Tokenize" if tokenize else "Read",
        step=f"shardmill.stages.tokens.tokenize:{rule}",
        spec=spec,
        version=2,
        needs=needs,
        reads=list(dict.fromkeys([*(file.path for file in files if not file.remote), *code])),
        frozen=spec.shard.source if frozen else "",
        kind=TOKENIZING,
        work=size,
        threads=1 + size // TEXT_BYTES_PER_THREAD if tokenize else 2,
        mem_mb=model_mb + (1500 if chats else 1000),  # chats load both engines
        parquet=[file.path for file in files if file.format == "parquet" and not frozen],
        minutes=10 + size // (TEXT_BYTES_PER_MINUTE if is_slow else COPY_BYTES_PER_MINUTE),
    )


def _text_bytes(file: FileRange, known: dict[str, int]) -> int:
    size = known[file.path] if file.path in known else file.stored_bytes()
    expansion = _EXPANSION.get(file.compression or file.archive or file.format, 1)
    return _UNKNOWN_SIZE if size is None else size * expansion


def _add_downloads(
    plan: Plan, shards: list[Shard], listings: dict[str, Listing], entry: str = ""
) -> None:
    addresses = {job: url for own in listings.values() for job, url in own.addresses.items()}
    needed = (url for own in listings.values() if not own.frozen for url in own.addresses.values())
    for example in {scheme_of(url): url for url in needed}.values():
        require_client(example)
    secret = {job: url for job, url in addresses.items() if has_credentials(url)}
    credentials = _hand_over(secret) if secret else ""
    for source, file in ((shard.source, file) for shard in shards for file in shard.files):
        if file.remote and file.download not in plan.jobs:
            hints = {"credentials": credentials} if file.download in secret else {}
            job = Job(
                rule="download",
                key=file.download.partition("/")[2],
                entry=entry or f"sources/{source}",
                title=f"Download {file.origin}",
                stage="Download",
                step="shardmill.fetch.download:download",
                spec=DownloadSpec(source, file.remote, file.path),
                hints=hints | {"address": redact(addresses[file.download])},
                frozen=source if source in listings and listings[source].frozen else "",
                kind="downloading",
                work=file.remote.size or 0,
                is_scratch=True,  # one that is deleted comes back only when a job has to read it
            )
            plan.add(job)


def _hand_over(addresses: dict[str, str]) -> str:
    """A file that only this user can read, outside the results, for as long as this run lasts."""
    descriptor, path = tempfile.mkstemp(prefix="shardmill-")
    atexit.register(os.unlink, path)
    with open(descriptor, "wb") as file:
        file.write(msgspec.json.encode(addresses))
    return path
