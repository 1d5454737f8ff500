# Plan the build, and give the rules their inputs, threads and resources from that plan.

import shlex
import sys
from functools import cache

from shardmill.errors import ShardmillError
from shardmill.jobs.planfile import planned_job
from shardmill.jobs.resources import memory_mb
from shardmill.paths import MANIFEST, PENDING, PLAN, log_path, receipt_path

DRAFT = workflow.snakemake_tmp_dir / "shardmill-plan.db"
ENVIRONMENT = "../../envs/shardmill.yaml"


def forced_names():
    settings = workflow.dag_settings
    if settings.forceall:
        return None
    return set(map(str, [*settings.forcerun, *(settings.targets if settings.forcetargets else ())]))


def job_lookup():
    if not workflow.is_main_process:  # a cluster job reads the plan, and never lists the corpus
        return cache(planned_job)
    from shardmill.wiring import Build

    cores = workflow.resource_settings.cores or 1
    try:
        return Build(config, workflow.overwrite_configfiles, DRAFT, cores, forced_names).job
    except ShardmillError as error:
        sys.exit(f"Error: {error}")


find_job = job_lookup()


# The functions of wildcards that a rule needs. Its one wildcard is `key`.
class Jobs:
    def __init__(self, rule, key="{key}"):
        self.id = f"{rule}/{key}"
        self.receipt = receipt_path(self.id)
        self.log = log_path(self.id)

    def job(self, wildcards):
        return find_job(self.id.format_map(wildcards))

    def inputs(self, wildcards):
        job = self.job(wildcards)
        paths = [PLAN, *map(receipt_path, job.needs)]
        # Receipts have decided what is stale, so a sound job ignores the age of its inputs.
        return [path if job.why else ancient(path) for path in paths]

    def threads(self, wildcards):
        return self.job(wildcards).threads

    def mem_mb(self, wildcards, input, attempt):
        return memory_mb(self.job(wildcards)) * attempt

    def runtime(self, wildcards, attempt):
        return self.job(wildcards).minutes * attempt

    # Snakemake does not track a param that takes `input`, so a moved Python reruns nothing.
    def command(self, wildcards, input):
        return shlex.join([sys.executable, "-P", "-m", "shardmill", "job", self.job(wildcards).id])

    def title(self, wildcards, input):
        job = self.job(wildcards)
        return f"{job.title} ({job.why})" if job.why else job.title


def pending_work(wildcards):
    return PENDING if find_job("manifest/all").why else ancient(PENDING)


def plan_draft(wildcards, input):
    return str(DRAFT)
