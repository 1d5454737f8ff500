"""The list of jobs that the stages add to, and the token shards that they offer one another."""

from collections import Counter, defaultdict
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from shardmill.jobs.job import Job

TEXT_BYTES_PER_TOKEN = 4  # for estimates made before any token is counted


class TokenShard(NamedTuple):
    key: str  # "<source or mix>/<shard>": stable, and safe in a path
    prefix: str  # the path without .bin or .idx
    job: str  # the job that writes it; its stats hold {split: {"documents": n, "tokens": n}}
    text_bytes: int  # an estimate of the text behind it, known before any job has run
    has_mask: bool


class Plan:
    def __init__(self, is_trial: bool = False) -> None:
        self.is_trial = is_trial  # as for a preview, which records no listing
        self.jobs: dict[str, Job] = {}
        self.by_entry: dict[str, list[Job]] = defaultdict(list)
        # By source or mix, then by split.
        self.token_shards: dict[str, dict[str, list[TokenShard]]] = {}
        self.judging: dict[str, list[Job]] = {}  # by source, the jobs that give rows their verdicts

    def add(self, job: Job) -> str:
        """Add a job after the jobs it needs. A final job comes to need all of its entry."""
        assert job.id not in self.jobs and job.needs.keys() <= self.jobs.keys(), job.id
        for member in self.by_entry[job.entry] if job.is_final else ():
            job.needs[member.id] = []
            member.has_final = True
        job.kind = job.kind or job.entry
        self.jobs[job.id] = job
        self.by_entry[job.entry].append(job)
        return job.id

    def set_priorities(self) -> None:
        """Like jobs run together, so that their workers stay warm, and the largest go first."""
        batches = dict.fromkeys((job.kind, job.rule) for job in reversed(self.jobs.values()))
        ranks = {batch: rank for rank, batch in enumerate(batches, 1)}
        most = 1 + max(job.work for job in self.jobs.values())
        for job in self.jobs.values():
            job.priority = ranks[job.kind, job.rule] + job.work / most

    def foresee_workers(self, cores: int) -> None:
        """Tell the first job that warms workers about the like ones that start when it ends."""
        first = next((job for job in self.jobs.values() if job.warms_workers and job.reason), None)
        if not first:
            return
        pending = (job for job in self.jobs.values() if job.reason and job is not first)
        for job in nlargest(cores, pending, attrgetter("priority")):
            if (cores := cores - job.threads) < 0 or job.kind != first.kind or not job.work:
                break
            first.waiting.append(job.threads)
        if first.threads in first.waiting:
            first.waiting.remove(first.threads)

    def share_cores(self, cores: int) -> None:
        """Give each job its share of its rule's pending work, so a lone huge file gets them all."""
        pending: Counter[str] = Counter()
        for job in self.jobs.values():
            pending[job.rule] += job.work if job.reason else 0
        for job in self.jobs.values():
            share = round(cores * job.work / max(pending[job.rule], 1))
            job.threads = max(1, min(job.threads, share, cores))
