import contextlib
import hashlib
import json

import pytest

from corpus import jsonl, texts
from shardmill.inspect.verify import verify as run_checks
from shardmill.jobs.planfile import planned_ids
from shardmill.jobs.receipt import load_receipt, upstream_digest


@pytest.fixture
def project(project):
    for number in range(2):
        project.write(f"data/{number}.jsonl", jsonl([*texts(60, number), ""]))
    with contextlib.chdir(project.folder):
        yield project


@pytest.fixture
def verify(monkeypatch):
    """Runs the checks in small batches, and gives the audit, with `bad` as {path: cause}."""
    monkeypatch.setattr("shardmill.stages.tokens.structure.BATCH_TOKENS", 500)
    monkeypatch.setattr("shardmill.corpus.verdicts.BLOCK_RECORDS", 25)

    def verify(sample=1000):
        audit = run_checks(2, sample)
        audit.bad = {p.file.removeprefix("results/"): p.cause for p in audit.problems.values()}
        return audit

    return verify


@pytest.fixture
def rewrite(project):
    """Changes a file as a fault in its job would have: every recorded hash agrees with it."""

    def record(path):
        content = path.read_bytes()
        return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    def rewrite(name, change):
        path = project.results / name
        path.write_bytes(bytes(change(path.read_bytes())))
        manifest = project.manifest
        if name in manifest["files"]:
            manifest["files"][name] = record(path)
            (project.results / "manifest.json").write_text(json.dumps(manifest))
        for file in (project.results / ".shardmill/receipts").rglob("*.json"):
            receipt = json.loads(file.read_bytes())
            for own in receipt["files"].keys() & {f"results/{name}", "results/manifest.json"}:
                receipt["files"][own] = record(project.folder / own)
                file.write_text(json.dumps(receipt))
        for job in planned_ids():
            receipt = load_receipt(job)
            receipt.upstream = upstream_digest(receipt.needs)
            receipt.save()

    return rewrite
