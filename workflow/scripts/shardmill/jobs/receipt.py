"""A job's record of what it read, wrote and counted. It is written last, so it marks success."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from shardmill.jobs.job import digest
from shardmill.paths import receipt_path


class Written(msgspec.Struct, gc=False):
    bytes: int
    sha256: str


class Read(msgspec.Struct, gc=False):
    bytes: int
    mtime_ns: int
    ctime_ns: int
    sha256: str = ""  # empty where the job read only a part of a large file


class Receipt(msgspec.Struct, kw_only=True):
    job: str
    entry: str
    spec: Any
    needs: list[str]

    settings: str  # Job.settings_digest()
    recheck: str
    upstream: str  # upstream_digest() of the receipts in `needs`, when the job ran
    content: str  # digest of all that later jobs can depend on

    read: dict[str, Read]
    files: dict[str, Written]
    stats: dict[str, Any]
    skipped_bad_rows: bool

    versions: dict[str, str]  # of the libraries that decided the bytes
    notes: dict[str, Any]  # facts that may differ between runs with the same result
    seconds: float


_decoder = msgspec.json.Decoder(Receipt)


def load_receipt(job_id: str) -> Receipt:
    with open(receipt_path(job_id), "rb") as file:
        return _decoder.decode(file.read())


def find_receipt(job_id: str) -> Receipt | None:
    """The receipt, or None if the job has not finished or its receipt is damaged."""
    try:
        return load_receipt(job_id)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def upstream_digest(needed: Iterable[Receipt]) -> str:
    return digest([receipt.content for receipt in needed])


def file_sha256(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
