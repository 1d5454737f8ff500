"""The last job: fold every receipt into the manifests and the report, and print what was built."""

from collections import defaultdict
from typing import Any

import msgspec

from shardmill.errors import ShardmillError
from shardmill.inspect.report import render
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan
from shardmill.jobs.planfile import planned_jobs
from shardmill.jobs.receipt import Receipt, load_receipt, upstream_digest
from shardmill.jobs.run import Run
from shardmill.paths import MANIFEST, RESULTS, STATE, TOKENS_MANIFEST
from shardmill.report import PAGE
from shardmill.stages.tokens.ledger import source_ledger, sources_table, token_totals
from shardmill.tokenizer.frozen import FREEZE_JOB

FORMAT_VERSION = 1
MANIFEST_JOB = "manifest/all"


class ManifestSpec(msgspec.Struct):
    config: dict[str, Any]


def add_job(plan: Plan, config: dict[str, Any]) -> None:
    plan.add(
        Job(
            rule="manifest",
            key="all",
            entry="build/manifest",
            title=f"Write {MANIFEST}",
            step=f"{__name__}:write_manifests",
            spec=ManifestSpec(config),
            version=2,
            needs=[job.id for job in plan.jobs.values() if not job.swept_later],
            closes=True,
            mem_mb=500 + len(plan.jobs) // 50,
            minutes=10 + len(plan.jobs) // 2000,
        )
    )


def write_manifests(spec: ManifestSpec, run: Run) -> dict[str, Any]:
    jobs = [job for job in planned_jobs() if job.id != run.job.id]
    receipts = {job.id: load_receipt(job.id) for job in jobs}
    _require_consistent(jobs, receipts)

    listed = list(receipts.values())
    manifest = {"format_version": FORMAT_VERSION, "config": spec.config, **ledgers_of(listed)}
    sources: Any = manifest["sources"]
    summaries = [sources_table(sources)] if sources else []
    summaries += [receipts[job.id].stats["summary"] for job in jobs if job.closes]

    run.write(PAGE, render(manifest, _by_source(listed)).encode())
    if sources:
        run.write(TOKENS_MANIFEST, _pretty(token_totals(sources)))
    files = [receipts[job.id].files for job in jobs if not job.scratch] + [run.finish_files()]
    manifest["files"] = {
        path.removeprefix(f"{RESULTS}/"): record
        for path, record in sorted(item for written in files for item in written.items())
        if not path.startswith(STATE)
    }
    run.write(MANIFEST, _pretty(manifest))
    run.say("\n" + "\n\n".join(summaries) + "\n")
    return {}


def ledgers_of(receipts: list[Receipt]) -> dict[str, Any]:
    """The manifest's account of a build, from receipts in which each source's are in order."""
    shards = _by_source(receipts)
    ledgers: dict[str, Any] = {
        "tokenizer": next((r.stats for r in receipts if r.job == FREEZE_JOB), None),
        "versions": _library_versions(receipts),
        "sources": {name: source_ledger(name, shards[name]) for name in sorted(shards)},
    }
    # A closing job's stats hold its entry's `ledger`, and a `summary` for the console.
    for receipt in receipts:
        if "ledger" in receipt.stats:
            section, name = receipt.entry.split("/")
            ledgers.setdefault(section, {})[name] = receipt.stats["ledger"]
    return ledgers


def _by_source(receipts: list[Receipt]) -> dict[str, list[Receipt]]:
    shards = defaultdict(list)
    for receipt in receipts:
        if receipt.job.startswith(("tokenize/", "count_rows/")):
            shards[receipt.entry.removeprefix("sources/")].append(receipt)
    return shards


def _require_consistent(jobs: list[Job], receipts: dict[str, Receipt]) -> None:
    for job in jobs:
        receipt = receipts[job.id]
        upstream = upstream_digest(receipts[need] for need in job.needs)
        if (receipt.settings, receipt.upstream) != (job.settings_digest(), upstream):
            raise ShardmillError(
                f'"{job.title}" is out of date, because an earlier step gave a new result. '
                "Run again to rebuild it."
            )


def _library_versions(receipts: list[Receipt]) -> dict[str, str]:
    """A build that was resumed after an upgrade lists each version that made a part of it."""
    used: dict[str, set[str]] = defaultdict(set)
    for receipt in receipts:
        for library, version in receipt.versions.items():
            used[library].add(version)
    return {library: ", ".join(sorted(versions)) for library, versions in sorted(used.items())}


def _pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"
