"""What a step is given: its threads, earlier receipts, and files that appear only when whole."""

import contextlib
import hashlib
import io
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from shardmill.jobs.claims import TEMPORARY, Claims, remove_files
from shardmill.jobs.job import Job
from shardmill.jobs.receipt import Receipt, Written, file_sha256, load_receipt
from shardmill.paths import log_path

PROGRESS_SECONDS = 15


class HashedFile(io.BufferedWriter):
    """A file written front to back, which saves reading it again for its hash."""

    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path, "wb"))
        self.sha256 = hashlib.sha256()

    def write(self, data: Any, /) -> int:
        self.sha256.update(data)
        return super().write(data)


class Run:
    def __init__(self, job: Job, threads: int, skip_bad_rows: bool) -> None:
        self.job = job
        self.threads = threads
        self.skip_bad_rows = skip_bad_rows
        self.claims = Claims(job.entry, job.id)
        # The step fills these in for the receipt.
        self.input_hashes: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self.notes: dict[str, Any] = {}
        self.skipped_bad_rows = False

        self._staged: dict[str, str] = {}
        self._temporaries: list[str] = []
        self._hashed: dict[str, HashedFile] = {}
        self._next_progress = time.monotonic() + PROGRESS_SECONDS

    def needed(self) -> Iterator[Receipt]:
        return map(load_receipt, self.job.needs)

    def stage(self, path: str) -> str:
        """A temporary name to write to. The file takes the name `path` when the job succeeds."""
        folder = os.path.dirname(path)
        # Random, because a job that outlived its Snakemake may be writing the same result.
        temporary = f"{folder}/.{os.urandom(8).hex()}{TEMPORARY}"
        self.claims.add([temporary])
        os.makedirs(folder, exist_ok=True)
        self._staged[path] = temporary
        self._temporaries.append(temporary)
        return temporary

    def create(self, path: str) -> HashedFile:
        """Like `stage`, but open and hashed on the way. Do not seek in it."""
        self._hashed[path] = HashedFile(self.stage(path))
        return self._hashed[path]

    def write(self, path: str, content: bytes) -> None:
        with self.create(path) as file:
            file.write(content)

    def say(self, message: str) -> None:
        """Write to the console and to the job's log."""
        print(message, file=sys.stderr, flush=True)
        with (
            contextlib.suppress(OSError),  # a full disk must not hide the message about it
            open(log_path(self.job.id), "a", encoding="utf-8", errors="backslashreplace") as log,
        ):
            print(message, file=log)

    def progress(self, done: float, total: float) -> None:
        """Cheap to call often; short jobs print nothing."""
        if time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + PROGRESS_SECONDS
            self.say(f"{self.job.title}: {min(done / max(total, 1), 1):.0%}")

    def finish_files(self) -> dict[str, Written]:
        written = {}
        for path, temporary in self._staged.items():
            if file := self._hashed.get(path):
                file.close()
            sha256 = file.sha256.hexdigest() if file else file_sha256(temporary)
            written[path] = Written(os.path.getsize(temporary), sha256)
        return written

    def publish(self) -> None:
        self.claims.add(self._staged)
        for path, temporary in self._staged.items():
            os.replace(temporary, path)
        self.discard()

    def discard(self) -> None:
        remove_files(self._temporaries)
