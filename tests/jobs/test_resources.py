import contextlib
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus import jsonl, texts
from shardmill.jobs.job import Job
from shardmill.jobs.plan import Plan
from shardmill.jobs.planfile import planned_job
from shardmill.jobs.resources import fit_to_cluster, memory_mb, runtime_minutes
from shardmill.wiring import Build, Request

GB = 1 << 30


def add(plan, rule, key, work=0, reason="new", needs=(), **fields):
    fields["needs"] = {need: [] for need in needs}
    common = {"entry": "e/e", "title": "", "step": "", "spec": None, "version": 1}
    sized = {"work": work, "threads": 1 + (work >> 24), "minutes": 10 + work // (100 << 20)}
    return plan.add(Job(rule=rule, key=str(key), reason=reason, **common, **sized, **fields))


def fitted(sizes):
    plan = Plan()
    for key, size in enumerate(sizes):
        add(plan, "r", key, size)
    fit_to_cluster(plan, 8)
    return list(plan.jobs.values())


@pytest.mark.parametrize(
    ("sizes", "threads"),
    [([100 * GB] * 50, {8}), ([3 * GB] * 50, {4}), ([GB // 10] * 50, {1}), ([GB // 2], {8})],
)
def test_threads_follow_size_however_many_jobs_there_are(sizes, threads):
    assert {job.threads for job in fitted(sizes)} == threads


def test_small_jobs_share_submissions_and_large_ones_do_not():
    *small, large = fitted([GB // 20] * 10_000 + [10 * GB])
    assert not large.group
    assert Counter(Counter(job.group for job in small).values()) == {64: 156, 16: 1}
    assert sum(job.minutes for job in small[:64]) == 10 + 63


def test_a_group_holds_about_half_an_hour_of_work():
    assert max(Counter(job.group for job in fitted([GB // 2] * 1000)).values()) == 8 * 30 // 6


def test_a_group_holds_only_pending_jobs_that_wait_for_few_and_not_for_each_other():
    plan = Plan()
    first = [add(plan, "r", key) for key in range(30)]
    second = [add(plan, "r", f"after-{key}", needs=first[:1]) for key in range(2)]
    alone = [add(plan, "wide", key, needs=first) for key in range(2)]
    alone.append(add(plan, "r", "sound", reason=""))
    fit_to_cluster(plan, 8)
    groups = [{plan.jobs[job].group for job in jobs} for jobs in (first, second, alone)]
    assert groups == [{"r-0"}, {"r-1"}, {""}]


def test_memory_follows_the_rows_once_they_are_counted_and_doubles_on_a_retry(project):
    project.write("data/a.jsonl", jsonl(texts(20)))
    plan = Plan()
    need = add(plan, "tokenize", "web/a")
    job = plan.jobs[add(plan, "select", "m", needs=[need], mem_mb=500, mem_per_row=10**6)]
    with contextlib.chdir(project.folder):
        assert memory_mb(job, 1) == 500
        project.build()
        assert [memory_mb(job, attempt) for attempt in (1, 2, 3)] == [520, 1040, 2080]
        assert runtime_minutes(planned_job(need), 2) == 20


def test_a_job_asks_for_the_memory_of_its_largest_parquet_page(project):
    project.write("data/small.jsonl", jsonl(texts(5)))
    books = pa.table({"text": [f"{n}{'a' * 100_000}" for n in range(300)]})
    pq.write_table(books, project.folder / "data/books.parquet")
    with contextlib.chdir(project.folder):
        jobs = Build(project.config, [], Path("draft"), Request(1, limits_memory=True)).jobs
    assert [jobs[f"tokenize/web/{name}"].mem_mb for name in ("small", "books")] == [1000, 1090]
