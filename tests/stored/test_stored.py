"""format-1.tar.xz is a folder that commit 59532b1 built, with its inputs and config."""

import contextlib
import gzip
import hashlib
import json
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from project import job_counts
from shardmill.jobs.built import last_build

HERE = Path(__file__).parent


@pytest.fixture
def project(project):
    with tarfile.open(HERE / "format-1.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    project.config = yaml.safe_load((project.folder / "build.yaml").read_text())
    return project


def test_it_verifies_and_locates_and_the_next_build_tokenizes_nothing(project):
    def answers():
        questions = [[name, "--sample", "5"] for name in ("web", "budget", "slices", "hf", "meg")]
        questions += [["--file", "data/a.jsonl.gz", "--row", row] for row in ("2", "30")]
        return [project.shardmill("locate", *question) for question in questions]

    assert "The build is sound" in project.shardmill("verify")
    before, old = answers(), project.manifest
    assert "data/a.jsonl.gz, row" in before[0] and "was dropped as empty" in before[-1]
    stamps = project.stamps("**/*.bin", "**/*.arrow", "**/*.parquet", "**/*.gz")

    receipts = project.stamps(".shardmill/receipts/**/*")
    project.snakemake("-n")
    assert project.stamps(".shardmill/receipts/**/*") == receipts
    # Megatron's held-out splits gained a list, and the tokenizers are proven again.
    assert job_counts(project.snakemake()).keys() == {
        *("freeze", "freeze_decoder", "close_export", "index_dataset", "manifest")
    }
    assert project.stamps("**/*.bin", "**/*.arrow", "**/*.parquet", "**/*.gz") == stamps
    assert all(project.manifest[key] == old[key] for key in old.keys() - {"config", "files"})
    assert "The build is sound" in project.shardmill("verify") and answers() == before
    assert project.build() == []


def test_it_grows_into_what_a_new_build_would_be(project):
    project.write("data/d.jsonl", '{"text": "one more"}\n')
    project.build()
    assert [job for job in project.worked if job.startswith("tokenize/")] == ["tokenize/web/d"]
    grown = project.hashes()
    shutil.rmtree(project.results)
    project.build()
    assert project.hashes() == grown


@pytest.mark.parametrize(
    "change", [{"compression": "xz"}, {"transform": "rows.py:text"}, {"start": 5}]
)
def test_a_shard_that_it_may_have_read_wrongly_counts_as_outdated(project, change):
    path = project.results / ".shardmill/receipts/tokenize/web/a.json"
    receipt = json.loads(path.read_text())
    receipt["spec"]["shard"] |= change
    receipt["spec"]["validation"] = {"every": 10}
    path.write_text(json.dumps(receipt))
    with contextlib.chdir(project.folder):
        outdated = [r.job for r in last_build().of_rule("tokenize") if r.is_outdated]
    assert outdated == ["tokenize/web/a"]


def content(path):
    """Without what a release of pyarrow or of a compressor may spell in its own way."""
    if path.suffix == ".parquet":
        return str(pq.read_table(path).to_pydict()).encode()
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def test_no_format_changes_its_bytes_without_a_new_job_version(project):
    shutil.rmtree(project.results)
    project.build()
    hashes, versions = defaultdict(hashlib.sha256), {}
    with contextlib.chdir(project.folder):
        for job, receipt in sorted(last_build().receipts.items()):
            kind = f"{job.partition('/')[0]} {receipt.entry}"
            if not (receipt.is_scratch or receipt.entry.startswith("build/") or "decoder" in kind):
                for path in sorted(receipt.files):
                    hashes[kind].update(path.encode() + content(Path(path)))
                    versions[kind] = receipt.version
    found = {kind: [versions[kind], sha256.hexdigest()[:16]] for kind, sha256 in hashes.items()}
    golden = json.loads((HERE / "golden.json").read_text())
    unversioned = [
        k
        for k in found.keys() & golden.keys()
        if golden[k][0] == found[k][0] and golden[k] != found[k]
    ]
    assert not unversioned, "these jobs write other bytes, so raise their `version`"
    assert found == golden, f"put this in golden.json: {json.dumps(found)}"
