"""What a step is given: its threads, earlier receipts, and files that appear only when whole."""

import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from shardmill.jobs.claims import TEMPORARY, Claims, remove_files
from shardmill.jobs.files import FileChecker, FileRecord, file_sha256
from shardmill.jobs.job import Job
from shardmill.jobs.planfile import BuildSettings
from shardmill.jobs.receipt import Receipt, load_receipt
from shardmill.printable import printable

_PIECE_BYTES = 128 << 10  # hashed and written while it is in the core's cache
PROGRESS_SECONDS = 15
PROGRESS_LINE = re.compile(r"(.*): (\d+)%")  # a job's title, and how far it has come

# Starts a worker for each number of threads, which calls the function before its first job.
WarmUp = Callable[[Callable[[], object], list[int]], None]


def alone(load: Callable[[], object], threads: list[int]) -> None:
    """The `WarmUp` of a job that runs in no worker."""


class HashedFile(io.BufferedWriter):
    """A file written front to back, which saves reading it again for its hash."""

    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path, "wb"))
        self.sha256 = hashlib.sha256()

    def write(self, data: Any, /) -> int:
        whole = memoryview(data)
        whole = whole.cast("B") if whole.nbytes else memoryview(b"")
        for start in range(0, len(whole), _PIECE_BYTES):
            self.sha256.update(piece := whole[start : start + _PIECE_BYTES])
            super().write(piece)
        return len(whole)


class Run:
    def __init__(
        self, job: Job, threads: int, settings: BuildSettings, warm_up_others: WarmUp = alone
    ) -> None:
        self.job = job
        self.threads = threads
        self.settings = settings
        self.warm_up_others = warm_up_others
        self.claims = Claims(job.entry, job.id)
        # The step fills these in for the receipt.
        self.input_hashes: dict[str, str] = {}
        self.opened: list[str] = []
        self.versions: dict[str, str] = {}
        self.notes: dict[str, Any] = {}
        self.skipped_bad_rows = False
        self.outdates: list[str] = []  # files of other jobs that must go if one of ours changes

        self._staged: dict[str, str] = {}
        self._temporaries: list[str] = []
        self._hashed: dict[str, HashedFile] = {}
        self._next_progress = time.monotonic() + PROGRESS_SECONDS

    def needed(self) -> Iterator[Receipt]:
        return map(load_receipt, self.job.needs)

    def stage(self, path: str) -> str:
        """A temporary name to write to. The file takes the name `path` when the job succeeds."""
        self._staged[path] = self.temporary(os.path.dirname(path))
        return self._staged[path]

    def temporary(self, folder: str) -> str:
        """The name of a file that goes when the job ends."""
        # Random, because a job that outlived its Snakemake may be writing the same result.
        temporary = f"{folder}/.{os.urandom(8).hex()}{TEMPORARY}"
        self.claims.add([temporary])
        os.makedirs(folder, exist_ok=True)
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
        """Write to the console. The job's stderr goes to its log."""
        print(printable(message), flush=True)

    def progress(self, done: float, total: float) -> None:
        """Cheap to call often; short jobs print nothing."""
        if time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + PROGRESS_SECONDS
            self.say(f"{self.job.title}: {min(done / max(total, 1), 1):.0%}")

    def finish_files(self) -> dict[str, str]:
        """The SHA-256 of each, by its path."""
        for file in self._hashed.values():
            file.close()
        hashes = {path: file.sha256.hexdigest() for path, file in self._hashed.items()}
        return {p: hashes.get(p) or file_sha256(temporary) for p, temporary in self._staged.items()}

    def staged_bytes(self, path: str) -> int:
        return os.path.getsize(self._staged[path])

    def publish(self, hashes: dict[str, str], in_place: dict[str, FileRecord]) -> None:
        """A file that is in place with the same bytes is left as it is."""
        self.claims.add(self._staged)
        for path, temporary in self._staged.items():
            same = path in in_place and in_place[path].sha256 == hashes[path]
            if not same or FileChecker().first_changed({path: in_place[path]}, are_inputs=False):
                if self.settings.on_cluster:  # a later plan cannot tell that a node lost power
                    with open(temporary, "rb") as file:
                        os.fsync(file.fileno())
                while self.outdates:
                    remove_files([self.outdates.pop()])
                os.replace(temporary, path)
        self.discard()

    def discard(self) -> None:
        remove_files(self._temporaries)
