"""Whether a file is still as it was recorded, told with as little hashing as is safe."""

import hashlib
import math
import os
from collections.abc import Collection
from pathlib import Path

import msgspec


class FileRecord(msgspec.Struct, gc=False):
    bytes: int
    sha256: str = ""  # empty where a job read only a part of a large file
    mtime_ns: int = 0
    ctime_ns: int = 0

    def has_stamps_of(self, other: "FileRecord") -> bool:
        times = (self.mtime_ns, self.ctime_ns) == (other.mtime_ns, other.ctime_ns)
        return times and self.bytes == other.bytes


def record_of(path: str, sha256: str = "") -> FileRecord:
    status = os.stat(path)
    return FileRecord(status.st_size, sha256, status.st_mtime_ns, status.st_ctime_ns)


def file_sha256(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileChecker:
    """A file whose times have changed is hashed, once, for as long as the budget of bytes lasts."""

    def __init__(self, budget: float = math.inf) -> None:
        self.hashed: dict[str, FileRecord] = {}
        self._budget = budget

    def rehash(self, path: str) -> FileRecord:
        record = record_of(path)  # first, so that a write during the hashing shows later
        record.sha256 = file_sha256(path)
        self.hashed[path] = record
        return record

    def first_changed(self, records: dict[str, FileRecord], are_inputs: bool) -> str:
        return next(
            (p for p, record in records.items() if self._differs(p, record, are_inputs)), ""
        )

    def _differs(self, path: str, record: FileRecord, is_input: bool) -> bool:
        try:
            now = record_of(path)
        except (FileNotFoundError, NotADirectoryError):
            return True
        if now.bytes != record.bytes:
            return True
        if (known := self.hashed.get(path)) and known.has_stamps_of(now) and record.sha256:
            return known.sha256 != record.sha256
        if record.has_stamps_of(now):
            return False
        if record.sha256 and record.bytes <= self._budget:
            self._budget -= record.bytes
            return self.rehash(path).sha256 != record.sha256
        # The input's own job will hash it. A result of the right size waits for a later plan.
        return is_input and now.mtime_ns != record.mtime_ns


def written_just_before(boot_ns: int, records: Collection[tuple[str, FileRecord]]) -> list[str]:
    """The files that may have been only in memory when the machine last went down."""
    earlier = sorted((r.mtime_ns, path, r.bytes) for path, r in records if r.mtime_ns < boot_ns)
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    paths = []
    for mtime_ns, path, size in reversed(earlier):
        # Linux writes a page out within a minute, and lets a fifth of its memory wait by default.
        if room < 0 or earlier[-1][0] - mtime_ns > 600 * 10**9:
            break
        room -= size
        paths.append(path)
    return paths
