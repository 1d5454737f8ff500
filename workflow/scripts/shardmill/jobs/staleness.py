"""Decide which jobs have to run, by comparing the plan with the receipts and the files.

Snakemake's own tests miss an input replaced by an older file, a deleted result that no rule
declares, and any change of settings once `.snakemake/` is gone. So receipts decide, and Snakemake
is told the verdict.
"""

import os
from collections.abc import Callable

from shardmill.jobs.job import Job
from shardmill.jobs.receipt import (
    Read,
    Receipt,
    Written,
    file_sha256,
    find_receipt,
    upstream_digest,
)
from shardmill.paths import done_path, receipt_path

# A file that was touched or copied is hashed, so that it rebuilds nothing. Planning must stay
# quick, so past this many bytes a file is judged by its size and times.
REHASH_BYTES = 4 << 30

FORCED = "forced"


class _FileJudge:
    def __init__(self, trusting: bool = True) -> None:
        self._trusting = trusting
        self._budget = REHASH_BYTES
        self._hashes: dict[str, str] = {}

    def _has_hash(self, path: str, record: Read | Written, if_unknown: bool) -> bool:
        if not self._trusting:
            return False
        if path not in self._hashes and record.sha256 and record.bytes <= self._budget:
            self._budget -= record.bytes
            self._hashes[path] = file_sha256(path)
        return self._hashes[path] == record.sha256 if path in self._hashes else if_unknown

    def changed_input(self, receipt: Receipt) -> str | None:
        for path, record in receipt.read.items():
            status = os.stat(path)
            same_mtime = status.st_mtime_ns == record.mtime_ns
            untouched = same_mtime and status.st_ctime_ns == record.ctime_ns
            if status.st_size != record.bytes or not (
                untouched or self._has_hash(path, record, if_unknown=same_mtime)
            ):
                return path
        return None

    def damaged_result(self, receipt: Receipt) -> str | None:
        finished = os.stat(receipt_path(receipt.job)).st_mtime_ns
        for path, record in receipt.files.items():
            try:
                status = os.stat(path)
            except FileNotFoundError:
                return path
            if status.st_size != record.bytes or not (
                status.st_ctime_ns <= finished or self._has_hash(path, record, if_unknown=True)
            ):
                return path
        return None


def is_certainly_done(job: Job, upstream: str, skip_bad_rows: bool) -> bool:
    """Whether a job that is about to start has nothing to do. It hashes nothing, so doubt is no.

    A retry starts every job of a failed group again, and a job may outlive its Snakemake.
    """
    receipt = find_receipt(job.id)
    if not receipt or job.why == FORCED or (receipt.skipped_bad_rows and not skip_bad_rows):
        return False
    planned = (job.settings_digest(), job.recheck, upstream)
    judge = _FileJudge(trusting=False)
    return (receipt.settings, receipt.recheck, receipt.upstream) == planned and not (
        judge.changed_input(receipt) or judge.damaged_result(receipt)
    )


def mark_stale(
    jobs: dict[str, Job], skip_bad_rows: bool, is_forced: Callable[[Job, Receipt], bool]
) -> None:
    """Set `why` on each job that has to run. `jobs` lists every job after those it needs."""
    judge = _FileJudge()
    receipts = {job_id: find_receipt(job_id) for job_id in jobs}
    changing: set[str] = set()  # their output may differ, so every job after them runs too
    swept: set[str] = set()  # scratch jobs whose files are gone
    unswept: set[str] = set()  # entries with scratch files, which an interrupted build has left

    def reason_for_change(job: Job, receipt: Receipt) -> str:
        if receipt.settings != job.settings_digest():
            return "its settings or its list of inputs changed"
        job.earlier_notes = receipt.notes
        if is_forced(job, receipt):
            return FORCED
        if receipt.skipped_bad_rows and not skip_bad_rows:
            return "it skipped bad rows"
        if path := judge.changed_input(receipt):
            return f"{path} changed"
        needed = filter(None, map(receipts.get, job.needs))
        if not changing.isdisjoint(job.needs) or receipt.upstream != upstream_digest(needed):
            return "an earlier step changed"
        return ""

    for job in jobs.values():
        receipt = receipts[job.id]
        job.why = reason_for_change(job, receipt) if receipt else "not built yet"
        if job.why or not receipt:
            changing.add(job.id)
        elif receipt.recheck != job.recheck:
            job.why = "a library changed"
        elif job.scratch:
            if judge.damaged_result(receipt) or not swept.isdisjoint(job.needs):
                swept.add(job.id)
            elif receipt.files:
                unswept.add(job.entry)
        elif path := judge.damaged_result(receipt):
            job.why = f"{path} is missing or altered"
        elif job.closes and job.entry in unswept:
            job.why = "scratch files are left"
        if not job.why and not os.path.exists(done_path(job.id)):
            job.why = "it was interrupted"
    _mark_helpers(jobs, swept)


def _mark_helpers(jobs: dict[str, Job], swept: set[str]) -> None:
    """Add the sound jobs that must run for the sake of the stale ones."""
    # Snakemake orders a job only after its direct needs. A sound job between two stale ones
    # therefore runs too, or the later could start before the earlier has ended.
    behind_stale: set[str] = set()
    for job in jobs.values():
        if any(jobs[need].why or need in behind_stale for need in job.needs):
            behind_stale.add(job.id)
    for job in reversed(jobs.values()):
        if job.why and not job.closes:
            for need in job.needs:
                if not jobs[need].why and (need in swept or need in behind_stale):
                    jobs[need].why = "a later step needs it"

    active = {job.entry for job in jobs.values() if job.why}
    for job in jobs.values():
        follows_work = job.entry in active or (job.rule == "manifest" and active)
        if job.closes and follows_work and not job.why:
            job.why = "an earlier step runs"
