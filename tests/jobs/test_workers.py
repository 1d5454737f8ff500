"""Jobs take turns in workers, which live no longer than their build."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cluster.loopback import wait_until
from corpus import jsonl, texts
from everything import clean_hashes
from project import processes_in, run
from shardmill.jobs import client
from shardmill.jobs.claims import TEMPORARY

# It notes its worker and counts all, and marks each row with what earlier ones left in a library.
NOTING = """
import ctypes, json, os, psutil

with open("workers", "a") as file:
    print(os.getppid(), file=file)
with open("neighbours", "a") as file:
    found = [p.info for p in psutil.process_iter(["cwd", "cmdline"])]
    print(sum(p["cwd"] == os.getcwd() and "worker" in p["cmdline"] for p in found), file=file)

def text(row):
    if row["text"] == "hang":
        open("hanging", "w").close()
        ctypes.PyDLL(None).pause()
        ctypes.PyDLL(None).sleep(600)  # which holds the GIL
    if row["text"] == "crash":
        ctypes.string_at(0)
    json.seen = getattr(json, "seen", 0) + 1
    return f"{json.seen} {row['text']}"
"""


def add_shards(project, *contents):
    project.write("rows.py", NOTING)
    project.config["sources"]["web"]["transform"] = "rows.py:text"
    for number, rows in enumerate(contents):
        project.write(f"data/{number}.jsonl", jsonl(rows))


def workers(project):
    return [int(pid) for pid in (project.folder / "workers").read_text().split()]


def assert_none_left(project):
    wait_until(lambda: not processes_in(project.folder), "a process outlived the build", 5)


def hanging_build(project):
    add_shards(project, ["hang"])
    command = project.command("run", "--cores", "1")
    build = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_until((project.folder / "hanging").exists, "the job did not start")
    return build


def process_with(project, word):
    found = processes_in(project.folder)
    return next(p for p in found if word in p.cmdline() and "python" in p.name())


@pytest.mark.parametrize("cores", [1, 2])
def test_a_worker_serves_many_shards_and_users_code_sees_only_its_own(project, cores):
    add_shards(project, *[texts(30)] * 6)
    project.snakemake(cores=cores)
    assert len(workers(project)) == 6 and len(set(workers(project))) <= cores
    assert_none_left(project)
    assert len({path.read_bytes() for path in project.results.glob("tokens/train/web/*.bin")}) == 1


def test_the_bytes_are_the_same_in_any_worker_and_in_none(project, monkeypatch):
    for number in range(6):
        project.write(f"data/{number}.jsonl", jsonl(texts(200)[number::2]))
    project.snakemake(cores=2)
    shared = project.hashes()
    assert shared == clean_hashes(project)

    monkeypatch.setenv(client.FOLDER, str(project.folder / "as in a container"))
    for receipt in (project.results / ".shardmill/receipts/tokenize/web").iterdir():
        receipt.unlink()
        (project.results / f"tokens/train/web/{receipt.stem}.bin").unlink()
        job = [client.__file__, "kind", f"tokenize/web/{receipt.stem}", "1"]
        run([sys.executable, "-I", "-S", *job], project.folder)
    project.build()
    assert project.hashes() == shared


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_work_stops_with_its_job_even_inside_compiled_code(project, number):
    build = hanging_build(project)
    process_with(project, client.__file__).send_signal(number)
    assert build.wait(10) != 0
    assert_none_left(project)
    assert number == signal.SIGKILL or not list(project.results.rglob(f"*{TEMPORARY}"))


def test_work_stops_when_snakemake_is_killed_and_only_its_user_can_reach_a_worker(project):
    build = hanging_build(project)
    folder = Path(psutil.Process(workers(project)[0]).environ()[client.FOLDER])
    assert (folder.stat().st_mode & 0o777, folder.stat().st_uid) == (0o700, os.getuid())
    build.kill()
    build.wait()
    assert_none_left(project)
    assert not list(project.results.rglob(f"*{TEMPORARY}"))


@pytest.mark.parametrize(
    ("number", "cause"),
    [(signal.SIGKILL, "it was killed, perhaps for lack"), (signal.SIGSEGV, "it crashed (Segm")],
)
def test_a_worker_that_dies_fails_its_job_with_the_likely_cause(project, number, cause):
    build = hanging_build(project)
    os.kill(workers(project)[0], number)
    assert f"Tokenize data/0.jsonl: {cause}" in build.communicate()[1]
    assert_none_left(project)


# The kernel may announce a request after the worker has read it. A byte more does so every time.
LATE_CLIENT = """
from shardmill.jobs import client, workers

workers.admit_workers()
worker = client.start_worker("late")
assert client._hand_over(worker, b"tokenize/web/0\\x001")
worker.send(b"!")
assert worker.recv(1) == b"\\0"
"""


def test_a_late_signal_for_the_request_does_not_end_the_worker(project):
    project.write("data/0.jsonl", jsonl(texts(30)))
    project.build()
    (receipt := project.results / ".shardmill/receipts/tokenize/web/0.json").unlink()
    run([sys.executable, "-c", LATE_CLIENT], project.folder)
    assert receipt.exists()


def test_a_crash_reaches_its_own_log_and_no_other_shard(project):
    add_shards(project, texts(30), ["crash"], texts(1))
    output = project.snakemake("--keep-going", cores=1, fails=True)
    assert "data/1.jsonl: its process ended early (Segmentation fault)" in output
    logs = [(project.folder / f"logs/tokenize/web/{n}.log").read_text() for n in range(3)]
    assert "rows.py" in logs[1] and logs[0] == logs[2] == ""
    assert len(list(project.results.glob("tokens/train/web/*.bin"))) == 2


def test_a_mix_gets_the_same_texts_and_its_worker_takes_the_place_of_the_idle_one(project):
    add_shards(project, texts(30), texts(40))
    project.config["mixes"] = {"all": {"slices": {"web": {"train": {"*": 1.0}}}}}
    project.snakemake(cores=1)
    tokenizing, again, mixing, _ = workers(project)
    assert tokenizing == again != mixing
    assert (project.folder / "neighbours").read_text().split() == ["1"] * 4
    project.shardmill("verify")
