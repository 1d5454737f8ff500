"""The list of jobs that the stages add to, and the token shards that they offer one another."""

from collections import Counter, defaultdict
from typing import NamedTuple

from shardmill.jobs.job import Job

TEXT_BYTES_PER_TOKEN = 4  # for estimates made before any token is counted


class TokenShard(NamedTuple):
    key: str  # "<source or mix>/<shard>": stable, and safe in a path
    prefix: str  # the path without .bin or .idx
    job: str  # the job that writes it; its stats hold {split: {"documents": n, "tokens": n}}
    text_bytes: int  # an estimate of the text behind it, known before any job has run


class Plan:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.by_entry: dict[str, list[Job]] = defaultdict(list)
        # By source or mix, then by split.
        self.token_shards: dict[str, dict[str, list[TokenShard]]] = {}

    def add(self, job: Job) -> str:
        """Add a job after the jobs it needs. A final job comes to need all of its entry."""
        assert job.id not in self.jobs and job.needs.keys() <= self.jobs.keys(), job.id
        for member in self.by_entry[job.entry] if job.is_final else ():
            job.needs[member.id] = []
            member.has_final = True
        self.jobs[job.id] = job
        self.by_entry[job.entry].append(job)
        return job.id

    def share_cores(self, cores: int) -> None:
        """Give each job its share of its rule's pending work, so a lone huge file gets them all."""
        pending: Counter[str] = Counter()
        for job in self.jobs.values():
            pending[job.rule] += job.work if job.reason else 0
        for job in self.jobs.values():
            share = round(cores * job.work / max(pending[job.rule], 1))
            job.threads = max(1, min(job.threads, share, cores))
