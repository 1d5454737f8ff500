"""Run one planned job: call its step, publish its files, write its receipt."""

import os
import sys
import time
from importlib import import_module

import msgspec

from shardmill.errors import ShardmillError
from shardmill.jobs.claims import find_claims, remove_empty_folders, remove_files
from shardmill.jobs.files import FileChecker, FileRecord, file_sha256, record_of
from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import planned_job, planned_jobs, planned_settings
from shardmill.jobs.receipt import Receipt, find_receipt, load_receipt, upstream_digest
from shardmill.jobs.run import Run, WarmUp, alone
from shardmill.jobs.staleness import own_change
from shardmill.paths import MANIFEST, TOKENS_MANIFEST, receipt_path
from shardmill.printable import printable

# A step that reads a larger file hashes it as it goes, if it reads all of it.
HASH_UNASKED_BYTES = 64 << 20


def execute(job_id: str, threads: int, warm_up_others: WarmUp = alone) -> bool:
    """Run the job, and tell whether it succeeded."""
    limit_library_threads(threads)
    run = Run(planned_job(job_id), threads, planned_settings(), warm_up_others)
    job = run.job
    try:
        run.claims.add([])
        run.claims.remove_temporaries()
        upstream = upstream_digest(job.needs)
        earlier = find_receipt(job.id)
        if earlier and earlier.finished_ns == job.rejected_run:
            earlier = None
        if not (earlier and _still_stands(earlier, run, upstream)):
            _run_step(run, upstream, earlier.present if earlier else {})
        elif job.is_final:
            _sweep(job, set(earlier.files))
    except BaseException as error:
        run.discard()
        message = printable(f"Error: {_explain(job, error)}")
        run.say(message)  # first, since the log's disk may be full
        print(message, file=sys.stderr)
        return False
    return True


def _still_stands(receipt: Receipt, run: Run, upstream: str) -> bool:
    """Jobs start whenever they may have work, and a retry starts all of a group again."""
    job, files = run.job, FileChecker()
    if (
        (receipt.format, receipt.upstream, receipt.rerun_on) != (2, upstream, job.rerun_on)
        or own_change(job, receipt, files, run.settings.skip_bad_rows)
        or (not job.is_scratch and files.first_changed(receipt.present, are_inputs=False))
    ):
        return False
    if files.hashed:  # so that they are not hashed again
        for records in (receipt.read, receipt.opened, receipt.files):
            records.update((path, files.hashed[path]) for path in files.hashed if path in records)
        receipt.save()
    return True


def limit_library_threads(threads: int) -> None:
    # Read at import, so this comes before the step's. BLAS is never used, and is slow to start.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["TOKENIZERS_PARALLELISM"] = "true" if threads > 1 else "false"
    for name in ("FASTOKENS_BPE_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(threads)


def _run_step(run: Run, upstream: str, in_place: dict[str, FileRecord]) -> None:
    job, started_ns = run.job, time.time_ns()
    if job.frozen:
        raise ShardmillError(
            f"{job.title}: it would have to read the files of sources.{job.frozen}, which is "
            "frozen. Undo the last change, or bring them back and remove `frozen`."
        )
    read = {path: record_of(path) for path in job.reads}
    module, name = job.step.split(":")
    step = getattr(import_module(module), name)
    try:
        spec = msgspec.convert(job.spec, step.__annotations__["spec"])
        stats = msgspec.to_builtins(step(spec, run))
        hashes = run.finish_files()
        opened = {path: record_of(path) for path in run.opened if path not in read}
        for path, record in (read | opened).items():
            is_small = record.bytes <= HASH_UNASKED_BYTES
            record.sha256 = run.input_hashes.get(path) or (file_sha256(path) if is_small else "")
    finally:  # a change is also the likelier cause of any error
        _require_unchanged(read)
        _require_still_wanted(job, upstream)
    for record in opened.values():
        if record.ctime_ns > started_ns:  # what the code saw is not known, so the next plan reruns
            record.bytes = -1

    # A manifest or receipt must never describe files that have since been replaced.
    remove_files([MANIFEST, TOKENS_MANIFEST, receipt_path(job.id)])
    run.publish(hashes, in_place)
    if job.is_final:
        _sweep(job, set(hashes))
    elif not job.has_final:
        run.claims.keep_only(hashes)
    # Later jobs read the inputs of these through them.
    relayed = upstream if job.is_scratch or job.is_final or not hashes else ""
    copied = ("entry", "spec", "version", "needs", "rerun_on", "prefixes", "is_scratch")
    Receipt(
        format=2,
        job=job.id,
        **{field: getattr(job, field) for field in copied},
        upstream=upstream,
        content=digest([relayed, hashes, stats]),
        read=read,
        opened=opened,
        files={path: record_of(path, sha256) for path, sha256 in hashes.items()},
        stats=stats,
        skipped_bad_rows=run.skipped_bad_rows,
        versions=run.versions,
        notes=run.notes,
        seconds=round((time.time_ns() - started_ns) / 1e9, 3),
        finished_ns=time.time_ns(),
    ).save()


def _require_unchanged(read: dict[str, FileRecord]) -> None:
    for path, before in read.items():
        if not before.has_stamps_of(record_of(path)):
            raise ShardmillError(
                f"{path} changed while it was being read. Run again once it is complete."
            )


def _require_still_wanted(job: Job, upstream: str) -> None:
    """A job that outlived its Snakemake must not overwrite what a later build makes."""
    now = planned_job(job.id)
    if (now.version, now.spec, upstream_digest(now.needs)) != (job.version, job.spec, upstream):
        raise ShardmillError(f"{job.title}: a later build has changed its settings or inputs.")


def _sweep(final: Job, own_files: set[str]) -> None:
    """Remove the entry's scratch files, and whatever earlier builds left in it."""
    jobs = {job.id: job for job in planned_jobs(final.entry)}
    kept = own_files.union(
        *(load_receipt(j.id).files for j in jobs.values() if not (j.is_scratch or j.is_final))
    )
    swept = []
    for claims in find_claims(final.entry):
        leftovers = [path for path in claims.files() if path not in kept]
        swept += leftovers
        if claims.job_id not in jobs:
            claims.retire(spared=kept)
        elif leftovers:
            claims.keep_only(kept)
    remove_empty_folders(swept)


def _explain(job: Job, error: BaseException) -> str:
    if isinstance(error, ShardmillError):
        return str(error)
    if isinstance(error, SystemExit | KeyboardInterrupt):
        return f"{job.title}: cancelled"
    if isinstance(error, OSError | MemoryError):
        return f"{job.title}: {str(error) or 'out of memory'}. Mend that and run again to resume."
    import traceback

    return f"{job.title}: a fault in Shardmill\n{''.join(traceback.format_exception(error))}"
