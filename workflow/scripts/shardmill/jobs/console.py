"""What a build shows on a terminal: a bar for each stage, in place of five lines for each job.

It is a filter for the handler that writes Snakemake's log records to the console. Its log
file still gets every record.
"""

import atexit
import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from shardmill.jobs import client
from shardmill.jobs.failures import errors_of, is_interruption
from shardmill.jobs.job import Job
from shardmill.jobs.run import PROGRESS_LINE
from shardmill.paths import MANIFEST_JOB
from shardmill.printable import printable

# Events and messages from before the first job.
_CHATTER = ("run_info", "resources_info", "job_started", "Using shell", "Conda env", "Select jobs")
_LAYOUT = "{desc:<12}{percentage:3.0f}%|{bar:25}| {total_fmt:>5}B {rate_noinv_fmt:>9} {times:>13}"
_END = "\0"


class _Bar(tqdm):  # type: ignore[type-arg]
    """Its clock stops when it is full, though it stays open below the others."""

    _seconds = 0.0

    @property
    def format_dict(self) -> Any:
        values = super().format_dict
        is_full = self.n >= (total := values["total"])
        if not (is_full and self._seconds):
            self._seconds = values["elapsed"] if is_full else 0
        elapsed = self._seconds or values["elapsed"]
        left = self.format_interval(elapsed * (total / self.n - 1)) if self.n else "?"
        times = f"in {self.format_interval(elapsed)}" if is_full else f"{left} left"
        return {**values, "elapsed": elapsed, "times": times}


class ProgressBars(logging.Filter):
    def __init__(self, handler: logging.Handler, scheduled: Callable[[], dict[int, Job]]) -> None:
        """`scheduled` gives the jobs that will run, by Snakemake's numbers for them."""
        super().__init__()
        self._handler, self._scheduled = handler, scheduled
        self._jobs: dict[int, Job] | None = None
        self._totals = Counter[str]()
        self._bars: dict[str, _Bar] = {}
        self._running: dict[str, tuple[Job, int]] = {}  # by title, with the bytes that are shown
        self._is_interrupted, self._started = False, time.time() - 1

    def filter(self, record: logging.LogRecord) -> bool:
        event = str(getattr(record, "event", ""))
        if self._jobs is None and event != "job_info":
            return event not in _CHATTER and not str(record.msg).startswith(_CHATTER)
        with tqdm.get_lock():
            if self._is_interrupted:  # the jobs that were cancelled report errors
                return False
            if event == "job_info":
                self._start(record.__dict__["jobid"])
            elif event == "job_finished":
                if job := (self._jobs or {}).get(record.__dict__["job_id"]):
                    self._advance(job.title, 100)
                    self._running.pop(job.title, None)
            elif is_interruption(record):
                self._close_bars()
                self._is_interrupted = True
                return True
            elif record.levelno >= logging.WARNING and not self._is_explained(record):
                with tqdm.external_write_mode():
                    self._handler.emit(record)
        return False

    def _is_explained(self, record: logging.LogRecord) -> bool:
        """Whether it is Snakemake's long account of a failure that the job itself has worded."""
        if job := (self._jobs or {}).get(vars(record).get("jobid", -1)):
            return any(errors_of([job], self._started))
        return "CalledProcessError" in (text := str(record.msg)) and client.__file__ in text

    def _start(self, number: int) -> None:
        if self._jobs is None:
            self._jobs = self._scheduled()
            for own in self._jobs.values():
                self._totals[own.stage] += own.work
            self._relay_output()
        if not (job := self._jobs.get(number)):
            return
        if job.id == MANIFEST_JOB:  # its summary goes below the bars
            self._close_bars()
        elif job.stage and job.work:
            self._running.setdefault(job.title, (job, 0))
            if job.stage not in self._bars:
                self._bars[job.stage] = _Bar(
                    desc=job.stage,
                    total=self._totals[job.stage],
                    unit="B",
                    unit_scale=True,
                    smoothing=0,
                    dynamic_ncols=True,
                    bar_format=_LAYOUT,
                )

    def _advance(self, title: str, percent: int) -> None:
        job, shown = self._running.get(title, (None, 0))
        if job and (bar := self._bars.get(job.stage)) is not None:
            self._running[title] = job, (done := job.work * percent // 100)
            bar.update(done - shown)
            if bar.n >= self._totals[job.stage]:
                bar.refresh()

    def _close_bars(self) -> None:
        with tqdm.get_lock():
            for stage in list(self._bars):
                self._bars.pop(stage).close()

    def _relay_output(self) -> None:
        """Jobs inherit this process's stdout, and would write across the bars."""
        reading, writing = os.pipe()
        terminal = os.dup(1)
        os.dup2(writing, 1)

        def relay() -> None:
            for line in open(reading, errors="replace"):  # noqa: SIM115
                if (line := line.removesuffix("\n")).endswith(_END):
                    return
                with tqdm.get_lock():
                    if (found := PROGRESS_LINE.fullmatch(line)) and found[1] in self._running:
                        self._advance(found[1], int(found[2]))
                    elif not self._is_interrupted:
                        tqdm.write(printable(line), sys.stderr)

        def finish() -> None:
            os.dup2(terminal, 1)
            os.write(writing, f"{_END}\n".encode())  # an idle worker may hold the pipe open
            thread.join()
            self._close_bars()

        (thread := threading.Thread(target=relay, daemon=True)).start()
        atexit.register(finish)
