"""What the Snakefile needs from the package: plain values for rules, with no Snakemake import."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from shardmill.config.load import resolve_config
from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import BuildSettings, write_plan
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.resources import fit_to_cluster
from shardmill.jobs.staleness import mark_stale
from shardmill.paths import PENDING, PLANNED, done_path
from shardmill.planner import make_plan


class Build:
    """Plans the build at once, and judges it on first use.

    `forced` gives the rules and files that the user wants rebuilt, or None for all. On a cluster,
    `cores` is the most that one submission may ask for.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        config_files: Sequence[str | Path],
        draft: Path,
        cores: int,
        forced: Callable[[], Collection[str] | None],
        on_cluster: bool = False,
    ) -> None:
        config, origin = resolve_config(values, config_files)
        self._settings = BuildSettings(
            config.bad_rows == "skip", origin, digest(config.model_dump())
        )
        self._plan = make_plan(config)
        self._draft, self._cores, self._forced = draft, cores, forced
        self._on_cluster = on_cluster

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """Also writes them to `draft`, which a rule then puts in force."""
        jobs, forced = self._plan.jobs, self._forced()

        def is_forced(job: Job, receipt: Receipt) -> bool:
            names = (job.rule, done_path(job.id), *receipt.files)
            return forced is None or any(name in forced for name in names)

        mark_stale(jobs, self._settings.skip_bad_rows, is_forced)
        if self._on_cluster:
            fit_to_cluster(self._plan, self._cores)
        else:
            self._plan.share_cores(self._cores)
        write_plan(str(self._draft), jobs.values(), self._settings)
        if any(job.why for job in jobs.values()) or not os.path.exists(PENDING):
            _renew_pending()
        return jobs


def _renew_pending() -> None:
    os.makedirs(os.path.dirname(PENDING), exist_ok=True)
    Path(PENDING).write_text(os.urandom(8).hex())  # Snakemake compares small files by checksum
    Path(PLANNED).touch()  # if it were missing, Snakemake would start the sound jobs too
    earlier = os.path.getmtime(PENDING) - 2  # for coarse or skewed clocks
    os.utime(PLANNED, (earlier, earlier))
