"""The plan on disk. A job looks up its own row, so its start costs the same in any corpus."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.jobs.job import Job
from shardmill.paths import PLAN, wildcard


class BuildSettings(msgspec.Struct):
    skip_bad_rows: bool
    origin: str  # where the config came from
    config_digest: str


def write_plan(path: str, jobs: Iterable[Job], settings: BuildSettings) -> None:
    try:
        _write(path, jobs, settings)
    except sqlite3.OperationalError as error:
        raise ShardmillError(f"cannot write the plan to {path}: {error}") from None


def _write(path: str, jobs: Iterable[Job], settings: BuildSettings) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            """
            PRAGMA synchronous = OFF;
            PRAGMA journal_mode = OFF;
            CREATE TABLE settings (value BLOB);
            CREATE TABLE jobs (wildcard TEXT PRIMARY KEY, id TEXT, entry TEXT, job BLOB);
            CREATE INDEX by_entry ON jobs (entry);
            """
        )
        database.execute("INSERT INTO settings VALUES (?)", [msgspec.json.encode(settings)])
        rows = ((wildcard(job.id), job.id, job.entry, msgspec.json.encode(job)) for job in jobs)
        database.executemany("INSERT INTO jobs VALUES (?, ?, ?, ?)", rows)
        database.commit()


def _query(sql: str, *arguments: str) -> list[Any]:
    # immutable=1 takes no locks, which network file systems may not offer.
    with closing(sqlite3.connect(f"file:{PLAN}?mode=ro&immutable=1", uri=True)) as database:
        return [row[0] for row in database.execute(sql, arguments)]


def planned_job(job_id: str) -> Job:
    """The job with this id or wildcard."""
    rows = _query("SELECT job FROM jobs WHERE wildcard = ?", wildcard(job_id))
    if not rows:
        raise ShardmillError(f"{job_id} is left from an earlier build, and is no longer planned.")
    return msgspec.json.decode(rows[0], type=Job)


def planned_jobs(entry: str | None = None) -> list[Job]:
    """The jobs of one entry, or all of them, in the order in which they were planned."""
    where = () if entry is None else (entry,)
    rows = _query(f"SELECT job FROM jobs {'WHERE entry = ?' * len(where)} ORDER BY rowid", *where)
    return [msgspec.json.decode(row, type=Job) for row in rows]


def planned_settings() -> BuildSettings:
    return msgspec.json.decode(_query("SELECT value FROM settings")[0], type=BuildSettings)


def earlier_settings() -> BuildSettings | None:
    """The settings of the last build in this folder, if there was one."""
    try:
        return planned_settings() if os.path.exists(PLAN) else None
    except sqlite3.DatabaseError:
        return None
