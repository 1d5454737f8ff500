"""What the Snakefile needs from the package: plain values for rules, with no Snakemake import."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from shardmill.config.load import resolve_config
from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import BuildSettings, write_draft
from shardmill.jobs.receipt import Receipt
from shardmill.jobs.resources import fit_to_cluster
from shardmill.jobs.staleness import current_receipts, mark_stale
from shardmill.paths import MANIFEST_JOB, PENDING, PLAN, UNFINISHED, receipt_path
from shardmill.stages import homes, is_within
from shardmill.stages.foreign import require_no_foreign_data
from shardmill.stages.planner import make_plan
from shardmill.stages.tokens.frozen import require_no_work
from shardmill.stages.tokens.sources import advice_on, list_sources


class Request(NamedTuple):
    """What the command line asks for."""

    cores: int  # on a cluster, the most that one submission may ask for
    forced: Collection[str] | None = ()  # the rules and files to rebuild, or None for all
    on_cluster: bool = False
    limits_memory: bool = False
    sized: Collection[str] = ()  # the rules whose resources the user has set
    targets: Collection[str] = ()


class Build:
    """The planned jobs, each with its reason to start. A rule puts the `draft` in force."""

    def __init__(
        self, values: Mapping[str, Any], files: Sequence[str | Path], draft: Path, request: Request
    ) -> None:
        config, origin = resolve_config(values, files)
        listings = list_sources(config)
        self._plan = plan = make_plan(config, listings)
        retired = [claims for listing in listings.values() for claims in listing.superseded]
        self.jobs = plan.jobs
        receipts, renewed = current_receipts(plan.jobs)
        self.owners = {path: job for job, receipt in receipts.items() for path in receipt.files}

        def is_forced(receipt: Receipt) -> bool:
            names = (plan.jobs[receipt.job].rule, receipt_path(receipt.job), *receipt.files)
            return request.forced is None or any(name in request.forced for name in names)

        skip = config.bad_rows == "skip"
        mark_stale(
            plan.jobs,
            receipts,
            skip,
            is_forced,
            int(psutil.boot_time() * 1e9),
            lambda path: is_within(path, [*request.targets]),
        )
        require_no_work(plan, receipts)
        manifest = plan.jobs[MANIFEST_JOB]
        if renewed or retired or os.path.exists(UNFINISHED) or not os.path.exists(PLAN):
            manifest.reason = manifest.reason or "the build's records are to be renewed"
        if manifest.reason and MANIFEST_JOB in receipts:  # it tells more than later jobs can need
            manifest.rejected_run = receipts[MANIFEST_JOB].finished_ns
        for entry in dict.fromkeys(job.entry for job in plan.jobs.values() if job.reason):
            require_no_foreign_data(entry, self.owners)

        new = {job.entry for job in plan.jobs.values() if job.reason and job.id not in receipts}
        self.advice = list(
            advice_on({n: own for n, own in listings.items() if f"sources/{n}" in new})
        )
        # The plan and the manifest need little, so they borrow a worker of the nearest job.
        kinds = [job.kind for job in plan.jobs.values() if job.reason and job is not manifest]
        self.first_kind, manifest.kind = (kinds[0], kinds[-1]) if kinds else (manifest.kind,) * 2
        plan.set_priorities()
        if request.on_cluster or request.limits_memory:
            for job in plan.jobs.values():
                job.mem_mb += max(map(_page_mb, job.parquet), default=0) if job.reason else 0
        if request.on_cluster:
            fit_to_cluster(plan, request.cores, request.sized)
        else:
            plan.share_cores(request.cores)
            if not request.limits_memory:
                plan.foresee_workers(min(request.cores, os.cpu_count() or 1))
        settings = BuildSettings(skip, origin, digest(config.model_dump()), request.on_cluster)
        write_draft(str(draft), plan.jobs.values(), settings, renewed, retired)
        if manifest.reason or not os.path.exists(PENDING):
            _renew_pending()

    def makers(self, path: str) -> list[Job]:
        """The jobs after which a result or a folder of results is complete, if it is planned."""
        owner = self.jobs.get(self.owners.get(path, ""))
        for entry, jobs in self._plan.by_entry.items():
            if owner.entry == entry if owner else is_within(path, homes(entry)):
                return jobs[-1:] if jobs[-1].is_final else [owner] if owner else jobs
        return []


@cache
def _page_mb(path: str) -> int:
    from shardmill.corpus.readers.parquet import largest_page

    with suppress(OSError, ValueError):  # not downloaded yet, or its job will name the fault
        return 3 * largest_page(path) // 10**6  # pyarrow holds it twice, and then its rows
    return 0


def _renew_pending() -> None:
    os.makedirs(os.path.dirname(PENDING), exist_ok=True)
    Path(PENDING).write_text(os.urandom(8).hex())  # Snakemake compares small files by checksum
    planned = os.path.getmtime(PLAN) if os.path.exists(PLAN) else 0
    later = max(time.time(), planned) + 2  # for coarse or skewed clocks
    os.utime(PENDING, (later, later))
