"""Where a source's rows came from, for the manifest."""

from typing import TYPE_CHECKING, Any

import msgspec

from shardmill.jobs.built import Built
from shardmill.jobs.job import Job
from shardmill.jobs.receipt import find_receipt
from shardmill.jobs.run import Run
from shardmill.stages.tokens.judged import Judged
from shardmill.urls import hub_file

if TYPE_CHECKING:
    from shardmill.fetch.listing import Listing


class PinSpec(msgspec.Struct):
    commits: dict[str, dict[str, str]]  # by source, then by Hub repository


def pin_job(listings: dict[str, "Listing"]) -> Job | None:
    """A job of its own, so that a new commit renews the manifest but no unchanged shard."""
    commits: dict[str, dict[str, str]] = {}
    for name, listing in listings.items():
        if listing.frozen:
            pinned = find_receipt("pin/commits")
            commits |= {name: pinned.stats[name]} if pinned and name in pinned.stats else {}
        elif hubs := list(filter(None, map(hub_file, listing.addresses.values()))):
            commits[name] = {hub.repository: hub.revision for hub in hubs}
    if not commits:
        return None
    return Job(
        rule="pin",
        key="commits",
        entry="build/commits",
        title="Record the Hub commits",
        step=f"{__name__}:pin",
        spec=PinSpec(commits),
    )


def pin(spec: PinSpec, run: Run) -> dict[str, Any]:
    return dict(spec.commits)


def provenance(built: Built, name: str, shards: list[Judged]) -> dict[str, Any]:
    inputs: dict[str, dict[str, Any]] = {}
    scans = [(built.receipts[own.spec.screened], ()) for own in shards if own.spec.screened]
    for receipt, files in [*((own.receipt, own.spec.shard.files) for own in shards), *scans]:
        records = receipt.read | receipt.opened
        records |= {f.origin: built.receipts[f.download].files[f.path] for f in files if f.remote}
        for model in (built.receipts[n] for n in receipt.needs if n.startswith("download/__")):
            records[model.spec["remote"]["url"]] = model.files[model.spec["path"]]
        for path, record in records.items():
            inputs.setdefault(path, {"bytes": record.bytes, "sha256": record.sha256})
        for file in (file for file in files if file.start or file.stop is not None):
            inputs[file.origin].setdefault("rows", []).append([file.start, file.stop])
    commits = [pin.stats[name] for pin in built.of_rule("pin") if name in pin.stats]
    return {"inputs": inputs} | ({"commits": commits[0]} if commits else {})
