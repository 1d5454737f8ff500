"""The plan on disk. A job looks up its own row, so its start costs the same in any corpus."""

import os
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.jobs.claims import TEMPORARY, Claims, remove_files, write_whole
from shardmill.jobs.job import Job
from shardmill.jobs.receipt import Receipt
from shardmill.paths import MANIFEST, PLAN, TOKENS_MANIFEST, UNFINISHED


class BuildSettings(msgspec.Struct):
    skip_bad_rows: bool
    origin: str  # where the config came from
    config_digest: str
    on_cluster: bool = False


def write_draft(
    path: str,
    jobs: Iterable[Job],
    settings: BuildSettings,
    receipts: list[Receipt],
    retired: Iterable[Claims] = (),
) -> None:
    """When it is put in force, `receipts` replace the stored ones, and the `retired` files go."""
    encode = msgspec.json.encode
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(
                """
                PRAGMA synchronous = OFF;
                PRAGMA journal_mode = OFF;
                CREATE TABLE settings (value BLOB);
                CREATE TABLE receipts (receipt BLOB);
                CREATE TABLE retired (claims BLOB);
                CREATE TABLE jobs (id TEXT PRIMARY KEY, entry TEXT, job BLOB);
                CREATE INDEX by_entry ON jobs (entry);
                """
            )
            database.execute("INSERT INTO settings VALUES (?)", [encode(settings)])
            database.executemany("INSERT INTO receipts VALUES (?)", zip(map(encode, receipts)))
            database.executemany("INSERT INTO retired VALUES (?)", zip(map(encode, retired)))
            rows = ((job.id, job.entry, encode(job)) for job in jobs)
            database.executemany("INSERT INTO jobs VALUES (?, ?, ?)", rows)
            database.commit()
    except sqlite3.OperationalError as error:
        raise ShardmillError(f"cannot write the plan to {path}: {error}") from None


def put_in_force(draft: str) -> None:
    write_whole(UNFINISHED, b"")
    shutil.copyfile(draft, PLAN + TEMPORARY)
    os.replace(PLAN + TEMPORARY, PLAN)
    for row in _query("SELECT receipt FROM receipts"):
        msgspec.json.decode(row, type=Receipt).save()
    for row in _query("SELECT claims FROM retired"):
        remove_files([MANIFEST, TOKENS_MANIFEST])
        msgspec.json.decode(row, type=Claims).retire()


def _query(sql: str, *arguments: str) -> list[Any]:
    # immutable=1 takes no locks, which network file systems may not offer.
    with closing(sqlite3.connect(f"file:{PLAN}?mode=ro&immutable=1", uri=True)) as database:
        return [row[0] for row in database.execute(sql, arguments)]


def planned_job(job_id: str) -> Job:
    rows = _query("SELECT job FROM jobs WHERE id = ?", job_id)
    if not rows:
        raise ShardmillError(f"{job_id} is left from an earlier build, and is no longer planned.")
    return msgspec.json.decode(rows[0], type=Job)


def planned_jobs(entry: str | None = None) -> list[Job]:
    """The jobs of one entry, or all of them, in the order in which they were planned."""
    where, arguments = ("WHERE entry = ?", [entry]) if entry else ("", [])
    rows = _query(f"SELECT job FROM jobs {where} ORDER BY rowid", *arguments)
    return [msgspec.json.decode(row, type=Job) for row in rows]


def planned_ids() -> list[str]:
    with suppress(sqlite3.DatabaseError):
        return _query("SELECT id FROM jobs ORDER BY rowid")
    return []


def planned_settings() -> BuildSettings:
    return msgspec.json.decode(_query("SELECT value FROM settings")[0], type=BuildSettings)


def earlier_settings() -> BuildSettings | None:
    """The settings of the last build in this folder, if there was one."""
    return planned_settings() if planned_ids() else None
