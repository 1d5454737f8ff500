"""The errors of a build, repeated at its end, where no other output buries them."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shardmill.errors import some
from shardmill.jobs.client import DIED, ENDED
from shardmill.jobs.job import Job
from shardmill.paths import log_path
from shardmill.printable import printable

_CANCELLED = (": cancelled", ENDED)


def is_interruption(record: logging.LogRecord) -> bool:
    return str(record.msg).startswith("Terminating processes on user request")


class Ending(logging.Filter):
    """As a filter of Snakemake's log, it learns of a Ctrl-C."""

    def __init__(self, on_interruption: Callable[[], None]) -> None:
        super().__init__()
        self._on_interruption, self._is_interrupted = on_interruption, False

    def filter(self, record: logging.LogRecord) -> bool:
        if is_interruption(record):
            self._is_interrupted = True
            self._on_interruption()
        return True

    def report(self, folder: str, jobs: Iterable[Job], since: float) -> None:
        with contextlib.suppress(OSError), contextlib.chdir(folder):
            errors = list(errors_of(jobs, since))
            if self._is_interrupted:
                errors = [error for error in errors if not error.endswith(_CANCELLED)]
            if errors:
                listed = printable(some(errors, separator="\n"))
                print(f"\n{len(errors):,} job(s) failed:\n{listed}", file=sys.stderr)
            if self._is_interrupted:
                advice = "Stopped. Finished files are kept: run the same command again to resume."
                print(f"\n{advice}", file=sys.stderr)


def errors_of(jobs: Iterable[Job], since: float) -> Iterator[str]:
    """As their logs tell them."""
    for job in jobs:
        log = log_path(job.id)
        if job.reason and os.path.exists(log) and os.path.getmtime(log) >= since:
            text = Path(log).read_text("utf-8", "replace")
            if error := re.search(r"^Error: .*", text, re.M | re.S):
                yield error[0].rstrip()
            elif crash := re.search(r"Fatal Python error: (.*)", text):
                yield f"Error: {job.title}: it crashed ({crash[1]}). See {log}."
            elif DIED in text:
                yield f"Error: {job.title}: it was killed, perhaps for lack of memory."
