"""A job's record of what it read, wrote and counted. It is written last, so it marks success."""

from collections.abc import Callable
from typing import Any

import msgspec

from shardmill.jobs.claims import write_whole
from shardmill.jobs.files import FileRecord
from shardmill.jobs.job import Job, Needs, digest
from shardmill.jobs.version1 import reshape
from shardmill.paths import receipt_path


class Receipt(msgspec.Struct, kw_only=True):
    format: int  # 2, or 1 until a plan has adopted it
    job: str
    entry: str
    # As in the Job.
    spec: Any
    version: int
    needs: Needs
    rerun_on: str
    prefixes: list[str]
    is_scratch: bool

    upstream: str  # upstream_digest() when the job ran
    content: str  # digest of all that later jobs can depend on

    read: dict[str, FileRecord]  # the job's `reads`, in order
    opened: dict[str, FileRecord]  # further files, which the user's own code turned out to read
    files: dict[str, FileRecord]
    stats: dict[str, Any]
    skipped_bad_rows: bool

    versions: dict[str, str]  # of the libraries that decided the bytes
    notes: dict[str, Any]  # facts that may differ between runs with the same result
    seconds: float
    finished_ns: int
    freed: list[str] = []  # of its files, those that `shardmill clean --free` has removed

    @property
    def key(self) -> str:
        return self.job.partition("/")[2]

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release gave a result that this one may not."""
        return self.version == 0

    @property
    def present(self) -> dict[str, FileRecord]:
        """The files that are to be on disk."""
        if not self.freed:
            return self.files
        return {path: record for path, record in self.files.items() if path not in self.freed}

    def has_settings_of(self, job: Job) -> bool:
        return self.version == job.version and digest(self.spec) == digest(job.spec)

    def part(self, name: str) -> object:
        """A file's hash, or a value of the spec or the stats."""
        if name in self.files:
            return self.files[name].sha256
        return self.spec.get(name, self.stats.get(name))

    def save(self) -> None:
        write_whole(receipt_path(self.job), msgspec.json.encode(self))


_decoder = msgspec.json.Decoder(Receipt)


def load_receipt(job_id: str) -> Receipt:
    with open(receipt_path(job_id), "rb") as file:
        content = file.read()
    try:
        return _decoder.decode(content)
    except msgspec.ValidationError:
        return msgspec.convert(reshape(msgspec.json.decode(content)), Receipt)


def find_receipt(job_id: str) -> Receipt | None:
    """The receipt, or None if the job has not finished or its receipt is damaged."""
    try:
        return load_receipt(job_id)
    except (FileNotFoundError, msgspec.DecodeError, LookupError, TypeError):
        return None


def upstream_digest(needs: Needs, find: Callable[[str], Receipt | None] = load_receipt) -> str:
    used = ((find(job_id), names) for job_id, names in needs.items())
    return digest([r and (list(map(r.part, names)) or r.content) for r, names in used])


def respelled(receipt: Receipt, job: Job) -> Receipt:
    """With the paths by which the job now names the user's files. Their content is checked next."""
    old, new = [*receipt.read, *receipt.prefixes], [*job.reads, *job.prefixes]
    if old == new or len(old) != len(new) or receipt.skipped_bad_rows:  # their list has the path
        return receipt
    moved = dict(zip(old, new, strict=True))

    def move(value: Any) -> Any:
        if isinstance(value, str):
            path, colon, function = value.rpartition(":")
            return moved[path] + colon + function if path in moved else moved.get(value, value)
        if isinstance(value, dict):
            return {key: move(inner) for key, inner in value.items()}
        return list(map(move, value)) if isinstance(value, list) else value

    read = {moved[path]: record for path, record in receipt.read.items()}
    spec, stats = move(receipt.spec), move(receipt.stats)
    return msgspec.structs.replace(
        receipt, read=read, prefixes=job.prefixes, spec=spec, stats=stats
    )
