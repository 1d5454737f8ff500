"""The promises of docs/results.md, through real Snakemake runs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from corpus import expected_ids, jsonl, jsonl_gz, texts
from project import ROOT, Project, job_counts, run


def fill(project):
    for seed, name in enumerate(["a.jsonl.gz", "b.jsonl.gz", "c.jsonl.gz"]):
        project.write(f"data/{name}", jsonl_gz(texts(30, seed)))
    return project


def test_a_build_writes_the_pairs_and_both_manifests_and_then_rests(project, megatron_reader):
    output = fill(project).snakemake()
    assert job_counts(output) == {"freeze": 1, "tokenize": 3, "manifest": 1}
    assert "train tokens" in output

    ids = expected_ids(texts(30, 1))
    for split, wanted in ("val", ids[9::10]), ("train", [d for d in ids if d not in ids[9::10]]):
        shard = megatron_reader(str(project.results / f"tokens/{split}/web/b"))
        assert [document.tolist() for document in shard] == wanted
        assert shard.document_indices.tolist() == list(range(len(wanted) + 1))

    manifest, hashes = project.manifest, project.hashes()
    del hashes["manifest.json"]
    assert {path: file["sha256"] for path, file in manifest["files"].items()} == hashes
    web = manifest["sources"]["web"]
    assert (web["files"], web["documents"], web["dropped"]) == (3, 90, {})
    assert web["train_tokens"] + web["val_tokens"] == sum(
        len(ids) for seed in range(3) for ids in expected_ids(texts(30, seed))
    )
    assert manifest["config"]["tokenizer"]["eos"] is True
    assert manifest["tokenizer"]["engine"] == "fastokens"
    assert json.loads((project.results / "tokens/manifest.json").read_text()) == {
        "web": {"files": 3, "train_tokens": web["train_tokens"], "val_tokens": web["val_tokens"]},
        "_total_train_tokens": web["train_tokens"],
    }
    assert "Nothing to be done" in project.snakemake()
    assert "Nothing to be done" in project.snakemake("--workflow-profile", "none")


def test_a_dry_run_shows_exactly_the_work_that_changes_cause(project):
    fill(project).write("data/untouched.jsonl", jsonl(texts(5, 9)))
    project.snakemake()
    untouched = project.results / "tokens/train/web/untouched.bin"
    written = untouched.stat().st_mtime_ns

    project.write("data/0-added.jsonl", jsonl(texts(5, 7)))
    os.utime(project.write("data/a.jsonl.gz", jsonl_gz(texts(9, 8))), (0, 0))
    (project.results / "tokens/val/web/b.idx").unlink()
    altered = project.results / "tokens/train/web/c.bin"
    altered.write_bytes(altered.read_bytes()[::-1])

    before = project.hashes()
    preview = project.snakemake("-n")
    assert project.hashes() == before
    assert "data/a.jsonl.gz changed" in preview
    assert job_counts(preview) == job_counts(project.snakemake()) == {"tokenize": 4, "manifest": 1}
    assert untouched.stat().st_mtime_ns == written

    clean = Project(project.folder.parent / "clean")
    shutil.copytree(project.folder / "data", clean.folder / "data")
    clean.snakemake(cores=1)
    assert project.hashes() == clean.hashes()


def test_receipts_alone_decide_after_a_copy_without_snakemakes_records(project):
    fill(project).build()
    copy = Project(project.folder.parent / "copy")
    for name in ("results", "data"):
        shutil.copytree(project.folder / name, copy.folder / name, copy_function=shutil.copy)
    assert "Nothing to be done" in copy.snakemake()
    assert job_counts(copy.snakemake("-n", "-R", "tokenize")) == {"tokenize": 3, "manifest": 1}
    copy.config["validation"] = {"every": 5}
    assert job_counts(copy.snakemake()) == {"tokenize": 3, "manifest": 1}
    assert copy.manifest["sources"]["web"]["val_documents"] == 18


def test_a_vanished_input_stops_the_build_until_clean_settles_it(project):
    fill(project).build()
    notes = project.write("results/tokens/train/web/notes.txt", "mine")
    (project.folder / "data/b.jsonl.gz").unlink()
    tokens = project.results / "tokens/train/web/b.bin"

    assert "data/b.jsonl.gz" in project.snakemake(fails=True)
    assert "`--delete web` removes those too" in project.shardmill("clean", "--delete")
    assert tokens.exists()
    assert "results/tokens/train/web/b.bin" in project.shardmill("clean", "--delete", "web")
    assert not tokens.exists() and notes.exists()
    assert job_counts(project.snakemake()) == {"manifest": 1}
    assert project.manifest["sources"]["web"]["files"] == 2


def test_a_forgotten_configfile_overwrites_nothing(project):
    fill(project).snakemake()
    before = project.hashes()
    for command in (["run", "--cores", "1"], ["clean", "--delete"]):
        output = run([sys.executable, "-m", "shardmill", *command], project.folder, fails=True)
        assert "no --configfile was given" in output
    assert project.hashes() == before


@pytest.mark.parametrize("config", ["{}", "sorces: {}"])
def test_a_config_error_is_one_plain_message_before_any_job(project, config):
    path = project.write("bad.yaml", config)
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        ROOT / "Snakefile",
        "-n",
        "--configfile",
        path,
    ]
    output = run(command, project.folder, fails=True)
    assert ("Did you mean `sources`?" if "sorces" in config else "nothing to build") in output
    assert not project.results.exists()


def test_the_last_lines_of_a_failed_build_name_each_file_and_cause(project):
    for name in ("x", "y"):
        fill(project).write(f"data/{name}.jsonl", "{oops")
    *_, count, first, second = project.snakemake("--keep-going", fails=True).splitlines()
    assert count == "2 job(s) failed:"
    assert first.startswith("Error: data/x.jsonl, line 1: broken JSON") and "y.jsonl" in second


def test_touch_cannot_pass_off_an_altered_result_as_sound(project):
    fill(project).build()
    before = project.hashes()
    altered = project.results / "tokens/train/web/c.bin"
    altered.write_bytes(altered.read_bytes()[::-1])
    project.snakemake("--touch")
    assert project.build() == ["tokenize/web/c", "manifest/all"]
    assert project.hashes() == before


def test_awkward_file_names_build(project):
    names = ["a b", "c,d", "{e}", "it's", 'q"', "$HOME", "é水", "100%", "[x]", "-n"]
    for seed, name in enumerate(names):
        project.write(f"data/{name}.JSONL", jsonl(texts(2, seed)))
    project.write("tokenize.py", "raise SystemExit('the working directory is on the import path')")
    project.snakemake()
    assert project.documents("tokens/train/web/%7Be%7D") == expected_ids(texts(2, 2))
    assert project.manifest["sources"]["web"]["documents"] == 2 * len(names)


def test_a_killed_build_leaves_no_partial_file_and_resumes(project):
    project.write("data/big.jsonl", jsonl(texts(30_000)))
    project.config["tokenizer"]["engine"] = "tokenizers"  # slow enough to be caught midway
    command = project.command("run", "--cores", "1")
    build = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    while not list(project.results.glob("tokens/train/web/.*")):
        assert build.poll() is None
        time.sleep(0.01)
    os.killpg(build.pid, signal.SIGKILL)
    build.wait()
    assert not list(project.results.rglob("*.bin"))

    project.snakemake("--unlock")
    project.snakemake()
    assert set(project.hashes()) == {"manifest.json", *project.manifest["files"]}
    assert project.manifest["sources"]["web"]["documents"] == 30_000
