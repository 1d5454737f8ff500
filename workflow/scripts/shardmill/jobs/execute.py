"""Run one planned job: call its step, publish its files, write its receipt."""

import os
import signal
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.jobs.claims import (
    find_claims,
    remove_empty_folders,
    remove_files,
    write_whole,
)
from shardmill.jobs.job import Job, digest
from shardmill.jobs.planfile import planned_job, planned_jobs, planned_settings
from shardmill.jobs.receipt import Read, Receipt, file_sha256, load_receipt, upstream_digest
from shardmill.jobs.run import Run
from shardmill.jobs.staleness import is_certainly_done
from shardmill.paths import MANIFEST, TOKENS_MANIFEST, done_path, log_path, receipt_path

# A step that reads a larger file hashes it as it goes, if it reads all of it.
HASH_UNASKED_BYTES = 64 << 20


def execute(job_id: str, threads: int) -> bool:
    """Run the job, and tell whether it succeeded."""
    _limit_library_threads(threads)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("cancelled"))  # so temporary files go
    run = Run(planned_job(job_id), threads, planned_settings().skip_bad_rows)
    job = run.job
    try:
        remove_files([done_path(job.id)])
        _create_empty(log_path(job.id))
        run.claims.add([])
        run.claims.remove_temporaries()
        upstream = upstream_digest(run.needed())
        if _has_work(run, upstream):
            _run_step(run, upstream)
        _create_empty(done_path(job.id))
    except BaseException as error:
        run.discard()
        run.say(f"Error: {_explain(job, error)}")
        return False
    return True


def _has_work(run: Run, upstream: str) -> bool:
    job = run.job
    if not job.why:  # Snakemake has its own reasons to start a job, and has deleted its outputs
        return job.rule == "manifest"
    return job.closes or not is_certainly_done(job, upstream, run.skip_bad_rows)


def _create_empty(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    Path(path).write_bytes(b"")


def _limit_library_threads(threads: int) -> None:
    # Read at import, so this comes before the step's. BLAS is never used, and is slow to start.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["TOKENIZERS_PARALLELISM"] = "true" if threads > 1 else "false"
    for name in ("FASTOKENS_BPE_THREADS", "RAYON_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(threads)


def _run_step(run: Run, upstream: str) -> None:
    job, started = run.job, time.monotonic()
    read = {path: _stamp(path) for path in job.reads}

    module, name = job.step.split(":")
    step = getattr(import_module(module), name)
    try:
        stats: dict[str, Any] = step(msgspec.convert(job.spec, step.__annotations__["spec"]), run)
        files = run.finish_files()
    except Exception:
        _require_unchanged(read)  # the likelier causes of whatever went wrong
        _require_still_wanted(run, upstream)
        raise
    hashes = {path: run.input_hashes.get(path) or _small_file_sha256(path) for path in read}
    _require_unchanged(read)
    _require_still_wanted(run, upstream)

    # A manifest or receipt must never describe files that have since been replaced.
    remove_files([MANIFEST, TOKENS_MANIFEST, receipt_path(job.id)])
    run.publish()
    if job.rule == "manifest":  # all jobs have ended, so these are of killed ones
        for claims in find_claims():
            claims.remove_temporaries()
    if job.closes:
        _sweep(job, set(files))
    elif not job.swept_later:
        run.claims.keep_only(files)
    receipt = Receipt(
        job=job.id,
        entry=job.entry,
        spec=job.spec,
        needs=job.needs,
        settings=job.settings_digest(),
        recheck=job.recheck,
        upstream=upstream,
        content=digest([upstream, hashes, files, stats]),
        read={path: msgspec.structs.replace(read[path], sha256=hashes[path]) for path in read},
        files=files,
        stats=stats,
        skipped_bad_rows=run.skipped_bad_rows,
        versions=run.versions,
        notes=run.notes,
        seconds=round(time.monotonic() - started, 3),
    )
    write_whole(receipt_path(job.id), msgspec.json.encode(receipt))


def _stamp(path: str) -> Read:
    status = os.stat(path)
    return Read(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _small_file_sha256(path: str) -> str:
    return file_sha256(path) if os.path.getsize(path) <= HASH_UNASKED_BYTES else ""


def _require_unchanged(read: dict[str, Read]) -> None:
    for path, before in read.items():
        if _stamp(path) != before:
            raise ShardmillError(
                f"{path} changed while it was being read. Run again once it is complete."
            )


def _require_still_wanted(run: Run, upstream: str) -> None:
    """A job that outlived its Snakemake must not overwrite what a later build makes."""
    same_settings = planned_job(run.job.id).settings_digest() == run.job.settings_digest()
    if not same_settings or upstream_digest(run.needed()) != upstream:
        raise ShardmillError(f"{run.job.title}: a later build has changed its settings or inputs.")


def _sweep(closing: Job, own_files: set[str]) -> None:
    """Remove the entry's scratch files, and whatever earlier builds left in it."""
    jobs = {job.id: job for job in planned_jobs(closing.entry)}
    kept = own_files.union(
        *(load_receipt(j.id).files for j in jobs.values() if not (j.scratch or j.closes))
    )
    swept = []
    for claims in find_claims(closing.entry):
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
