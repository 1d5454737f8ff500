# All that Shardmill takes from Snakemake beyond its documented features. Snakemake's minor version
# is pinned, and a name that is gone stops the build here.

import os
import sys
from functools import cache, partial
from operator import attrgetter
from types import SimpleNamespace

from snakemake.dag import DAG
from snakemake.jobs import Job as SnakemakeJob

from shardmill.jobs.resources import MOST_IN_GROUP, MOST_THREADS
from shardmill.wiring import Request


def private(owner, name):
    try:
        return attrgetter(name)(owner)
    except AttributeError:
        sys.exit(f"Error: this Snakemake has no `{name}`. Install the release that Shardmill pins.")


MODULE = private(workflow, "modifier")  # how an importing workflow renames our rules and paths
RULES_FOLDER = str(private(workflow, "current_basedir"))
IS_MAIN_PROCESS = private(workflow, "is_main_process")
IS_TERMINAL = os.isatty(1) and os.isatty(2) and os.getenv("TERM") != "dumb"
DRAFT = private(workflow, "snakemake_tmp_dir") / "shardmill-plan.db"

if private(MODULE, "modify_path")("results", "output") != "results":
    sys.exit("Error: Shardmill writes to results/ in the working directory, and takes no `prefix`.")


@cache
def is_ours(rule):
    return str(private(rule, "basedir")) == RULES_FOLDER


def override(owner, name, replacement):
    """Of a method or a property. `replacement` gets the original before the arguments."""
    if isinstance(original := private(owner, name), property):
        setattr(owner, name, property(partial(replacement, original.fget)))
    else:
        setattr(owner, name, lambda *given, **named: replacement(original, *given, **named))


# A job replaces its files atomically, and only if their bytes change. Snakemake would delete them
# before it starts, and those of a whole group when one job fails. `update()` copies them instead.
async def keep_outputs(original, job, *given):
    if not is_ours(job.rule):
        await original(job, *given)


async def keep_times(original, dag, job, **named):
    if is_ours(job.rule):
        named |= {"no_touch": not job.output or not job.output[0].is_directory}
        named |= {"check_output_mtime": False}
        if not named.get("ignore_missing_output"):
            named |= {"ignore_missing_output": freed_outputs(job)}
    await original(dag, job, **named)


def allow_any_name(original, dag, job):
    if not is_ours(job.rule):  # a shard may be called 00000000000000000000
        original(dag, job)


def allow_folder_targets(original, dag):
    original(SimpleNamespace(jobs=[job for job in dag.jobs if not is_ours(job.rule)]))


override(SnakemakeJob, "remove_existing_output", keep_outputs)
override(SnakemakeJob, "cleanup", keep_outputs)
override(DAG, "check_and_touch_output", keep_times)
override(DAG, "check_periodic_wildcards", allow_any_name)
override(DAG, "check_directory_outputs", allow_folder_targets)


def command_line():
    def with_own_names(names):
        own = private(MODULE, "rule_proxies._rules")
        return {
            *names,
            *(name for name in own if private(MODULE, "modify_rulename")(name) in names),
        }

    dag, resources = private(workflow, "dag_settings"), private(workflow, "resource_settings")
    forced = {*dag.forcerun, *(dag.targets if dag.forcetargets else ())}
    return Request(
        cores=resources.cores or sys.maxsize,
        forced=None if dag.forceall else with_own_names(set(map(os.path.normpath, forced))),
        on_cluster=private(workflow, "non_local_exec"),
        limits_memory="mem_mb" in private(workflow, "global_resources"),
        targets=list(map(os.path.normpath, dag.targets)),
        sized=with_own_names(resources.overwrite_resources),
    )


def config_files():
    """Those of --configfile are listed first, but override an importing workflow's own."""
    files, given = private(workflow, "configfiles"), private(workflow, "overwrite_configfiles")
    return files[len(given) :] + files[: len(given)]


def only_lists_files():
    """As for --summary and --delete-all-output."""
    return private(workflow, "execution_settings") is None


def starts_jobs():
    return not only_lists_files() and not private(workflow, "dryrun")


def console_handler():
    """None if a logger plugin writes to the console."""
    return next((own for own in logger.handlers if own.name == "DefaultStreamHandler"), None)


# The log file keeps those sixteen lines about the machine.
if IS_TERMINAL and not private(MODULE, "parent_modifier") and console_handler():
    console_handler().addFilter(lambda record: str(vars(record).get("event")) != "workflow_started")


def wants_bars():
    """Not where the user has asked for more output or less, nor within another workflow."""
    asked = private(workflow, "output_settings")
    is_usual = set(map(str, asked.quiet or ())) <= {"reason"}
    is_usual = is_usual and not (asked.verbose or asked.printshellcmds)
    return IS_TERMINAL and is_usual and all(is_ours(r) or r.norun for r in workflow.rules)


def scheduled_jobs():
    numbered = ((job.jobid, planned_for(job)) for job in private(workflow, "dag.needrun_jobs")())
    return {number: planned for number, planned in numbered if planned}


def uses_conda():
    return "conda" in map(str, private(workflow, "deployment_settings.deployment_method"))


# Snakemake's default limit of 100 job starts a second protects a cluster. Locally, its timers only
# pile up as jobs finish, and hold the process for a second after the last. No option turns it off.
def drop_default_rate_limit():
    limit = private(workflow, "scheduling_settings.max_jobs_per_timespan")
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        workflow.scheduling_settings.max_jobs_per_timespan = None


# The Snakemake inside a submission inherits neither --keep-going nor the cores that it was given.
@cache
def settle_in_submission():
    private(workflow, "execution_settings.keep_going")
    workflow.execution_settings.keep_going = True
    if allotted := os.getenv("SLURM_CPUS_PER_TASK"):
        private(workflow, "global_resources")["_cores"] = min(int(allotted), workflow.cores)


# Jobs that do not depend on one another share a submission only up to this count. It is set here
# because a submission does not inherit it, and would run its jobs one by one.
@cache
def widen_group(group):
    # Without --cores, a submission asks for a core for each of its jobs.
    most = MOST_IN_GROUP if workflow.resource_settings.cores else MOST_THREADS
    given = private(workflow, "group_settings.group_components")
    workflow.group_settings.group_components = {group: most, **given}
