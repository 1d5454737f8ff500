"""Decide which jobs have to start, by comparing the plan with the receipts and the files.

Snakemake's own tests miss an input replaced by an older file, an altered result, and any change of
settings once `.snakemake/` is gone. So receipts decide, and Snakemake is told the outcome.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from shardmill.jobs.claims import write_whole
from shardmill.jobs.files import FileChecker, FileRecord, written_just_before
from shardmill.jobs.job import FORCED, UPSTREAM, Job
from shardmill.jobs.receipt import Receipt, find_receipt, respelled, upstream_digest
from shardmill.paths import HASHES

REHASH_BYTES = 4 << 30  # that one plan spends on files that were touched or copied


def own_change(job: Job, receipt: Receipt, files: FileChecker, skip_bad_rows: bool) -> str:
    """What may give the job another result, apart from the jobs before it."""
    if not receipt.has_settings_of(job) or list(receipt.read) != job.reads:
        return "its settings or its list of inputs changed"
    if job.frozen:
        return ""
    if receipt.skipped_bad_rows and not skip_bad_rows:
        return "it skipped bad rows"
    path = files.first_changed(receipt.read | receipt.opened, are_inputs=True)
    return path and f"{path} changed"


def current_receipts(jobs: Mapping[str, Job]) -> tuple[dict[str, Receipt], list[Receipt]]:
    """The receipts in the plan's format and paths, and those of them that are not yet stored so."""
    stored = {job_id: receipt for job_id in jobs if (receipt := find_receipt(job_id))}
    receipts = {job_id: respelled(receipt, jobs[job_id]) for job_id, receipt in stored.items()}
    for job_id, receipt in receipts.items():
        job = jobs[job_id]
        # A frozen job lets go of a need that it could follow only by reading its files again.
        lets_go = job.frozen and job.needs.keys() < receipt.needs.keys()
        lets_go = lets_go and receipt.has_settings_of(job)
        if not (receipt.format == 1 or lets_go) or receipt.is_outdated:
            continue
        if receipt.upstream == upstream_digest(receipt.needs, stored.get):
            same = {"version": job.version, "needs": job.needs, "prefixes": job.prefixes}
            upstream = upstream_digest(job.needs, stored.get)
            receipts[job_id] = replace(receipt, format=2, upstream=upstream, **same)
    return receipts, [
        receipt for receipt in receipts.values() if receipt is not stored[receipt.job]
    ]


def mark_stale(
    jobs: Mapping[str, Job],
    receipts: Mapping[str, Receipt],
    skip_bad_rows: bool,
    is_forced: Callable[[Receipt], bool],
    boot_ns: int,
    is_wanted: Callable[[str], bool],
) -> None:
    """Set `reason` on each job that has to start. `jobs` lists every job after those it needs."""
    files, remembered = _remembering_checker(receipts, boot_ns)
    changing: set[str] = set()  # their output may differ, so every job after them starts too
    swept: set[str] = set()  # scratch jobs whose files are gone
    unswept: set[str] = set()  # entries with scratch files, which an interrupted build has left

    def reason_to_change(job: Job, receipt: Receipt) -> str:
        if receipt.is_outdated:
            return "an upgrade changed how it works"
        if reason := own_change(job, receipt, files, skip_bad_rows):
            return reason
        if receipt.upstream != upstream_digest(job.needs, receipts.get):
            return "its input changed"
        return "" if changing.isdisjoint(job.needs) else UPSTREAM

    for job_id, job in jobs.items():
        receipt = receipts.get(job_id)
        job.reason = reason_to_change(job, receipt) if receipt else "not built yet"
        if receipt and is_forced(receipt) and not job.frozen:
            job.rejected_run = receipt.finished_ns
            job.reason = job.reason if job.has_own_reason else FORCED
        if job.reason:
            changing.add(job_id)
        if not receipt:
            continue
        damaged = files.first_changed(receipt.present, are_inputs=False)
        if job.is_scratch and (damaged or not swept.isdisjoint(job.needs)):
            swept.add(job_id)
        elif damaged:
            job.rejected_run = receipt.finished_ns
            if not job.has_own_reason:
                job.reason = f"{damaged} is missing or altered"
        elif job.is_scratch and receipt.files:
            unswept.add(job.entry)
        if not job.reason and receipt.rerun_on != job.rerun_on:
            job.reason = "a library or a name changed"
        if not job.reason and job.is_final and job.entry in unswept:
            job.reason = "scratch files are left"
    _restore_freed(jobs, receipts, is_wanted)
    _restore_scratch(jobs, receipts, swept)
    # Snakemake has a job wait only for its direct needs, but later jobs read through some.
    awaited = {n for job in jobs.values() if job.reason and not job.is_final for n in job.needs}
    for job_id, job in jobs.items():
        relays = job.is_final or (job_id in awaited and not (job.reason or receipts[job_id].files))
        if relays and not job.reason and any(jobs[need].reason for need in job.needs):
            job.reason = "an earlier step runs"
    if files.hashed != remembered:
        with suppress(OSError):  # a dry run needs no right to write
            write_whole(HASHES, msgspec.json.encode((boot_ns, files.hashed)))


def _restore_freed(
    jobs: Mapping[str, Job], receipts: Mapping[str, Receipt], is_wanted: Callable[[str], bool]
) -> None:
    """Have the freed files made again that are targets, or that an entry with work may read."""
    makers = {path: jobs[own.job] for own in receipts.values() for path in own.freed}
    if not makers:
        return
    working = {j.entry for j in jobs.values() if j.has_own_reason and not j.is_final}
    used = {
        job.id: [
            path for need, names in job.needs.items() for path in names or _freed(receipts, need)
        ]
        for job in jobs.values()
        if not job.is_final
    }
    wanted = {path for job_id in used if jobs[job_id].entry in working for path in used[job_id]}
    for path, maker in makers.items():
        if path in wanted or is_wanted(path):
            maker.reason = "a later step needs it"
            maker.rejected_run = receipts[maker.id].finished_ns
    for job_id, paths in used.items():
        paths = [*paths, *_freed(receipts, job_id)]
        jobs[job_id].freed = [p for p in paths if p in makers and not makers[p].rejected_run]


def _freed(receipts: Mapping[str, Receipt], job_id: str) -> list[str]:
    return receipts[job_id].freed if job_id in receipts else []


def _restore_scratch(
    jobs: Mapping[str, Job], receipts: Mapping[str, Receipt], swept: set[str]
) -> None:
    """Have the scratch files made again that a job may have to read.

    An entry's first scratch job needs all that the others need. So if they start only for the sake
    of an earlier step, either all of them have work or none has.
    """
    working = {job.entry for job in jobs.values() if job.has_own_reason}
    for job in reversed(list(jobs.values())):
        for need in swept.intersection(job.needs) if job.reason and not job.is_final else ():
            if jobs[need].frozen and not jobs[need].needs:  # only the source could give it again
                continue
            if not jobs[need].reason or jobs[need].entry in working:
                jobs[need].reason = jobs[need].reason or "a later step needs it"
                jobs[need].rejected_run = receipts[need].finished_ns


def _remembering_checker(
    receipts: Mapping[str, Receipt], boot_ns: int
) -> tuple[FileChecker, dict[str, FileRecord]]:
    """It knows what earlier plans hashed, and has hashed what a power cut may have spoilt."""
    files, checked_ns = FileChecker(REHASH_BYTES), 0
    with suppress(FileNotFoundError, msgspec.DecodeError):
        shape = tuple[int, dict[str, FileRecord]]
        checked_ns, files.hashed = msgspec.json.decode(Path(HASHES).read_bytes(), type=shape)
    remembered = dict(files.hashed)
    results = (item for receipt in receipts.values() for item in receipt.files.items())
    for path in written_just_before(boot_ns, [i for i in results if i[1].mtime_ns > checked_ns]):
        with suppress(FileNotFoundError):
            files.rehash(path)
            remembered.pop(path, None)  # so that this boot is recorded as checked
    return files, remembered
