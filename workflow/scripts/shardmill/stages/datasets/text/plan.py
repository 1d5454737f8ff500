"""Plan a job for each shard or part, and one that accounts for them."""

from typing import Any

from shardmill.corpus.verdicts import SPLITS
from shardmill.jobs.job import Job, Needs
from shardmill.jobs.plan import Plan
from shardmill.stages.datasets.text.spec import CloseSpec, TextSpec
from shardmill.stages.mixes.spec import lines_path
from shardmill.stages.tokens.curation.spec import SETTLE_JOB
from shardmill.stages.tokens.plan import TEXT_BYTES_PER_MINUTE
from shardmill.stages.tokens.rereading import add_reading_needs
from shardmill.stages.tokens.spec import DECIDES_IDS, verdicts_path


def add_text_jobs(plan: Plan, name: str, file_format: str, sources: list[str]) -> None:
    def add(rule: str, key: str, title: str, step: str, spec: Any, **fields: Any) -> None:
        fields |= {"entry": f"datasets/{name}", "step": f"{__package__}.{step}"}
        plan.add(Job(rule=rule, key=name + key, title=title, spec=spec, **fields))

    def add_writer(origin: Job, key: str, needs: Needs) -> None:
        add(
            "write_text",
            f"/{origin.key}",
            f"Write the text of {origin.key} for the dataset {name}",
            "write:write_text",
            TextSpec(name, file_format, origin.id, key),
            needs=needs,
            kind=origin.kind,  # its worker has the filters' compiled code
            frozen=origin.frozen,
            stage="Write text",
            work=origin.work,
            threads=2,
            mem_mb=1000,
            parquet=origin.parquet,
            minutes=10 + origin.work // TEXT_BYTES_PER_MINUTE,
        )

    splits = list(SPLITS)
    for source in sources:
        for job in plan.judging.get(source, ()):
            needs = {job.id: [verdicts_path(job.id)]}
            add_reading_needs(needs, job, with_fields=True)
            if job.frozen:  # its files keep the counts of copies that they have
                needs.pop(SETTLE_JOB, None)
            # Only chats make the text depend on the tokenizer.
            add_writer(job, job.key, {n: used for n, used in needs.items() if used != DECIDES_IDS})
        if source not in plan.judging:
            splits = list(plan.token_shards[source])
            for part in (own for parts in plan.token_shards[source].values() for own in parts):
                job = plan.jobs[part.job]
                add_writer(job, part.key, {job.id: [lines_path(job.key)]})
    spec, mem_mb = CloseSpec(name, file_format, sources, splits), 500 + len(plan.jobs) // 100
    title = f"List the files for the dataset {name}"
    add("close_text", "", title, "ledger:close_text", spec, is_final=True, mem_mb=mem_mb)
