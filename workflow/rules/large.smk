# What keeps Snakemake's time for each job flat, and its memory small, in a graph of 100,000 jobs.
# As in private.smk, a name that is gone stops the build here.

from snakemake import utils
from snakemake.io import _IOFile
from snakemake.iocontainers import Namedlist
from snakemake.scheduling.job_scheduler import JobScheduler

from shardmill.jobs.ready import ReadyJobs
from shardmill.tokenizer.frozen import FREEZE_JOB

COMMON_INPUTS = {PLAN, TOKENIZER_FILE, receipt_path(FREEZE_JOB)}
MANY_INPUTS = 1000
SHARED_INPUTS, NO_FILES = {}, Namedlist()


def priority_of(job):
    return None if job.is_group() or not is_ours(job.rule) else job.priority


# After each job, Snakemake weighs every ready one anew, which takes longer than a small shard does.
def next_in_line(original, scheduler):
    if private(workflow, "non_local_exec") or not starts_jobs():
        return original(scheduler)
    dag = private(workflow, "dag")
    if not isinstance(ready := private(dag, "_ready_jobs"), ReadyJobs):
        dag._ready_jobs = ReadyJobs(priority_of)
        dag._ready_jobs.update(ready)
    free = max(private(scheduler, "resources")["_cores"], 1)
    jobs = sorted(dag._ready_jobs.next_in_line(free), key=lambda job: -job.priority)
    # Weighing a job takes the size of each of its inputs, so one with many waits for its turn.
    return jobs[:free] + [job for job in jobs[free:] if len(job.input) <= MANY_INPUTS]


# It also lists all the remaining jobs each time, which the greedy scheduler never looks at.
def remaining_jobs(original, scheduler):
    is_greedy = private(workflow, "scheduling_settings.scheduler") == "greedy"
    return [] if is_greedy and private(workflow, "dag.ready_jobs") else original(scheduler)


async def forget_finished(original, dag, job, **named):
    result = await original(dag, job, **named)
    if not job.is_group() and is_ours(job.rule):  # each is worked out again if it is asked for
        job._params = job._non_derived_params = job._resources = job._scheduler_resources = None
    return result


async def oldest_output(original, job):
    """Snakemake would hold a task for every output of the whole graph at once."""
    if not is_ours(job.rule) or job.benchmark:
        return await original(job)
    times = [await file.mtime() for file in job.output if await file.exists()]
    return min((time.local_or_storage() for time in times), default=None)


def share_common_inputs(original, file, wildcards):
    """Each shard's job would have 3 kB of its own for the same three files."""
    if file not in COMMON_INPUTS or (owner := file.rule) is None or not is_ours(owner):
        return original(file, wildcards)
    if (key := (owner, str(file), *file.flags)) not in SHARED_INPUTS:
        SHARED_INPUTS[key] = original(file, wildcards)
    return SHARED_INPUTS[key]


def share_guards(original, files, *given, **named):
    """Every list of files or wildcards has three objects of its own that never change."""
    original(files, *given, **named)
    for name in ("index", "sort", "_allowed_overrides"):
        if name not in files._names:
            setattr(files, name, getattr(NO_FILES, name))


def is_piped(original, job, path):
    """For each input, Snakemake would search all the jobs before, which is quadratic."""
    return (job.pipe_group is not None or not is_ours(job.rule)) and original(job, path)


def format_with_own_names(original, job, text, **named):
    """Snakemake would pass every global name of the workflow as an argument, three times a job."""
    if not is_ours(job.rule) or named:
        return original(job, text, **named)
    names = ("input", "output", "params", "threads", "log")
    try:
        return utils.format(text, **{name: getattr(job, name) for name in names})
    except NameError:
        return original(job, text)


override(JobScheduler, "open_jobs", next_in_line)
override(JobScheduler, "remaining_jobs", remaining_jobs)
override(_IOFile, "apply_wildcards", share_common_inputs)
override(Namedlist, "__init__", share_guards)
override(DAG, "finish", forget_finished)
override(SnakemakeJob, "output_mintime", oldest_output)
override(SnakemakeJob, "is_pipe_or_service_input", is_piped)
override(SnakemakeJob, "format_wildcards", format_with_own_names)
