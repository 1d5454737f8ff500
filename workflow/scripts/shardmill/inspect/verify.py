"""Check the receipts, the manifest and its ledgers, and that no folder holds a foreign file."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from shardmill.errors import ShardmillError, some
from shardmill.inspect.manifest import MANIFEST_JOB, ledgers_of
from shardmill.jobs.audit import Audit, Problem
from shardmill.jobs.built import name_of
from shardmill.jobs.receipt import Receipt, Written
from shardmill.paths import MANIFEST, RESULTS, STATE, TOKENS, receipt_path
from shardmill.stages.tokens.spec import SPLITS

Ledger = dict[str, Any]
_FOLDERS = {
    "sources": [f"{TOKENS}/{split}" for split in SPLITS],
    "mixes": [f"{RESULTS}/mixes", f"{RESULTS}/mix-tokens"],
    "datasets": [f"{RESULTS}/datasets"],
    "exports": [f"{RESULTS}/exports"],
}
# What `datasets`, Megatron and litdata leave beside the data that they read.
_LOADER_FILES = re.compile(r"/cache-\w+\.arrow$|/cache/\w+_indices/|\.(lock|cnt)$")


def check_records(audit: Audit) -> None:
    built = audit.built
    manifest = _read_manifest(audit)
    for job in sorted(built.missing):
        cause = "this receipt is missing or damaged, so its job counts as not done"
        audit.altered(receipt_path(job), cause)
    for receipt in filter(built.is_behind, built.receipts.values()):
        cause = "an earlier step has given a new result since this job ran"
        audit.problems.setdefault(path := receipt_path(receipt.job), Problem(path, cause, path))
    if built.missing - {MANIFEST_JOB} or not built.receipts:
        audit.unchecked.append(
            "the ledgers, and all but the hashes of what the jobs without a receipt wrote"
        )
    elif _receipts_balance(audit) and manifest:
        _compare_manifest(audit, manifest)


def _read_manifest(audit: Audit) -> Ledger | None:
    """Its files are expected too, which matters where their receipts are gone."""
    if MANIFEST in audit.expected and not audit.sound(MANIFEST):
        return None
    try:
        manifest: Ledger = json.loads(Path(MANIFEST).read_bytes())
        files = msgspec.convert(manifest["files"], dict[str, Written])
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


def _receipts_balance(audit: Audit) -> bool:
    faults = [
        (receipt_path(receipt.job), fault)
        for receipt in audit.built.receipts.values()
        for fault in _imbalances(audit, receipt)
    ]
    for path, fault in faults:
        audit.altered(path, f"its counts do not balance: {fault}")
    return not faults


def _imbalances(audit: Audit, receipt: Receipt) -> Iterator[str]:
    try:
        for what, one, other in _sums(audit, receipt):
            if one != other:
                yield f"{what} ({one:,} against {other:,})"
    except (LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
        yield f"a count is absent or is no number ({error})"


def _sums(audit: Audit, receipt: Receipt) -> Iterator[tuple[str, int, int]]:
    """Pairs of numbers that must be equal."""
    rule, stats = receipt.job.partition("/")[0], receipt.stats
    needed = [audit.built.receipts[need] for need in receipt.needs if "ledger" in stats]
    if rule == "tokenize":
        kept = sum(stats[split]["documents"] for split in SPLITS)
        yield "rows read, kept and dropped", stats["rows"], kept + sum(stats["dropped"].values())
    elif rule == "close_mix":
        for split, ledger in stats["ledger"]["splits"].items():
            parts = [r.stats[split] for r in needed if r.spec.get("split") == split]
            for count in ("documents", "tokens"):
                by_source = sum(source[count] for source in ledger["sources"].values())
                yield f"{split} {count} by part", ledger[count], sum(p[count] for p in parts)
                yield f"{split} {count} by source", ledger[count], by_source
    elif rule == "index_dataset":
        for split in receipt.spec["splits"]:
            yield from _dataset_sums(audit, receipt, split)
    elif rule == "close_export":
        parts = [part for r in needed for part in r.stats.get("files", {}).values()]
        for count in ("rows", "tokens"):
            yield f"{count} by file", stats["ledger"][count], sum(part[count] for part in parts)


def _dataset_sums(audit: Audit, closing: Receipt, split: str) -> Iterator[tuple[str, int, int]]:
    built, ledger = audit.built, closing.stats["ledger"][split]
    inputs = [
        receipt.stats[split]
        for name in closing.spec["sources"]
        for rule, section in (("tokenize", "sources"), ("gather", "mixes"))
        for receipt in built.of_rule(rule, f"{section}/{name}")
        if split in receipt.stats
    ]
    documents = ledger["documents"] + sum(ledger["dropped"].values())
    tokens = ledger["tokens"] + ledger["tail_tokens"] + ledger["dropped_tokens"]
    in_files = sum(file.tokens for part in built.layout(closing, split)[1] for file in part.files)
    yield f"{split} documents in and out", sum(shard["documents"] for shard in inputs), documents
    yield f"{split} tokens in and out", sum(shard["tokens"] for shard in inputs), tokens
    yield f"{split} tokens read", ledger["input_tokens"], tokens
    yield f"{split} tokens by file", ledger["tokens"], in_files


def _compare_manifest(audit: Audit, manifest: Ledger) -> None:
    try:
        ledgers = json.loads(msgspec.json.encode(ledgers_of(list(audit.built.receipts.values()))))
    except (ShardmillError, LookupError) as error:
        audit.unchecked.append(f"the manifest's ledgers: {error}")
        return
    differing = [key for key, value in ledgers.items() if manifest.get(key) != value]
    listed = {f"{RESULTS}/{name}": Written(**own) for name, own in manifest["files"].items()}
    recorded = {
        path: receipt.files[path]
        for path, receipt in audit.owners.items()
        if not path.startswith(STATE) and path != MANIFEST
    }
    if MANIFEST_JOB in audit.built.receipts and listed != recorded:
        differing.append("files")
    if differing:
        audit.altered(MANIFEST, f"its {some(differing)} and the receipts disagree")


def check_strays(audit: Audit) -> None:
    """A trainer that takes a folder whole would train on them."""
    unfinished = audit.built.unfinished()
    for entry, receipt in {r.entry: r for r in audit.built.receipts.values()}.items():
        if (name := name_of(receipt)) in unfinished:
            audit.unchecked.append(f"whether the folders of {entry} hold other files")
            continue
        for top in _FOLDERS.get(entry.partition("/")[0], ()):
            for folder, _, names in os.walk(f"{top}/{name}"):
                for path in (f"{folder}/{file}" for file in names):
                    if path not in audit.expected and not _LOADER_FILES.search(path):
                        cause = "it is no part of this build, and a loader may read it. Move it"
                        audit.problems[path] = Problem(path, cause, "")
