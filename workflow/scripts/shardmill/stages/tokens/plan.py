"""Plan one tokenizing job for each shard."""

import msgspec

from shardmill.config.model import Config
from shardmill.corpus.shard import Shard
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan, TokenShard
from shardmill.stages.tokens.sources import reading
from shardmill.stages.tokens.spec import SPLITS, TokenizeSpec, Validation, token_prefix
from shardmill.tokenizer.frozen import FREEZE_JOB

TEXT_BYTES_PER_THREAD = 16 << 20  # with less, starting a thread's cache costs more than it gains
# `tokenizers` on one thread, since the engine is not known before the tokenizer is frozen.
TEXT_BYTES_PER_MINUTE = 100 << 20


def validation_of(config: Config) -> Validation:
    return msgspec.convert(config.validation.model_dump(), Validation)


def add_jobs(plan: Plan, config: Config, shards: dict[str, list[Shard]]) -> None:
    validation = validation_of(config)
    held_out = validation.fraction or (1 / validation.every if validation.every else 0)
    for name, source in config.sources.items():
        if not source.tokenize:
            continue
        plan.token_shards[name] = {split: [] for split in SPLITS}
        for shard in shards[name]:
            job = _job(TokenizeSpec(shard, validation))
            plan.add(job)
            for split, share in zip(SPLITS, (1 - held_out, held_out), strict=True):
                made = TokenShard(
                    shard.key, token_prefix(split, shard.key), job.id, int(job.work * share)
                )
                plan.token_shards[name][split].append(made)


def _job(spec: TokenizeSpec) -> Job:
    shard = spec.shard
    needs, reads, text_bytes = reading(shard)
    return Job(
        rule="tokenize",
        key=shard.key,
        entry=f"sources/{shard.source}",
        title=f"Tokenize {shard.origin}",
        step="shardmill.stages.tokens.tokenize:tokenize",
        spec=spec,
        version=1,
        needs=list(dict.fromkeys([FREEZE_JOB, *needs])),
        reads=reads,
        work=text_bytes,
        threads=1 + text_bytes // TEXT_BYTES_PER_THREAD,
        mem_mb=1500 if shard.may_hold_chats else 1000,  # chats load both engines
        minutes=10 + text_bytes // TEXT_BYTES_PER_MINUTE,
    )
