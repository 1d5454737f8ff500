"""The errors of a build, repeated at its end, where no other output buries them."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardmill.errors import some
from shardmill.jobs.client import DIED
from shardmill.jobs.job import Job
from shardmill.paths import log_path
from shardmill.printable import printable


def is_interruption(record: logging.LogRecord) -> bool:
    return str(record.msg).startswith("Terminating processes on user request")


class Ending(logging.Filter):
    """As a filter of Snakemake's log, it learns of a Ctrl-C."""

    _is_interrupted = False

    def filter(self, record: logging.LogRecord) -> bool:
        self._is_interrupted |= is_interruption(record)
        return True

    def report(self, folder: str, jobs: Iterable[Job], since: float) -> None:
        with contextlib.suppress(OSError), contextlib.chdir(folder):
            errors = list(_errors(jobs, since))
            if self._is_interrupted:
                errors = [error for error in errors if not error.endswith(": cancelled")]
            if errors:
                listed = printable(some(errors, separator="\n"))
                print(f"\n{len(errors):,} job(s) failed:\n{listed}", file=sys.stderr)
            if self._is_interrupted:
                advice = "Stopped. Finished files are kept: run the same command again to resume."
                print(f"\n{advice}", file=sys.stderr)


def _errors(jobs: Iterable[Job], since: float) -> Iterator[str]:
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
