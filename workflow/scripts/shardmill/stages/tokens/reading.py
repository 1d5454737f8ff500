"""Read a shard, in a process of its own if that takes the user's Python."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from shardmill.corpus.rows import Batch, KeptRows
from shardmill.corpus.user_code import touched_files
from shardmill.corpus.verdicts import ShardSpec
from shardmill.jobs.processes import in_new_process
from shardmill.jobs.run import Run


class Step(msgspec.Struct):
    bad_rows: list[dict[str, Any]]
    batch: Batch | None = None
    done: float = 1
    # The last step has these in place of a batch.
    stats: dict[str, Any] = {}
    file_hashes: dict[str, str] = {}
    opened: list[str] = []  # by the user's code
    examples: dict[str, list[tuple[int, str]]] = {}


def read_shard(
    spec: ShardSpec, threads: int = 1, skip_bad_rows: bool = True, **options: Any
) -> Iterator[Step]:
    """Whatever the user's code leaves in its process can then reach no other shard."""
    steps = partial(_steps, spec, threads, skip_bad_rows, **options)
    return in_new_process(steps, spec.shard.title) if spec.runs_user_code else steps()


def note_inputs(last: Step, run: Run) -> None:
    run.input_hashes |= last.file_hashes
    own = set(map(os.path.abspath, [*run.input_hashes, *run.job.reads]))
    run.opened += [path for path in last.opened if os.path.abspath(path) not in own]


def _steps(spec: ShardSpec, threads: int, skip_bad_rows: bool, **options: Any) -> Iterator[Step]:
    bad_rows: list[dict[str, Any]] = []
    rows = KeptRows(spec, bad_rows.append if skip_bad_rows else None, threads, **options)
    for batch in rows:
        yield Step(bad_rows.copy(), batch, rows.done)
        bad_rows.clear()
    opened = touched_files() if spec.runs_user_code else []
    yield Step(
        bad_rows,
        stats=rows.stats(),
        file_hashes=rows.file_hashes(),
        opened=opened,
        examples=rows.examples,
    )
