"""Input past a limit is refused by a job that may use only the memory it declares."""

import contextlib
import io
import resource
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from isal import igzip

from project import run
from shardmill.corpus.readers import MAX_ROW_BYTES
from shardmill.errors import ShardmillError
from shardmill.jobs.planfile import planned_jobs
from shardmill.jobs.resources import memory_mb

MEGABYTE = igzip.compress(b"a" * (1 << 20))


def refusal(project, name, content):
    """What the job says of the file, in a process of its own."""
    project.write("data/a.jsonl", '{"text": "so that the tokenizer is checked on another file"}')
    path = project.write(f"data/{name}", b"\xff")
    with pytest.raises(ShardmillError):
        project.build()
    path.write_bytes(content)
    with contextlib.chdir(project.folder):
        job = next(job for job in planned_jobs("sources/web") if job.reads == [f"data/{name}"])
        cap = memory_mb(job, 1) * 10**6

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))  # so that a slow refusal fails too

    command = [sys.executable, "-m", "shardmill", "job", job.id, "1"]
    output = run(command, project.folder, fails=True, preexec_fn=limit)
    assert f"data/{name}" in output
    return output


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("x.jsonl.gz", b'{"text": "'),
        ("x.json.gz", b'[{"text": "'),
        ("x.txt.gz", b""),
        ("x.csv.gz", b'text\n"'),
    ],
)
def test_a_row_that_unpacks_to_gigabytes(project, name, start):
    said = refusal(project, name, igzip.compress(start) + MEGABYTE * 4096)
    assert f"limit of {MAX_ROW_BYTES >> 20} MiB" in said


@pytest.mark.parametrize(("rows", "place"), [(1, "row group from row 0"), (3, "at row 2")])
def test_a_parquet_row_past_the_limit(project, rows, place):
    texts = pa.table({"text": ["a"] * (rows - 1) + ["a" * (MAX_ROW_BYTES + 1)]})
    pq.write_table(texts, content := io.BytesIO(), write_statistics=False, use_dictionary=False)
    project.write("data/x.parquet", content.getvalue())
    with pytest.raises(ShardmillError, match=f"x.parquet: .*{place} is longer than the limit"):
        project.build()


@pytest.mark.parametrize(("name", "start"), [("x.jsonl", b""), ("x.json", b"[")])
@pytest.mark.parametrize("level", [b"[", b'{"a":'])
def test_a_million_levels_of_nesting(project, name, start, level):
    said = refusal(project, name, start + b'{"text": "a", "more": ' + level * 10**6)
    assert "nested too deeply" in said


def test_nesting_within_the_stated_limit_is_read(project):
    project.write("data/x.jsonl", '{"text": "a", "more": ' + "[" * 500 + "]" * 500 + "}")
    project.build()
    assert project.manifest["sources"]["web"]["documents"] == 1
