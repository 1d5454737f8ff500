import pytest

from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan


@pytest.mark.parametrize(
    ("sizes", "threads"),
    [([1000], [48]), ([1000] * 48, [1] * 48), ([3000, 1000, 1], [36, 12, 1]), ([4], [4])],
)
def test_threads_follow_each_jobs_share_of_the_work(sizes, threads):
    plan = Plan()
    common = {"rule": "r", "entry": "e/e", "title": "", "step": "", "spec": None, "version": 1}
    for key, size in enumerate(sizes):
        plan.add(Job(key=str(key), work=size, threads=size, reason="new", **common))
    plan.share_cores(48)
    assert [job.threads for job in plan.jobs.values()] == threads
