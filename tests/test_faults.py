"""Kills, full disks and changing inputs. `make test-faults` runs the long form."""

import contextlib
import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from functools import partial
from unittest import mock

import pytest

from cluster.loopback import wait_until
from corpus import jsonl, texts
from everything import FORMATS, clean_hashes, curate, fill
from project import processes_in, run
from servers import Server, Website
from shardmill.corpus import rows as kept_rows
from shardmill.errors import ShardmillError
from shardmill.jobs import client, planfile
from shardmill.jobs.claims import TEMPORARY

KILLS = int(os.getenv("SHARDMILL_TEST_KILLS", "5"))
QUICK_FORMATS = [name for name in FORMATS if name != "litdata"]  # its jobs each import torch


def assert_whole(project, clean):
    named = {path: sha for path, sha in project.hashes().items() if not path.endswith(TEMPORARY)}
    assert named.items() <= clean.items()
    assert "manifest.json" not in named or named == clean


def assert_finished(project, clean):
    assert project.hashes() == clean
    assert not list(project.results.rglob(f"*{TEMPORARY}"))
    assert state_files(project) == state_files(project.clean)


def state_files(project):
    return {p.relative_to(project.results) for p in project.results.rglob("*") if p.is_file()}


def start(project):
    command = project.command("run", "--cores", "2")
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def kill_at_random(build, folder, draw):
    """Kill the build, or only Snakemake, its jobs or its workers. Returns the running jobs."""
    titles = (line for line in build.stderr if line.startswith("Job ") and "stats" not in line)
    list(itertools.islice(titles, draw.randint(0, 12)))
    time.sleep(draw.uniform(0, 0.3))
    commands = {p.pid: p.info["cmdline"] or [] for p in processes_in(folder)}
    jobs = {pid: c[5].split("/")[0] for pid, c in commands.items() if c[3:4] == [client.__file__]}
    workers = [pid for pid, command in commands.items() if "worker" in command]
    victims = draw.choice([[-build.pid], [build.pid], list(jobs), workers]) or [build.pid]
    for victim in victims:
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    build.communicate()
    wait_until(lambda: not processes_in(folder), "a process outlived the build", 5)
    return list(jobs.values()) or ["between jobs"]


@pytest.fixture
def slow_website():
    """It pauses in the middle of each file, so that kills land in downloads."""
    website = Website()
    website.files = {f"{name}.jsonl": jsonl(texts(60, name)) for name in "xy"}

    def app(environ, start_response):
        for chunk in website(environ, start_response):
            yield chunk[: len(chunk) // 2]
            time.sleep(0.2 * environ["PATH_INFO"].endswith(".jsonl"))
            yield chunk[len(chunk) // 2 :]

    yield (server := Server(app))
    server.stop()


def test_builds_killed_at_random_end_in_the_bytes_of_a_clean_one(project, slow_website):
    curate(fill(project, formats=FORMATS if KILLS >= 100 else QUICK_FORMATS))
    project.config["sources"]["remote"] = {"files": f"{slow_website.url}/*.jsonl"}
    rows = {"format": "huggingface", "context_length": 256, "packing": "best_fit"}
    project.config["datasets"]["rows"] = rows | {"from": ["remote"]}
    clean, draw, hit, kills = clean_hashes(project), random.Random(7), Counter(), 0
    while kills < KILLS:
        build = start(project)
        rules = kill_at_random(build, project.folder, draw)
        if build.returncode:
            kills += 1
            hit.update(rules)
            assert_whole(project, clean)
            shutil.rmtree(project.folder / ".snakemake/locks", ignore_errors=True)
        else:
            assert_finished(project, clean)
            shutil.rmtree(project.results)
    project.snakemake()
    assert_finished(project, clean)
    print(f"{kills} kills hit {dict(hit)}")


class Killed(BaseException):
    pass


@contextlib.contextmanager
def dying_after(changes):
    """From some rename or removal on, none happens, as in a process that is gone."""
    counted = itertools.count()

    def mortal(function):
        def call(path, *rest):
            if os.path.exists(path) and next(counted) >= changes:
                raise Killed
            return function(path, *rest)

        return call

    with (
        mock.patch("shardmill.jobs.run.Run.discard"),
        mock.patch.multiple(os, replace=mortal(os.replace), unlink=mortal(os.unlink)),
        contextlib.suppress(Killed, ShardmillError),
    ):
        yield


def test_a_build_that_dies_between_two_renames_resumes(project):
    """Real kills seldom land in these microseconds."""
    curate(fill(project, formats=QUICK_FORMATS))
    clean, draw = clean_hashes(project), random.Random(7)
    for _ in range(2):
        for deaths in itertools.count():
            assert deaths < 200
            with dying_after(draw.randint(1, 20)):
                project.build()
                break
            assert_whole(project, clean)
        assert deaths
        assert_finished(project, clean)
        shutil.rmtree(project.results / "mix-tokens")  # so that scratch files are made again
        (project.results / "manifest.json").unlink()


@pytest.fixture
def leave_free(project):
    """Puts results/ and logs/ on a small disk, and gives a way to fill it."""
    project.results.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", project.results]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")
    ballast = project.results / ".shardmill/ballast"
    (ballast.parent / "logs").mkdir(parents=True)
    (project.folder / "logs").symlink_to(ballast.parent / "logs")

    def fill_up(free):
        ballast.write_bytes(b"")
        ballast.write_bytes(bytes(max(shutil.disk_usage(project.results).free - free, 0)))

    yield fill_up
    subprocess.run(["umount", "--lazy", project.results], check=True)


def test_a_disk_that_is_full_at_each_write_in_turn(project, leave_free):
    clean = clean_hashes(fill(project, formats=QUICK_FORMATS))
    leave_free(0)
    assert "No space left on device" in project.snakemake(fails=True)  # for the plan

    failed, pages = set(), 0
    while True:
        try:
            # The disk fills once the plan is in place, a page later each time until a job passes.
            with mock.patch.object(planfile, "put_in_force", partial(refill, leave_free, pages)):
                project.build()
            break
        except ShardmillError as error:
            assert "No space left on device" in str(error) and "Traceback" not in str(error)
            title = str(error).split(": ")[1]
            pages = pages + 1 if title in failed else 0
            failed.add(title)
            assert_whole(project, clean)
    assert len(failed) > 10
    assert project.hashes() == clean
    assert not list(project.results.rglob(f"*{TEMPORARY}"))


def refill(leave_free, pages, draft, put_in_force=planfile.put_in_force):
    leave_free(1 << 20)
    put_in_force(draft)
    leave_free(pages * resource.getpagesize())


def test_a_file_that_cannot_grow_fails_its_job_plainly(project):
    project.write("data/a.jsonl", jsonl(texts(10_000)))
    clean = clean_hashes(project)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    output = run(project.command("run", "--cores", "1"), project.folder, True, preexec_fn=limit)
    assert "Error: Tokenize data/a.jsonl: [Errno 27] File too large" in output
    assert_whole(project, clean)
    project.build()
    assert_finished(project, clean)


@contextlib.contextmanager
def while_tokenizing(action):
    """Do something once, after a tokenizing job has read its first batch."""
    real, pending = kept_rows.text_hashes, [action]

    def text_hashes(*arguments):
        if pending:
            pending.pop()()
        return real(*arguments)

    with mock.patch.object(kept_rows, "text_hashes", text_hashes):
        yield


@pytest.mark.parametrize("rows", [texts(40), texts(10), texts(20)[::-1]])
def test_an_input_that_changes_while_it_is_read_fails_and_then_builds(project, rows):
    project.write("data/a.jsonl", jsonl(texts(20)))
    with (
        while_tokenizing(lambda: project.write("data/a.jsonl", jsonl(rows))),
        pytest.raises(ShardmillError, match="data/a.jsonl changed while it was being read"),
    ):
        project.build()
    assert not list(project.results.rglob("*.bin"))
    project.build()
    assert_finished(project, clean_hashes(project))


def test_a_job_that_outlives_its_build_does_not_overwrite_a_later_one(project):
    def later_build():
        project.config["validation"] = {"every": 3}
        with mock.patch("shardmill.jobs.claims.remove_files"):  # as if it had not opened a file yet
            project.build()

    project.write("data/a.jsonl", jsonl(texts(20)))
    with while_tokenizing(later_build), pytest.raises(ShardmillError, match="a later build"):
        project.build()
    assert_finished(project, clean_hashes(project))


def test_temporary_files_go_though_their_job_never_runs_again(project):
    project.write("data/a.jsonl", jsonl(texts(20)))
    project.build()
    dropped = project.write("data/b.jsonl", jsonl(texts(50_000)))
    build = start(project)
    while not list(project.results.glob("tokens/train/web/.*")):
        assert build.poll() is None
        time.sleep(0.002)
    os.killpg(build.pid, signal.SIGKILL)
    build.wait()
    dropped.unlink()

    project.write("build.yaml", "{}")  # --unlock needs no plan, so a broken config cannot stop it
    run([*build.args, "--unlock"], project.folder)
    project.snakemake()
    assert not list(project.results.rglob(f"*{TEMPORARY}"))
    assert project.hashes() == clean_hashes(project)
