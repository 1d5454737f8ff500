"""List each source's shards, plan their downloads, and say what a job that reads one depends on."""

import atexit
import os
import tempfile
from typing import NamedTuple

import msgspec

from shardmill.config.model import Config
from shardmill.config.sources import SourceConfig
from shardmill.corpus.shard import Shard
from shardmill.corpus.user_code import compile_checked, file_of
from shardmill.errors import ShardmillError
from shardmill.fetch.download import DownloadSpec
from shardmill.fetch.listing import Listing, NoMatchError, list_shards, list_source
from shardmill.fetch.network import require_client
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan
from shardmill.stages.tokens.provenance import PIN_JOB, PinSpec
from shardmill.stages.tokens.vanished import require_no_vanished
from shardmill.tokenizer.frozen import FREEZE_JOB
from shardmill.urls import has_credentials, hub_file, redact, scheme_of

# How much text a byte of each kind of file holds, roughly. Used for threads and resources only.
_EXPANSION = {"gzip": 3, "zstd": 3, "xz": 4, "bz2": 4, "parquet": 2}
_UNKNOWN_SIZE = 1 << 30


class Reading(NamedTuple):
    needs: list[str]  # jobs that must have run
    reads: list[str]  # the user's files, whose change makes the job stale
    text_bytes: int  # an estimate


def plan_sources(plan: Plan, config: Config) -> dict[str, list[Shard]]:
    chat_template = ""
    if config.tokenizer and config.tokenizer.chat_template:
        from shardmill.tokenizer.chat_template import load_template

        chat_template = os.path.expanduser(config.tokenizer.chat_template)
        load_template(chat_template)  # for its checks
    listings = {name: _list(name, source, chat_template) for name, source in config.sources.items()}
    for listing in listings.values():
        _add_downloads(plan, config, listing)
    _add_pin(plan, listings)
    return {name: listing.shards for name, listing in listings.items()}


def reading(shard: Shard) -> Reading:
    needs = [shard.download] * bool(shard.remote) + [FREEZE_JOB] * shard.may_hold_chats
    code = map(file_of, (shard.reader, shard.transform))
    reads = filter(None, ["" if shard.remote else shard.path, *code, shard.chat_template])
    size = shard.remote.size if shard.remote else os.path.getsize(shard.path)
    expansion = _EXPANSION.get(shard.compression or shard.format, 1)
    text_bytes = _UNKNOWN_SIZE if size is None else size * expansion
    return Reading(needs, list(dict.fromkeys(reads)), text_bytes)


def _list(name: str, source: SourceConfig, chat_template: str) -> Listing:
    try:
        for reference in filter(None, (source.reader, source.transform)):
            compile_checked(reference)
    except ShardmillError as error:
        raise ShardmillError(f"sources.{name}: {error}") from None
    try:
        listing = list_source(name, source, chat_template)
    except NoMatchError:
        # If the pattern matched before, naming the files that are gone says more.
        require_no_vanished(name, list_shards(name, source, missing_ok=True))
        raise
    require_no_vanished(name, listing.shards)
    return listing


def _add_downloads(plan: Plan, config: Config, listing: Listing) -> None:
    for example in {scheme_of(a): a for a in listing.addresses.values()}.values():
        require_client(example)
    secret = {key: a for key, a in listing.addresses.items() if has_credentials(a)}
    credentials = _hand_over(secret) if secret else ""
    for shard in listing.shards:
        if shard.remote and (address := listing.addresses.get(shard.key)) and _used(shard, config):
            job = Job(
                rule="download",
                key=shard.key,
                entry=f"sources/{shard.source}",
                title=f"Download {shard.origin}",
                step="shardmill.fetch.download:download",
                spec=DownloadSpec(shard.source, shard.remote, shard.path),
                version=1,
                hints={
                    "address": redact(address),
                    "credentials": credentials * (shard.key in secret),
                },
                scratch=True,  # one that is deleted comes back only when a job has to read it
            )
            plan.add(job)


def _used(shard: Shard, config: Config) -> bool:
    """Of a source that is not tokenized, only the subsets that a mix slices are read."""
    cuts = filter(None, (mix.slices.get(shard.source) for mix in config.mixes.values()))
    return config.sources[shard.source].tokenize or any(
        key in ("*", shard.subset) for cut in cuts for key in (*cut.train, *cut.test)
    )


def _hand_over(addresses: dict[str, str]) -> str:
    """A file that only this user can read, outside the results, for as long as this run lasts."""
    descriptor, path = tempfile.mkstemp(prefix="shardmill-")
    atexit.register(os.unlink, path)
    with open(descriptor, "wb") as file:
        file.write(msgspec.json.encode(addresses))
    return path


def _add_pin(plan: Plan, listings: dict[str, Listing]) -> None:
    commits = {}
    for name, listing in listings.items():
        if hubs := list(filter(None, map(hub_file, listing.addresses.values()))):
            commits[name] = {hub.repository: hub.revision for hub in hubs}
    if commits:
        rule, key = PIN_JOB.split("/")
        job = Job(
            rule=rule,
            key=key,
            entry="build/commits",
            title="Record the Hub commits",
            step="shardmill.stages.tokens.provenance:pin",
            spec=PinSpec(commits),
            version=1,
        )
        plan.add(job)
