"""List each source's shards, and say what a job depends on when it reads one."""

import os
from typing import NamedTuple

from shardmill.config.model import Config
from shardmill.config.sources import SourceConfig
from shardmill.jobs.plan import Plan
from shardmill.sources.listing import NoMatchError, list_shards
from shardmill.sources.shard import Shard
from shardmill.sources.vanished import require_no_vanished

# How much text a byte of each kind of file holds, roughly. Used for threads and resources only.
_EXPANSION = {"gzip": 3, "zstd": 3, "xz": 4, "bz2": 4, "parquet": 2}


class Reading(NamedTuple):
    needs: list[str]  # jobs that must have run
    reads: list[str]  # the user's files, whose change makes the job stale
    text_bytes: int  # an estimate


def plan_sources(plan: Plan, config: Config) -> dict[str, list[Shard]]:
    return {name: _shards_of(name, source) for name, source in config.sources.items()}


def reading(shard: Shard) -> Reading:
    expansion = _EXPANSION.get(shard.compression or shard.format, 1)
    return Reading([], [shard.path], os.path.getsize(shard.path) * expansion)


def _shards_of(name: str, source: SourceConfig) -> list[Shard]:
    try:
        shards = list_shards(name, source)
    except NoMatchError:
        # If the pattern matched before, naming the files that are gone says more.
        require_no_vanished(name, list_shards(name, source, missing_ok=True))
        raise
    require_no_vanished(name, shards)
    return shards
