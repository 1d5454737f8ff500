"""Where a source's rows came from, for the manifest."""

from typing import Any

import msgspec

from shardmill.jobs.receipt import Receipt, load_receipt
from shardmill.jobs.run import Run
from shardmill.urls import hub_file

PIN_JOB = "pin/commits"


class PinSpec(msgspec.Struct):
    commits: dict[str, dict[str, str]]  # by source, then by Hub repository


def pin(spec: PinSpec, run: Run) -> dict[str, Any]:
    """A job of its own, so that a new commit renews the manifest but no unchanged shard."""
    return dict(spec.commits)


def provenance(name: str, receipts: list[Receipt]) -> dict[str, Any]:
    """From the receipts of the jobs that read each of the source's shards."""
    inputs: dict[str, dict[str, Any]] = {}
    for receipt in receipts:
        shard = receipt.spec["shard"]
        files: dict[str, Any] = dict(receipt.read)
        if "remote" in shard:
            files[shard["remote"]["url"]] = load_receipt(shard["download"]).files[shard["path"]]
        for path, file in files.items():
            inputs.setdefault(path, {"bytes": file.bytes, "sha256": file.sha256})
        if "start" in shard or "stop" in shard:
            sliced = inputs[shard["remote"]["url"] if "remote" in shard else shard["path"]]
            sliced.setdefault("rows", []).append([shard.get("start", 0), shard.get("stop")])
    on_hub = any(map(hub_file, inputs))
    commits = load_receipt(PIN_JOB).stats.get(name) if on_hub else None
    return {"inputs": inputs} | ({"commits": commits} if commits else {})
