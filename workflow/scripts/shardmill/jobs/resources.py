"""What a job asks the scheduler for, and which jobs share a submission."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from shardmill.jobs.job import START_MINUTES, Job
from shardmill.jobs.plan import Plan
from shardmill.jobs.receipt import find_receipt

MOST_THREADS = 8  # the fast engine gains little past this, and wide jobs wait long in a queue
WORK_PER_THREAD = 1 << 30
SNAKEMAKE_MB = 300  # two Snakemake processes stand between a submission and its job

GROUP_MINUTES = 30  # at the slowest rates: the most that a preemption or a bad shard holds up
MOST_IN_GROUP = 64
# For each job of a group, Snakemake walks all that comes before each of the others.
MOST_ANCESTORS = 24


def memory_mb(job: Job, attempt: int) -> int:
    """Snakemake asks again when the jobs in `needs` have run, and so have counted their rows."""
    counted = filter(None, map(find_receipt, job.needs if job.mem_per_row else ()))
    rows: int = sum(receipt.stats.get("rows", 0) for receipt in counted)
    return _on_retry(job.mem_mb + rows * job.mem_per_row // 10**6, attempt)


def runtime_minutes(job: Job, attempt: int) -> int:
    return _on_retry(job.minutes, attempt)


def _on_retry(amount: int, attempt: int) -> int:
    return amount << (attempt - 1)


def fit_to_cluster(plan: Plan, cores: int, sized_by_user: Collection[str] = ()) -> None:
    """Set threads by size, since nodes are many, and group the small jobs.

    A group asks for the sum of its jobs' resources, so the rules that the user has sized get none.
    """
    cores = min(cores, MOST_THREADS)
    by_size = [min(j.threads, cores, 1 + j.work // WORK_PER_THREAD) for j in plan.jobs.values()]
    plan.share_cores(cores)
    for job, threads in zip(plan.jobs.values(), by_size, strict=True):
        job.threads = max(job.threads, threads)

    groups = (group for peers in _small_peers(plan) for group in _fill(peers, cores))
    for number, group in enumerate(groups):
        if len(group) > 1 and group[0].rule not in sized_by_user:
            for job in group:
                job.group = f"{job.rule}-{number}"
            # Snakemake adds up the minutes of jobs that take turns, and the group starts only once.
            for job in group[1:]:
                job.minutes = _own_minutes(job)
    for number, job in enumerate(plan.jobs.values()):
        job.mem_mb += 0 if job.group else SNAKEMAKE_MB
        # A lone job's wildcards name the folder of its log, in a path where sbatch expands `%`.
        if not (job.group or re.fullmatch(r"[A-Za-z0-9_./+=-]{1,200}", job.key)):
            job.group = f"{job.rule}-alone-{number}"


def _own_minutes(job: Job) -> int:
    return 1 + max(job.minutes - START_MINUTES, 0)


def _small_peers(plan: Plan) -> list[list[Job]]:
    """Pending jobs by rule and depth, so that no job of a list waits for another of it."""
    depth: dict[str, int] = {}
    ancestors: dict[str, set[str]] = {}  # only of the jobs that have few
    peers: dict[tuple[str, int], list[Job]] = defaultdict(list)
    for job in plan.jobs.values():
        if not all(need in ancestors for need in job.needs):
            continue
        before = set(job.needs).union(*(ancestors[need] for need in job.needs))
        if len(before) <= MOST_ANCESTORS:
            ancestors[job.id] = before
            depth[job.id] = 1 + max((depth[need] for need in job.needs), default=0)
            if job.reason and not job.mem_per_row and _own_minutes(job) <= GROUP_MINUTES:
                peers[job.rule, depth[job.id]].append(job)
    return list(peers.values())


def _fill(jobs: list[Job], cores: int) -> Iterator[list[Job]]:
    group: list[Job] = []
    core_minutes = 0
    for job in jobs:
        cost = job.threads * _own_minutes(job)
        if len(group) == MOST_IN_GROUP or core_minutes + cost > cores * GROUP_MINUTES:
            yield group
            group, core_minutes = [], 0
        group.append(job)
        core_minutes += cost
    yield group
