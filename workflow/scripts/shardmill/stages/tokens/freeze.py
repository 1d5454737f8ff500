"""Plan the job that freezes the tokenizer."""

import os
from importlib.metadata import PackageNotFoundError, version

import msgspec

from shardmill.config.model import Config
from shardmill.corpus.shard import Shard
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan
from shardmill.paths import TOKENIZER
from shardmill.stages.tokens.sources import reading
from shardmill.tokenizer.files import local_files
from shardmill.tokenizer.spec import FreezeSpec

# Sources past this many are compared by their own jobs, which is as safe and runs in parallel.
SAMPLED_SOURCES = 16


def add_jobs(plan: Plan, config: Config, shards: dict[str, list[Shard]]) -> None:
    assert config.tokenizer
    spec = msgspec.convert(config.tokenizer.model_dump(), FreezeSpec)
    # The others cannot be read before a download or the tokenizer itself, or run the user's code.
    firsts = [listed[0] for listed in shards.values()]
    sample = [shard for shard in firsts if not (reading(shard).needs or shard.reader)]
    template = [os.path.expanduser(spec.chat_template)] if spec.chat_template else []
    try:
        fastokens = version("fastokens")
    except PackageNotFoundError:
        fastokens = ""
    plan.add(
        Job(
            rule="freeze",
            key="tokenizer",
            entry="build/tokenizer",
            title=f"Freeze {spec.name} in {TOKENIZER}",
            step="shardmill.tokenizer.freeze:freeze",
            spec=spec,
            version=1,
            reads=list(dict.fromkeys(local_files(spec.name) + template)),
            # Agreement holds for the versions that were compared.
            recheck=f"tokenizers {version('tokenizers')}, fastokens {fastokens}",
            hints={
                "sample": sample[:SAMPLED_SOURCES],
                "fastokens": fastokens,
            },
            mem_mb=1500,
        )
    )
