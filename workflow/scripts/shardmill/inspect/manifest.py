"""The last job: fold every receipt into the manifests and the report, and print what was built."""

from collections import defaultdict
from typing import Any

import msgspec

from shardmill import stages
from shardmill.errors import ShardmillError
from shardmill.inspect.report import render
from shardmill.jobs.built import Built
from shardmill.jobs.claims import find_claims, remove_files
from shardmill.jobs.planfile import planned_jobs
from shardmill.jobs.run import Run
from shardmill.paths import MANIFEST, REPORT, RESULTS, STATE, UNFINISHED

FORMAT_VERSION = 1


def write_manifest(spec: dict[str, Any], run: Run) -> dict[str, Any]:
    for claims in find_claims():  # all jobs have ended, so these are of killed ones
        claims.remove_temporaries()
    jobs = [job for job in planned_jobs() if job.id != run.job.id]
    built = Built(job.id for job in jobs)
    for job in jobs:
        receipt = built.receipts.get(job.id)
        if not receipt or not receipt.has_settings_of(job) or built.is_behind(receipt):
            raise ShardmillError(
                f'"{job.title}" is out of date, because an earlier step gave a new result. '
                "Run again to rebuild it."
            )
    manifest = {"format_version": FORMAT_VERSION, "config": spec, **ledgers_of(built)}
    ledgers = stages.modules("ledger", built.sections())
    run.write(REPORT, render(manifest, built).encode())
    for stage in ledgers:
        for path, content in getattr(stage, "short_manifests", lambda _: {})(manifest).items():
            run.write(path, _pretty(content))
    own = {path: (run.staged_bytes(path), sha256) for path, sha256 in run.finish_files().items()}
    records = (item for receipt in built.receipts.values() for item in receipt.present.items())
    files = own | {path: (r.bytes, r.sha256) for path, r in records if not path.startswith(STATE)}
    manifest["files"] = {
        path.removeprefix(f"{RESULTS}/"): {"bytes": size, "sha256": sha256}
        for path, (size, sha256) in sorted(files.items())
    }
    run.write(MANIFEST, _pretty(manifest))
    tables = (table for stage in ledgers for table in stage.summary(manifest))
    run.say("\n" + "\n\n".join(tables) + "\n")
    remove_files([UNFINISHED])
    return {}


def ledgers_of(built: Built) -> dict[str, Any]:
    """The manifest's account of a build. After an upgrade, a library may have several versions."""
    used: dict[str, set[str]] = defaultdict(set)
    for receipt in built.receipts.values():
        for library, version in receipt.versions.items():
            used[library].add(version)
    versions = {library: ", ".join(sorted(own)) for library, own in sorted(used.items())}
    ledgers: dict[str, Any] = {"tokenizer": None, "versions": versions, "sources": {}}
    for stage in stages.modules("ledger", built.sections()):
        ledgers |= stage.ledgers(built)
    return ledgers


def _pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"
