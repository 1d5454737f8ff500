"""From a config to the list of jobs. Each stage's `add_jobs` extends the plan."""

from importlib import import_module

from shardmill import manifest
from shardmill.config.model import Config
from shardmill.config.sources import SourceConfig
from shardmill.jobs.plan import Plan
from shardmill.sources.listing import NoMatchError, list_shards
from shardmill.sources.shard import Shard
from shardmill.sources.vanished import require_no_vanished
from shardmill.tokenizer import plan as tokenizer
from shardmill.tokens import plan as tokens

# Config sections, each planned by shardmill.<section>.plan. Only those in use are imported.
LATER_STAGES: tuple[str, ...] = ()


def make_plan(config: Config) -> Plan:
    plan = Plan()
    shards = {name: _shards_of(name, source) for name, source in config.sources.items()}
    if shards:
        tokenizer.add_jobs(plan, config, shards)
        tokens.add_jobs(plan, config, shards)
    for section in LATER_STAGES:
        if getattr(config, section):
            import_module(f"shardmill.{section}.plan").add_jobs(plan, config, shards)
    manifest.add_job(plan, config.model_dump(mode="json", by_alias=True))
    return plan


def _shards_of(name: str, source: SourceConfig) -> list[Shard]:
    try:
        shards = list_shards(name, source)
    except NoMatchError:
        # If the pattern matched before, naming the files that are gone says more.
        require_no_vanished(name, list_shards(name, source, missing_ok=True))
        raise
    require_no_vanished(name, shards)
    return shards
