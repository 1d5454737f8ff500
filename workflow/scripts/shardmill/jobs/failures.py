"""The errors of a build, repeated at its end, where no other output buries them."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardmill.errors import some
from shardmill.jobs.job import Job
from shardmill.paths import done_path, log_path


def report_failures(folder: str, jobs: Iterable[Job], since: float) -> None:
    with contextlib.suppress(OSError), contextlib.chdir(folder):
        if errors := list(_errors(jobs, since)):
            listed = some(errors, separator="\n")
            print(f"\n{len(errors):,} job(s) failed:\n{listed}", file=sys.stderr)


def _errors(jobs: Iterable[Job], since: float) -> Iterator[str]:
    for job in jobs:
        log = Path(log_path(job.id))
        if job.why and not os.path.exists(done_path(job.id)) and log.exists():
            error = re.search(r"^Error: .*", log.read_text("utf-8", "replace"), re.M | re.S)
            if error and log.stat().st_mtime >= since:
                yield error[0].rstrip()
