# Plan the build, and give the rules their inputs, threads and resources from that plan.

import atexit
import gc
import inspect
import os
import re
import shlex
import sys
import time
from functools import cache
from importlib.util import find_spec

if not find_spec("shardmill"):
    sys.exit("Error: install Shardmill beside Snakemake: `pip install .` in its repository.")

from shardmill.errors import ShardmillError
from shardmill.jobs import client
from shardmill.jobs.failures import Ending
from shardmill.jobs.planfile import planned_job
from shardmill.jobs.resources import memory_mb, runtime_minutes
from shardmill.jobs.workers import admit_workers, dismiss_workers
from shardmill.paths import MANIFEST_JOB, PENDING, PLAN, RECEIPTS, log_path, receipt_path
from shardmill.printable import printable
from shardmill.wiring import Build

ENVIRONMENT = "../../envs/shardmill.yaml"
TOKENIZER_FILE = "results/tokenizer/tokenizer.json"
# Snakemake would expand these, or print them raw. Receipts watch such a file anyway.
UNDECLARABLE = re.compile(r"[{}\0-\x1f\x7f-\x9f]|<\w+>|^\s|\s$")
MOST_DECLARED = 64  # Snakemake takes longer over each of many small files than the job does


include: "private.smk"
include: "large.smk"


# On first use, when Snakemake knows its executor and targets. --unlock never gets here.
@cache
def build():
    # The graph of jobs is many objects that all stay, and collecting them at exit takes seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    request = command_line()
    try:
        planned = Build(config, config_files(), DRAFT, request)
    except (ShardmillError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
    for advice in planned.advice:
        logger.warning(advice)
    if starts_jobs():
        # Not `onerror`, which a workflow that imports this one would skip.
        logger.addFilter(ending := Ending(on_interruption=dismiss_workers))
        atexit.register(ending.report, os.getcwd(), planned.jobs.values(), time.time() - 1)
        if not request.on_cluster:
            drop_default_rate_limit()
        if wants_bars() and (handler := console_handler()):
            from shardmill.jobs.console import ProgressBars

            handler.addFilter(ProgressBars(handler, scheduled_jobs))
    return planned


@cache
def find_job(job_id):
    if IS_MAIN_PROCESS:
        return build().jobs.get(job_id)
    settle_in_submission()
    return planned_job(job_id)  # its own row of the plan, so it never lists the corpus


def planned_for(job):
    receipt = job.output.get("receipt") or ""
    return receipt and find_job(receipt.removeprefix(f"{RECEIPTS}/").removesuffix(".json"))


def freed_outputs(job):
    """A job that finds it has nothing to do leaves them away."""
    planned = planned_for(job)
    return [path for path in job.output if planned and path in planned.freed]


def not_planned(what):
    """An input that does not exist, so that Snakemake names it or tries another rule."""
    return [f"(the config asks for no {what})"]


def results(job, paths):
    """A job that need not start takes them as they are. If it waited for the jobs that remake them,
    Snakemake would not look at any rule after it, and a stale one would pass for done.
    """
    if not job or job.reason or only_lists_files():
        return list(map(ancient, paths))
    return [before_update(ancient(p)) if os.path.exists(p) else ancient(p) for p in paths]


def few(paths):
    return paths if len(paths) <= MOST_DECLARED else paths[:1]


def declared(paths):
    return paths[0] if len(paths) == 1 else paths  # a named list costs Snakemake 1 kB


def with_signature(method):
    """Snakemake asks for it at every call, and working it out took a sixth of a dry run."""

    def function(*given, **named):
        return method(*given, **named)

    function.__signature__ = inspect.signature(method)
    return function


class Planned:
    """A rule's jobs, as the plan has them. `pattern` gives a job's id from the wildcards.

    Receipts decide what is stale, so every input is `ancient`. Only for a job that has to start is
    the plan not, and Snakemake finds that out of date.
    """

    def __init__(self, pattern):
        self.receipt, self.log, self._pattern = receipt_path(pattern), log_path(pattern), pattern
        for name in Planned.__dict__.keys() - {"_job"}:
            if not name.startswith("__"):
                setattr(self, name, with_signature(getattr(self, name)))
        self.resources = {"mem_mb": self._memory, "runtime": self._runtime}
        self.params = {"job": self._command, "title": self._title}

    def _job(self, wildcards):
        return find_job(self._pattern.format_map(wildcards))

    def user_files(self, wildcards):
        """As they are now: the plan was made from them, so no rule may make them anew."""
        paths = job.reads if (job := self._job(wildcards)) and not job.frozen else ()
        return declared(
            [before_update(ancient(p)) for p in few(paths) if not UNDECLARABLE.search(p)]
        )

    def tokenizer(self, wildcards):
        return declared(results(self._job(wildcards), [TOKENIZER_FILE]))

    def token_shards(self, wildcards):
        used = job.needs.values() if (job := self._job(wildcards)) else ()
        paths = (n for names in used for n in names if n.endswith((".bin", ".idx")))
        return results(job, few([path for path in paths if path not in job.freed]))

    def records(self, wildcards):
        """The plan, and the receipts of the jobs that this one needs."""
        if not (job := self._job(wildcards)):
            return not_planned(self._pattern.format_map(wildcards))
        receipts = results(job, map(receipt_path, job.needs))
        return [PLAN, *receipts] if job.reason else [*results(job, [PLAN]), *receipts]

    def threads(self, wildcards):
        return self._job(wildcards).threads

    def priority(self, wildcards):
        return self._job(wildcards).priority

    def group(self, wildcards):
        if (job := self._job(wildcards)) and job.group:
            widen_group(job.group)
            return job.group
        return None

    def _memory(self, wildcards, attempt):
        return memory_mb(self._job(wildcards), attempt)

    def _runtime(self, wildcards, attempt):
        return runtime_minutes(self._job(wildcards), attempt)

    # Snakemake does not track a param that takes `input`, so these rerun nothing when they change.
    def _command(self, wildcards, input):
        job = self._job(wildcards)
        return f"{client_command()} {shlex.join([job.kind, job.id])}"

    def _title(self, wildcards, input):
        job = self._job(wildcards)
        return printable(f"{job.title} ({job.reason})" if job.reason else job.title)


@cache
def client_command():
    if starts_jobs():
        admit_workers()
    return shlex.join(["python" if uses_conda() else sys.executable, "-I", "-S", client.__file__])


def put_plan_in_force(wildcards, input):
    return f"{client_command()} {shlex.join([build().first_kind, 'plan', '1', str(DRAFT)])}"


def pending_work(wildcards):
    return PENDING if find_job(MANIFEST_JOB).reason else ancient(PENDING)


def listed_results(wildcards):
    """The files that only a receipt lists, where Snakemake is to show or delete them."""
    return list(filter(os.path.exists, build().owners)) if only_lists_files() else []


def makers_of_file(wildcards):
    jobs = build().makers(path := f"results/{wildcards.file}")
    receipts = [receipt_path(j.id) if j.reason else ancient(receipt_path(j.id)) for j in jobs]
    return receipts or not_planned(path)


def makers_of_folder(wildcards):
    """Never `ancient`, since a folder's own time does not follow its files."""
    jobs = build().makers(path := f"results/{wildcards.folder}")
    return [receipt_path(job.id) for job in jobs] or not_planned(path)


def network_jobs(wildcards):
    rules = ("download", "freeze", "freeze_decoder")
    return [receipt_path(job.id) for job in build().jobs.values() if job.rule in rules]
