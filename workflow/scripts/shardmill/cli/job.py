"""`shardmill job ID THREADS` runs one job of the plan that `shardmill job plan 1 DRAFT` has set."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys

from shardmill.jobs.execute import execute
from shardmill.jobs.planfile import put_in_force
from shardmill.jobs.run import WarmUp, alone

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main(arguments: list[str]) -> None:
    prepare_process()
    succeeded = run_job(*arguments)
    sys.stdout.flush()
    os._exit(0 if succeeded else 1)  # freeing a tokenizer piece by piece takes tens of milliseconds


def prepare_process() -> None:
    faulthandler.enable()  # a crash in a library leaves its place in the log
    gc.set_threshold(100_000)  # a batch is many new objects, none in a cycle
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # Or glibc hands each batch's arrays back, and the page faults take a sixth of the time.
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    signal.signal(signal.SIGTERM, _cancel)
    signal.signal(signal.SIGINT, _cancel)


def run_job(job_id: str, threads: str, draft: str = "", *, warm_up_others: WarmUp = alone) -> bool:
    if job_id != "plan":
        return execute(job_id, int(threads), warm_up_others)
    try:
        put_in_force(draft)
    except OSError as error:
        print(f"Error: cannot record the plan: {error}", file=sys.stderr)
        return False
    return True


def _cancel(*_: object) -> None:
    """Unwind, so that temporary files go. A second signal must not interrupt that."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit("cancelled")
