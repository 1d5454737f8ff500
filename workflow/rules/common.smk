"""Plan the build, and give the rules their inputs, threads and resources from that plan."""

import shlex
import sys

from shardmill.errors import ShardmillError
from shardmill.manifest import MANIFEST_JOB
from shardmill.paths import MANIFEST, PLAN, TOKENS, log_path, receipt_path
from shardmill.wiring import PENDING, Build, start_build

DRAFT = workflow.snakemake_tmp_dir / "shardmill-plan.db"
ENVIRONMENT = "../../envs/shardmill.yaml"


def forced_names():
    settings = workflow.dag_settings
    if settings is None:
        return set()
    if settings.forceall:
        return None
    return set(map(str, [*settings.forcerun, *(settings.targets if settings.forcetargets else ())]))


def load_build():
    if not workflow.is_main_process:
        return Build()
    cores = workflow.resource_settings.cores or 1
    try:
        return start_build(config, workflow.overwrite_configfiles, DRAFT, cores, forced_names())
    except ShardmillError as error:
        sys.exit(f"Error: {error}")


BUILD = load_build()


class Jobs:
    """The functions of wildcards that a rule needs. Its one wildcard is `key`."""

    def __init__(self, rule, key="{key}"):
        self.id = f"{rule}/{key}"
        self.receipt = receipt_path(self.id)
        self.log = log_path(self.id)

    def job(self, wildcards):
        return BUILD.job(self.id.format_map(wildcards))

    def inputs(self, wildcards):
        job = self.job(wildcards)
        # Receipts have decided what is stale, so a sound job ignores the age of its inputs.
        return [path if job.why else ancient(path) for path in BUILD.inputs(job.id)]

    def threads(self, wildcards):
        return self.job(wildcards).threads

    def mem_mb(self, wildcards, attempt):
        return self.job(wildcards).mem_mb * attempt

    def runtime(self, wildcards, attempt):
        return self.job(wildcards).minutes * attempt

    # Snakemake does not track a param that takes `input`, so a moved Python reruns nothing.
    def command(self, wildcards, input):
        return shlex.join([sys.executable, "-P", "-m", "shardmill", "job", self.job(wildcards).id])

    def title(self, wildcards, input):
        job = self.job(wildcards)
        return f"{job.title} ({job.why})" if job.why else job.title


def pending_work(wildcards):
    return PENDING if BUILD.job(MANIFEST_JOB).why else ancient(PENDING)


def plan_draft(wildcards, input):
    return str(DRAFT)
