"""The job that writes results/tokenizer/."""

import os
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import msgspec

from shardmill.config.model import Config
from shardmill.fetch.listing import Listing
from shardmill.jobs.job import Job
from shardmill.stages.tokens.spec import TOKENIZING
from shardmill.tokenizer.files import local_files
from shardmill.tokenizer.frozen import FreezeSpec

# Sources past this many are compared by their own jobs, which is as safe and runs in parallel.
SAMPLED_SOURCES = 16


def freeze_job(config: Config, listings: dict[str, Listing]) -> Job:
    assert config.tokenizer
    spec = msgspec.convert(config.tokenizer.model_dump(), FreezeSpec)
    reads = published = local_files(spec.name)
    if spec.chat_template:
        from shardmill.tokenizer.chat_template import load_template

        spec.chat_template = os.path.expanduser(spec.chat_template)
        load_template(spec.chat_template)  # for its checks
        reads = list(dict.fromkeys([*published, spec.chat_template]))
    # The others cannot be read before a download or the tokenizer itself, or run the user's code.
    firsts = (
        (name, listing.shards[0].files[0])
        for name, listing in listings.items()
        if not listing.frozen
    )
    sample = [(n, f) for n, f in firsts if not (f.remote or f.may_hold_chats or f.reader)]
    versions = {name: version(name) for name in ("tokenizers", "numba")}
    with suppress(PackageNotFoundError):
        versions["fastokens"] = version("fastokens")
    return Job(
        rule="freeze",
        key="tokenizer",
        entry="build/tokenizer",
        title=f"Freeze {spec.name}",
        step="shardmill.stages.tokens.tokenize:freeze",
        spec=spec,
        version=2,
        reads=reads,
        prefixes=[spec.name] if published else [],
        rerun_on=f"{spec.name} {versions}",  # agreement holds for the versions that were compared
        hints={"sample": dict(sample[:SAMPLED_SOURCES]), "versions": versions},
        kind="" if spec.trust_remote_code else TOKENIZING,  # the engine stays loaded
        warms_workers=True,
        mem_mb=1500,
    )
