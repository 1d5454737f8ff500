"""What the Snakefile needs from the package: plain values for rules, with no Snakemake import."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from shardmill.config.load import resolve_config
from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import BuildSettings, write_plan
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.resources import fit_to_cluster
from shardmill.jobs.staleness import mark_stale
from shardmill.paths import PENDING, PLANNED, done_path
from shardmill.stages.planner import make_plan


def plan_build(
    values: Mapping[str, Any],
    config_files: Sequence[str | Path],
    draft: Path,
    cores: int,
    forced: Collection[str] | None,
    on_cluster: bool = False,
) -> dict[str, Job]:
    """Plan the jobs, mark the stale ones, and write all to `draft`, which a rule puts in force.

    `forced` holds the rules and files that the user wants rebuilt, or None for all. On a cluster,
    `cores` is the most that one submission may ask for.
    """

    def is_forced(job: Job, receipt: Receipt) -> bool:
        names = (job.rule, done_path(job.id), *receipt.files)
        return forced is None or any(name in forced for name in names)

    config, origin = resolve_config(values, config_files)
    settings = BuildSettings(config.bad_rows == "skip", origin, digest(config.model_dump()))
    plan = make_plan(config)
    mark_stale(plan.jobs, settings.skip_bad_rows, is_forced)
    if on_cluster:
        fit_to_cluster(plan, cores)
    else:
        plan.share_cores(cores)
    write_plan(str(draft), plan.jobs.values(), settings)
    if any(job.why for job in plan.jobs.values()) or not os.path.exists(PENDING):
        _renew_pending()
    return plan.jobs


def _renew_pending() -> None:
    os.makedirs(os.path.dirname(PENDING), exist_ok=True)
    Path(PENDING).write_text(os.urandom(8).hex())  # Snakemake compares small files by checksum
    Path(PLANNED).touch()  # if it were missing, Snakemake would start the sound jobs too
    earlier = os.path.getmtime(PENDING) - 2  # for coarse or skewed clocks
    os.utime(PLANNED, (earlier, earlier))
