"""What the checks share: the files' hashes, the threads, and the list of what is wrong."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from shardmill.errors import ShardmillError
from shardmill.jobs.built import Built
from shardmill.jobs.files import FileRecord, file_sha256
from shardmill.jobs.receipt import Receipt
from shardmill.paths import receipt_path

T = TypeVar("T")
U = TypeVar("U")


class Problem(NamedTuple):
    file: str
    cause: str
    # Without this file, the next run makes the bad one again. Empty if a run would not help.
    mark: str


class Audit:
    def __init__(self, built: Built, threads: int, sample: int, seed: int) -> None:
        self.built, self.sample, self.seed = built, sample, seed
        self.last_checks: list[Callable[[], None]] = []  # to run when all files are hashed
        self.problems: dict[str, Problem] = {}  # the first of each file
        self.unchecked: list[str] = []
        self.counts: Counter[str] = Counter()
        self.expected: dict[str, FileRecord] = {}
        self.owners: dict[str, Receipt] = {}
        for receipt in built.receipts.values():
            for path, record in receipt.present.items():
                if not receipt.is_scratch or os.path.exists(path):
                    self.expected[path], self.owners[path] = record, receipt
        self._threads = threads
        self._lock = Lock()
        self._hashing: dict[str, Lock] = {}
        self._hashed: set[str] = set()
        self._bar: tqdm[None] | None = None

    def altered(self, path: str, cause: str) -> None:
        """The file is not as its job wrote it, so that job alone has to run again."""
        self.problems.setdefault(path, Problem(path, cause, path))

    def wrong(self, path: str, cause: str) -> None:
        """Its job wrote it so, and later jobs have built on it: they have to run again too."""
        owner = self.owners.get(path)
        self.problems.setdefault(
            path, Problem(path, cause, receipt_path(owner.job) if owner else "")
        )

    def trusted(self, rule: str) -> list[Receipt]:
        return [r for r in self.built.of_rule(rule) if receipt_path(r.job) not in self.problems]

    def count(self, **amounts: int) -> None:
        with self._lock:
            self.counts.update(amounts)

    def sound(self, *paths: str) -> bool:
        """Whether nothing is known against these files, which are hashed on first use.

        A check goes on to read them at once, while they are still in the page cache.
        """
        for path in paths:
            with self._hashing.setdefault(path, Lock()):
                if path in self.expected and path not in self._hashed:
                    self._hash(path)
        return all(path in self.expected and path not in self.problems for path in paths)

    def _hash(self, path: str) -> None:
        record = self.expected[path]
        try:
            if (size := os.path.getsize(path)) != record.bytes:
                self.altered(path, f"it has {size:,} bytes, and was written with {record.bytes:,}")
            elif file_sha256(path) != record.sha256:
                self.altered(path, "its content has changed: the SHA-256 is not the recorded one")
        except FileNotFoundError:
            self.altered(path, "it is missing")
        except OSError as error:  # perhaps a sound file behind a failing mount, so it is not marked
            self.problems[path] = Problem(path, f"it cannot be read: {error.strerror}", "")
        self._hashed.add(path)
        self.count(files=1, bytes=record.bytes)
        self.advance(record.bytes)

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Whatever a reader refuses in the file is a problem of that file."""
        try:
            yield
        except (ShardmillError, ValueError, LookupError, OSError) as error:
            self.wrong(path, str(error).removeprefix(f"{path} ").rstrip("."))

    def each(self, check: Callable[[T], U], items: Iterable[T]) -> list[U]:
        pool = ThreadPoolExecutor(self._threads)
        try:
            return list(pool.map(check, items))
        finally:
            pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for all the rest

    @contextmanager
    def progress(self, title: str, total: int, unit: str) -> Iterator[None]:
        """A bar on a terminal. In a log, a line each minute."""
        pace = 0.1 if os.isatty(2) else 60
        settings = {"unit_scale": unit == "B", "mininterval": pace, "maxinterval": 10 * pace}
        with tqdm(
            desc=title, total=total, unit=unit, delay=pace, leave=False, **settings
        ) as self._bar:  # type: ignore[call-overload]
            yield
        self._bar = None

    def advance(self, amount: int) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.update(amount)
