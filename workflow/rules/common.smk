# Plan the build, and give the rules their inputs, threads and resources from that plan.

import atexit
import os
import shlex
import sys
from functools import cache
from importlib.util import find_spec

from snakemake.settings.types import DeploymentMethod

if not find_spec("shardmill"):
    sys.exit("Error: install Shardmill beside Snakemake: `pip install .` in its repository.")

from shardmill import launch
from shardmill.errors import ShardmillError
from shardmill.jobs.planfile import planned_job
from shardmill.jobs.resources import MOST_IN_GROUP, MOST_THREADS, memory_mb, runtime_minutes
from shardmill.paths import MANIFEST, PENDING, PLAN, PLANNED, STATE, done_path, wildcard

DRAFT = workflow.snakemake_tmp_dir / "shardmill-plan.db"
ENVIRONMENT = "../../envs/shardmill.yaml"
NETWORK_RULES = ("download", "freeze", "freeze_decoder")
MODULE = workflow.modifier  # how a workflow that imports this one renames its rules and paths

if MODULE.modify_path(MANIFEST, "output") != MANIFEST:
    sys.exit("Error: Shardmill writes to results/ in the working directory, and takes no `prefix`.")


def forced_names():
    settings = workflow.dag_settings
    if settings.forceall:
        return None
    names = set(
        map(str, [*settings.forcerun, *(settings.targets if settings.forcetargets else ())])
    )
    return names | {r for r in MODULE.rule_proxies._rules if MODULE.modify_rulename(r) in names}


# Snakemake's default limit of 100 job starts a second protects a cluster. Locally, its timers only
# pile up as jobs finish, and hold the process for a second after the last. No option turns it off.
def drop_default_rate_limit():
    limit = workflow.scheduling_settings and workflow.scheduling_settings.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        workflow.scheduling_settings.max_jobs_per_timespan = None


# On first use, when Snakemake knows its executor and targets. --unlock never gets here.
@cache
def whole_plan():
    from shardmill.jobs.failures import report_failures
    from shardmill.wiring import plan_build

    cores = workflow.resource_settings.cores or sys.maxsize
    try:
        # Those of --configfile are listed first, and override an importing workflow's own.
        given = len(workflow.overwrite_configfiles)
        files = workflow.configfiles[given:] + workflow.configfiles[:given]
        on_cluster = workflow.non_local_exec
        jobs = plan_build(config, files, DRAFT, cores, forced_names(), on_cluster)
    except (ShardmillError, OSError) as error:
        sys.exit(f"Error: {error}")
    if not on_cluster:
        drop_default_rate_limit()
    if not workflow.dryrun:  # not `onerror`, which a workflow that imports this one would skip
        atexit.register(report_failures, os.getcwd(), jobs.values(), os.path.getmtime(PENDING))
    return {wildcard(job_id): job for job_id, job in jobs.items()}


# The Snakemake inside a submission inherits neither --keep-going nor the cores that it was given.
@cache
def settle_in_submission():
    workflow.execution_settings.keep_going = True
    if allotted := os.getenv("SLURM_CPUS_PER_TASK"):
        workflow.global_resources["_cores"] = min(int(allotted), workflow.cores)


@cache
def find_job(name):
    if workflow.is_main_process:
        return whole_plan()[wildcard(name)]
    settle_in_submission()
    return planned_job(name)  # its own row of the plan, so it never lists the corpus


def inputs_of(job):
    paths = [PLANNED, *map(done_path, job.needs)]
    # Receipts have decided what is stale, so a sound job ignores the age of its inputs.
    return paths if job.why else [ancient(path) for path in paths]


def job_inputs(wildcards):
    return inputs_of(find_job(wildcards.job))


def job_threads(wildcards):
    return find_job(wildcards.job).threads


def job_memory(wildcards, attempt):
    return memory_mb(find_job(wildcards.job), attempt)


def job_runtime(wildcards, attempt):
    return runtime_minutes(find_job(wildcards.job), attempt)


def job_group(wildcards):
    group, settings = find_job(wildcards.job).group, workflow.group_settings
    # Jobs that do not depend on one another share a submission only up to this count. It is set
    # here because a submission does not inherit it, and would run its jobs one by one.
    if group and group not in settings.group_components:
        # Without --cores, a submission asks for a core for each of its jobs.
        most = MOST_IN_GROUP if workflow.resource_settings.cores else MOST_THREADS
        settings.group_components = {**settings.group_components, group: most}
    return group or None


# Snakemake does not track a param that takes `input`, so a moved Python reruns nothing.
def shardmill_command(wildcards, input):
    if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
        return shlex.join(["python", "-P", launch.__file__])
    return shlex.join([sys.executable, "-P", "-m", "shardmill"])


def title_of(job):
    return f"{job.title} ({job.why})" if job.why else job.title


def job_title(wildcards, input):
    return title_of(find_job(wildcards.job))


def token_file_maker(wildcards):
    job = find_job(f"tokenize/{wildcards.key}")
    return done_path(job.id) if job.why else ancient(done_path(job.id))


def network_jobs(wildcards):
    return [done_path(job.id) for job in whole_plan().values() if job.rule in NETWORK_RULES]


def pending_work(wildcards):
    return PENDING if find_job("manifest/all").why else ancient(PENDING)


def plan_draft(wildcards, input):
    return str(DRAFT)
