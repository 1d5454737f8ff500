"""Builds on a real SLURM cluster. `make test-slurm` runs them."""

import os
import subprocess

import pytest

from cluster.loopback import ask, cluster, wait_until
from corpus import jsonl, texts
from everything import AWKWARD, clean_hashes, curate, fill
from project import processes_in

pytestmark = pytest.mark.skipif(not os.getenv("SHARDMILL_TEST_SLURM"), reason="make test-slurm")

ON_SLURM = [
    *("--profile", "slurm", "--slurm-no-account", "--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
]


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("slurm")):
        yield


@pytest.fixture(autouse=True)
def no_process_is_left(project):
    yield
    wait_until(lambda: not processes_in(project.folder), "a process outlived the build", 10)


def submissions(project, fields):
    lines = ask("squeue", f"%Z|{fields}", "--states=all", "--sort=i")
    return [line.split("|")[1:] for line in lines if line.startswith(f"{project.folder}|")]


def start(project, *arguments):
    with (project.folder / "console").open("w") as console:
        command = project.command("run", *ON_SLURM, *arguments)
        return subprocess.Popen(command, cwd=project.folder, stdout=console, stderr=console)


def add_slow_shard(project, name):
    project.write(f"data/{name}.jsonl", jsonl(texts(60_000, name)))
    project.config["tokenizer"]["engine"] = "tokenizers"


def writing(project, folder):
    return list(project.results.glob(f"tokens/train/web/{folder}/.*"))


def test_every_output_has_the_bytes_of_a_local_build_though_a_job_is_cancelled(project):
    fill(project, AWKWARD).write("tokenize.py", "raise SystemExit('on the import path')")
    add_slow_shard(project, "slow/0")
    build = start(project)
    wait_until(lambda: writing(project, "slow"), "the slow shard did not start")
    (victim,) = (i for i, name in submissions(project, "%i|%k") if "tokenize" in name)
    subprocess.run(["scancel", victim], check=True)
    assert build.wait() == 0, (project.folder / "console").read_text()

    asked = submissions(project, "%k|%T|%C|%m")
    assert [row[1:] for row in asked if "tokenize" in row[0]] == [
        ["CANCELLED", "8", "8000M"],
        ["COMPLETED", "8", "16000M"],
    ]
    assert [row[1] for row in asked].count("COMPLETED") == len(asked) - 1
    assert not any(rule in row[0] for row in asked for rule in ("freeze", "close", "manifest"))
    assert project.hashes() == clean_hashes(project)
    assert "Nothing to be done" in project.shardmill("run", *ON_SLURM)


@pytest.mark.parametrize("name", ["100%j é水, {a b}", "lang=en/" + "d" * 150 + "/e" * 60])
def test_an_awkward_name_is_submitted_by_itself(project, name):
    project.write(f"data/{name}.jsonl", jsonl(texts(5)))
    project.shardmill("run", *ON_SLURM)
    assert submissions(project, "%T") == [["COMPLETED"]]
    assert project.hashes() == clean_hashes(project)


def test_a_group_runs_side_by_side_and_a_bad_shard_costs_it_no_finished_work(project):
    for name in ("one/0", "two/0"):
        add_slow_shard(project, name)
    project.write("data/bad.jsonl", '{"text": "a"}\n{oops\n')
    build = start(project, "--retries", "1")
    wait_until(lambda: writing(project, "one") and writing(project, "two"), "they took turns")
    tokens = project.results / "tokens/train/web/one/0.bin"
    wait_until(tokens.exists, "the good shard did not finish")
    written = tokens.stat().st_mtime_ns
    assert build.wait() != 0
    last_line = (project.folder / "console").read_text().splitlines()[-1]
    assert last_line.startswith("Error: data/bad.jsonl, line 2")
    assert submissions(project, "%T|%C") == [["FAILED", "3"]] * 2

    project.write("data/bad.jsonl", '{"text": "a"}\n')
    project.shardmill("run", *ON_SLURM)
    assert tokens.stat().st_mtime_ns == written
    assert project.hashes() == clean_hashes(project)


def test_a_group_keeps_to_its_cores_and_goes_on_past_bad_shards(project):
    for number in range(4):
        project.write(f"data/good-{number}.jsonl", jsonl(texts(5, number)))
        project.write(f"data/bad-{number}.jsonl", "{oops")
    output = project.shardmill("run", *ON_SLURM, "--cores", "1", "--retries", "0", fails=True)
    assert submissions(project, "%C|%m") == [["1", "1000M"]]
    assert "Provided cores: 1" in output and "4 job(s) failed" in output
    assert len(list(project.results.glob("tokens/train/web/*.bin"))) == 4


def test_dedup_and_decontamination_give_the_bytes_of_a_local_build(project):
    project.write("data/a.jsonl", jsonl(texts(60)))
    curate(project).shardmill("run", *ON_SLURM)
    assert len(project.manifest["sources"]["web"]["dropped"]) == 4
    assert project.hashes() == clean_hashes(project)


def test_a_rule_that_the_user_sizes_is_submitted_as_asked(project):
    for number in range(3):
        project.write(f"data/{number}.jsonl", jsonl(texts(5, number)))
    sizes = ("tokenize:runtime=600", "tokenize:mem_mb=8000")
    project.shardmill("run", *ON_SLURM, "--set-resources", *sizes)
    assert submissions(project, "%l|%m") == [["10:00:00", "8000M"]] * 3


def test_a_job_that_outlives_its_snakemake_keeps_its_work(project):
    add_slow_shard(project, "slow/0")
    build = start(project)
    wait_until(lambda: writing(project, "slow"), "the shard did not start")
    build.kill()
    build.wait()
    wait_until(lambda: submissions(project, "%T") == [["COMPLETED"]], "the job did not end")
    tokens = project.results / "tokens/train/web/slow/0.bin"
    written = tokens.stat().st_mtime_ns

    project.snakemake("--unlock")
    project.shardmill("run", *ON_SLURM)
    assert tokens.stat().st_mtime_ns == written
    assert project.hashes() == clean_hashes(project)
