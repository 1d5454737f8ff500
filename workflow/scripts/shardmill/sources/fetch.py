"""What `snakemake fetch` builds."""

from collections.abc import Callable

from shardmill.jobs.job import Job
from shardmill.paths import receipt_path

NETWORK_RULES = ("download", "freeze", "freeze_decoder")


def network_receipts(last: Job, find_job: Callable[[str], Job]) -> list[str]:
    """An entry's closing job needs all of that entry, so two steps from the last reach any job."""
    needed = map(find_job, last.needs)
    every = [job_id for job in needed for job_id in (job.id, *(job.needs if job.closes else ()))]
    return [receipt_path(j) for j in dict.fromkeys(every) if j.split("/")[0] in NETWORK_RULES]
