"""Check a build: its records and folders here, and all else by the stages' own checks."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from shardmill import stages
from shardmill.errors import ShardmillError, some
from shardmill.inspect.manifest import ledgers_of
from shardmill.jobs.audit import Audit, Problem
from shardmill.jobs.built import UnbalancedError, last_build
from shardmill.jobs.claims import remove_files
from shardmill.jobs.files import FileRecord
from shardmill.paths import MANIFEST, MANIFEST_JOB, RESULTS, STATE, receipt_path
from shardmill.stages.foreign import foreign_files


def verify(threads: int, sample: int, seed: int = 0) -> Audit:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the threads are ours
    audit = Audit(last_build(), threads, sample, seed)
    _check_records(audit)
    _check_folders(audit)
    left = sum(record.bytes for record in audit.expected.values()) - audit.counts["bytes"]
    with audit.progress("Checking files", left, "B"):
        for stage in stages.modules("checks", audit.built.sections()):
            stage.check(audit)
        audit.each(audit.sound, audit.expected)
    for check in audit.last_checks:
        check()
    return audit


def repair(audit: Audit) -> list[str]:
    """Remove bad files or their jobs' receipts, and return those that the next run makes again.

    A file that cannot be made again is kept: most of it may be right.
    """
    marked = []
    for file, _, mark in audit.problems.values():
        owner = audit.owners.get(file)
        is_ours = mark.startswith(f"{RESULTS}/") and os.path.normpath(mark) == mark
        is_only_copy = owner and os.path.exists(file) and not all(map(os.path.exists, owner.read))
        if is_ours and not is_only_copy:
            remove_files([mark])
            marked.append(file)
    return sorted(marked)


def _check_records(audit: Audit) -> None:
    built = audit.built
    manifest = _read_manifest(audit)
    for job in sorted(built.missing):
        cause = "this receipt is missing or damaged, so its job counts as not done"
        audit.altered(receipt_path(job), cause)
    if built.missing - {MANIFEST_JOB} or not built.receipts:
        audit.unchecked.append(
            "the ledgers, and all but the hashes of what the jobs without a receipt wrote"
        )
    else:
        _check_ledgers(audit, manifest)
    for receipt in filter(built.is_behind, built.receipts.values()):
        audit.altered(receipt_path(receipt.job), "an earlier step has since given a new result")


def _read_manifest(audit: Audit) -> dict[str, Any] | None:
    """Its files are expected too, which matters where their receipts are gone."""
    if MANIFEST in audit.expected and not audit.sound(MANIFEST):
        return None
    try:
        manifest: dict[str, Any] = json.loads(Path(MANIFEST).read_bytes())
        files = msgspec.convert(manifest["files"], dict[str, FileRecord])
    except FileNotFoundError:
        audit.altered(MANIFEST, "it is missing")
        return None
    except (ValueError, LookupError, TypeError, msgspec.ValidationError):
        audit.altered(MANIFEST, "it is not a manifest")
        return None
    for name, record in files.items():
        if os.path.normpath(path := f"{RESULTS}/{name}") != path:
            audit.altered(MANIFEST, f"it lists {name}, which is no result")
            return None
        audit.expected.setdefault(path, record)
    return manifest


def _check_ledgers(audit: Audit, manifest: dict[str, Any] | None) -> None:
    try:
        ledgers = json.loads(msgspec.json.encode(ledgers_of(audit.built)))
    except UnbalancedError as error:
        for job in error.jobs:
            audit.altered(receipt_path(job), str(error).partition(". ")[0])
        return
    except (ShardmillError, LookupError, TypeError, msgspec.ValidationError) as error:
        audit.altered(MANIFEST, f"the receipts do not give its ledgers ({error})")
        return
    if MANIFEST_JOB in audit.built.receipts:
        ledgers["files"] = {
            path.removeprefix(f"{RESULTS}/"): {"bytes": record.bytes, "sha256": record.sha256}
            for path, record in ((p, receipt.files[p]) for p, receipt in audit.owners.items())
            if not path.startswith(STATE) and path != MANIFEST
        }
    if differing := [key for key in ledgers if manifest and manifest.get(key) != ledgers[key]]:
        audit.altered(MANIFEST, f"its {some(differing)} and the receipts disagree")


def _check_folders(audit: Audit) -> None:
    """A trainer that takes a folder whole would train on any other file in it."""
    unfinished = audit.built.unfinished()
    for entry in dict.fromkeys(receipt.entry for receipt in audit.built.receipts.values()):
        section, name = entry.split("/")
        if section in stages.STAGES and name in unfinished:
            audit.unchecked.append(f"whether the folders of {entry} hold other files")
        elif section in stages.STAGES:
            for path in foreign_files(entry, audit.expected):
                cause = "it is no part of this build, and a loader may read it. Move it"
                audit.problems[path] = Problem(path, cause, "")
