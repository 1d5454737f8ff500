"""Plan each export: freeze its tokenizer, write its files, and balance them."""

import os
from importlib.metadata import version

import msgspec

from shardmill.config.exports import ExportConfig
from shardmill.config.model import Config
from shardmill.errors import ShardmillError
from shardmill.fetch.listing import Listing
from shardmill.formats.token_file import TokenFile
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.plan import Plan
from shardmill.paths import RESULTS, TOKENIZER
from shardmill.stages import as_result
from shardmill.stages.exports.spec import DecoderSpec, Export, ExportSpec, tokenizer_path
from shardmill.tokenizer.files import local_files
from shardmill.tokenizer.frozen import FREEZE_JOB, PUBLISHED

BYTES_PER_THREAD = 4 << 20
MOST_THREADS = 8  # part of the work holds the GIL, and each thread has its batch
BYTES_PER_MINUTE = 50 << 20  # `tokenizers` and zlib's level 9 on one thread


def add_jobs(plan: Plan, config: Config, listings: dict[str, Listing]) -> None:
    for name, entry in config.exports.items():
        prefix = _prefix(entry.megatron)
        export = msgspec.convert(entry.model_dump() | {"name": name, "megatron": prefix}, Export)
        steps = (entry.steps[0], entry.steps[1]) if entry.steps else None
        # Its tables are only a faster way to the text that this file gives.
        decoder = {plan.add(_decoder_job(plan, name, entry)): [tokenizer_path(name)]}
        if maker := _maker(plan, prefix):
            # Its rows cannot be counted yet, so the jobs check `steps`, and one job writes them all
            # if there are none.
            parts = export.files(steps, steps[1] * export.batch_size) if steps else [None]
            for part in parts:
                plan.add(_job(ExportSpec(export, part), decoder | maker[0], [], maker[1]))
        else:
            tokens = _open(export)
            for part in export.files(steps, tokens.rows):
                spans = tokens.spans(*export.row_range(part, tokens.rows))
                reads = [tokens.index.path, *(span.path for span in spans)]
                size = sum(span.stop - span.start for span in spans)
                plan.add(_job(ExportSpec(export, part, spans), decoder, reads, size))
        plan.add(
            Job(
                rule="close_export",
                key=name,
                entry=f"exports/{name}",
                title=f"Balance the export {name}",
                step="shardmill.stages.exports.ledger:close_export",
                spec=ExportSpec(export, steps),
                is_final=True,
            )
        )


def _prefix(megatron: str) -> str:
    path = os.path.expanduser(megatron)
    names_a_file = path.endswith((".idx", ".bin")) and not os.path.exists(f"{path}.idx")
    return path[:-4] if names_a_file else path


def _open(export: Export) -> TokenFile:
    try:
        tokens = TokenFile(export.megatron)
        tokens.check_first_rows()
    except (ShardmillError, OSError) as error:
        raise ShardmillError(f"exports.{export.name}: {error}") from None
    return tokens


def _maker(plan: Plan, prefix: str) -> tuple[Needs, int] | None:
    """The job of this build that writes the token file, and about how many bytes it will have."""
    path = as_result(prefix)
    for splits in plan.token_shards.values():
        for shard in (shard for listed in splits.values() for shard in listed):
            if shard.prefix == path:
                return {shard.job: [f"{path}.bin", f"{path}.idx"]}, shard.text_bytes // 2
    for job in plan.jobs.values():
        if job.is_final and path.startswith(f"{RESULTS}/{job.entry}/"):  # a dataset
            return {job.id: []}, sum(plan.jobs[need].work for need in job.needs)
    return None


def _decoder_job(plan: Plan, export: str, entry: ExportConfig) -> Job:
    spec = DecoderSpec(export=export, **entry.tokenizer.model_dump())
    frozen = f"{TOKENIZER}/{PUBLISHED}"
    made_here = FREEZE_JOB in plan.jobs and as_result(spec.name) in (TOKENIZER, frozen)
    reads = [] if made_here else local_files(spec.name)
    return Job(
        rule="freeze_decoder",
        key=export,
        entry=f"exports/{export}",
        title=f"Freeze {spec.name} for the export {export}",
        step="shardmill.stages.exports.freeze:freeze_decoder",
        spec=spec,
        needs={FREEZE_JOB: [frozen]} if made_here else {},
        reads=reads,
        prefixes=[spec.name] if reads else [],
        rerun_on=f"{spec.name} {version('tokenizers')}",  # the tables were proven against it
        warms_workers=True,
        mem_mb=1000,
    )


def _job(spec: ExportSpec, needs: Needs, reads: list[str], size: int) -> Job:
    export = spec.export
    label = export.label(spec.steps[0]) if spec.steps else "all"
    return Job(
        rule="export" if spec.steps else "export_all",
        key=f"{export.name}/{label}" if spec.steps else export.name,
        entry=f"exports/{export.name}",
        title=f"Export {export.megatron}, steps: {label}",
        stage="Export",
        step="shardmill.stages.exports.export:export_steps",
        spec=spec,
        needs=needs,
        reads=reads,
        prefixes=[export.megatron] if reads else [],
        work=size,
        threads=min(1 + size // BYTES_PER_THREAD, MOST_THREADS),
        mem_mb=1000,
        minutes=10 + size // BYTES_PER_MINUTE,
    )
