"""What a job asks the scheduler for."""

from shardmill.jobs.job import Job
from shardmill.jobs.receipt import load_receipt


def memory_mb(job: Job) -> int:
    """Raises FileNotFoundError while it depends on a job that has not run; Snakemake then waits."""
    if not job.mem_per_row:
        return job.mem_mb
    rows: int = sum(load_receipt(need).stats["rows"] for need in job.needs)
    return job.mem_mb + rows * job.mem_per_row // 10**6
