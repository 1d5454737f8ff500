"""What the Snakefile needs from the package: plain values for its rules, and no Snakemake import."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import BuildSettings, planned_job, write_plan
from shardmill.jobs.receipt import Receipt
from shardmill.paths import PLAN, receipt_path

# Renewed whenever work is pending. That makes the plan out of date, and with it the stale jobs.
PENDING = ".snakemake/shardmill-pending"


class Build:
    """The plan in force. A cluster job reads it from disk and never lists the corpus."""

    def __init__(self, jobs: dict[str, Job] | None = None) -> None:
        self.job = cache(planned_job) if jobs is None else jobs.__getitem__

    def inputs(self, job_id: str) -> list[str]:
        return [PLAN, *map(receipt_path, self.job(job_id).needs)]


def start_build(
    values: Mapping[str, Any],
    config_files: Sequence[str | Path],
    draft: Path,
    cores: int,
    forced: Collection[str] | None,
) -> Build:
    """Plan the build, and write the plan to `draft`, which a rule then puts in force.

    `forced` holds the rules and files that the user wants rebuilt; None stands for all.
    """
    # Imported here, so that cluster jobs, which parse the Snakefile too, do not pay for them.
    from shardmill.config.load import resolve_config
    from shardmill.jobs.staleness import mark_stale
    from shardmill.planner import make_plan

    def is_forced(job: Job, receipt: Receipt) -> bool:
        names = (job.rule, receipt_path(job.id), *receipt.files)
        return forced is None or any(name in forced for name in names)

    config, origin = resolve_config(values, config_files)
    settings = BuildSettings(config.bad_rows == "skip", origin, digest(config.model_dump()))
    plan = make_plan(config)
    mark_stale(plan.jobs, settings.skip_bad_rows, is_forced)
    plan.share_cores(cores)
    write_plan(str(draft), plan.jobs.values(), settings)
    if any(job.why for job in plan.jobs.values()) or not os.path.exists(PENDING):
        _renew_pending()
    return Build(plan.jobs)


def _renew_pending() -> None:
    os.makedirs(os.path.dirname(PENDING), exist_ok=True)
    Path(PENDING).write_text(os.urandom(8).hex())  # Snakemake compares small files by checksum
    now = os.path.getmtime(PENDING)
    if os.path.exists(PLAN) and os.path.getmtime(PLAN) >= now:  # coarse or skewed clocks
        os.utime(PLAN, (now - 2, now - 2))
