"""From a config to the list of jobs. Each stage's `add_jobs` extends the plan."""

from importlib import import_module

from shardmill import manifest
from shardmill.config.model import Config
from shardmill.jobs.plan import Plan
from shardmill.stages.tokens import freeze as tokenizer
from shardmill.stages.tokens import plan as tokens
from shardmill.stages.tokens.sources import plan_sources

# Config sections, each planned by shardmill.<section>.plan. Only those in use are imported.
LATER_STAGES = ("mixes", "datasets", "exports")


def make_plan(config: Config) -> Plan:
    plan = Plan()
    shards = plan_sources(plan, config)
    if shards:
        tokenizer.add_jobs(plan, config, shards)
        tokens.add_jobs(plan, config, shards)
    for section in LATER_STAGES:
        if getattr(config, section):
            import_module(f"shardmill.{section}.plan").add_jobs(plan, config, shards)
    manifest.add_job(plan, config.model_dump(mode="json", by_alias=True))
    return plan
