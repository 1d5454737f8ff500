"""A working directory with a config, and the ways to build it and look at the results."""

import contextlib
import hashlib
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import psutil
import yaml

from corpus import default_tokenizer_json
from shardmill.errors import ShardmillError
from shardmill.formats.token_file import TokenFile
from shardmill.jobs import planfile
from shardmill.jobs.execute import execute
from shardmill.jobs.receipt import find_receipt
from shardmill.wiring import Build, Request

ROOT = Path(__file__).resolve().parents[1]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results"
        self.write("tok.json", default_tokenizer_json())
        self.config = {
            "tokenizer": {"name": "tok.json"},
            "validation": {"every": 10},
            "sources": {"web": {"files": "data/**/*"}},
        }

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def command(self, name, *arguments):
        config = self.write("build.yaml", yaml.safe_dump(self.config, sort_keys=False))
        where = ["--configfile", config, "--directory", self.folder]
        return [sys.executable, "-P", "-m", "shardmill", name, *where, *arguments]

    def shardmill(self, name, *arguments, fails=False):
        """Run a command as a user would, and return all that it printed."""
        return run(self.command(name, *arguments), self.folder, fails)

    def snakemake(self, *arguments, cores=2, fails=False):
        return self.shardmill("run", *arguments, "--cores", str(cores), fails=fails)

    def plan(self, threads=1):
        """The ids of the jobs that would start."""
        with contextlib.chdir(self.folder):
            Path("draft.db").unlink(missing_ok=True)
            values = json.loads(json.dumps(self.config))
            jobs = Build(values, [], Path("draft.db"), Request(threads)).jobs
        return [job.id for job in jobs.values() if job.reason]

    def build(self, threads=1):
        """The same plan and jobs as `snakemake`, but in this process: 50 ms instead of 2 s.

        Returns the ids of the jobs that started; `worked` has those that did their work. A failure
        raises ShardmillError.
        """
        with contextlib.chdir(self.folder), mock.patch.dict(os.environ):
            if stale := self.plan(threads):
                planfile.put_in_force("draft.db")
            self.printed, before = io.StringIO(), self._runs(stale)
            for job_id in stale:
                with (
                    contextlib.redirect_stderr(io.StringIO()) as log,
                    contextlib.redirect_stdout(self.printed),
                ):
                    if not execute(job_id, threads):
                        raise ShardmillError(log.getvalue())
            self.worked = [job for job, run in self._runs(stale).items() if run != before[job]]
        return stale

    def _runs(self, jobs):
        return {job: getattr(find_receipt(job), "finished_ns", None) for job in jobs}

    def stamps(self, *patterns):
        """The inode and time of each such result, which stay only while it is left in place."""
        paths = (p for pattern in patterns for p in self.results.glob(pattern) if p.is_file())
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    @property
    def manifest(self):
        return json.loads((self.results / "manifest.json").read_text())

    def documents(self, prefix):
        """The documents of the token shard results/<prefix>, as lists of ids."""
        file = TokenFile(str(self.results / prefix))
        batches = file.batches(0, file.rows, 1 << 20)
        return [ids.tolist() for batch in batches for ids in batch.each()]

    def hashes(self):
        """The hash of every file in results/, apart from Shardmill's own records."""
        return {
            str(path.relative_to(self.results)): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in self.results.rglob("*")
            if path.is_file() and ".shardmill" not in path.parts
        }


def run(command, folder, fails=False, **options):
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert (done.returncode != 0) == fails, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def processes_in(folder):
    """The living processes, other than this one, that work in that folder."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.pid != os.getpid()]


def job_counts(output):
    """The number of jobs of each rule in Snakemake's output, without those of every build."""
    table = output.partition("Job stats:")[2].partition("\ntotal")[0]
    counts = Counter({rule: int(n) for rule, n in re.findall(r"^(\w+) +(\d+)$", table, re.M)})
    return {rule: n for rule, n in counts.items() if rule not in ("all", "plan")}
