"""A shard's reading as a job accounts for it: progress, the input's hash, and every dropped row."""

from collections.abc import Iterator
from typing import Any

import msgspec

from shardmill.corpus.read import Batch, ShardReader
from shardmill.corpus.shard import Shard
from shardmill.jobs.run import HashedFile, Run
from shardmill.paths import BAD_ROWS

BAD_ROWS_SHOWN = 100  # in a receipt and in the manifest; the shard's own list has them all


class AccountedReader:
    def __init__(self, shard: Shard, run: Run) -> None:
        self._shard = shard
        self._run = run
        self._reader = ShardReader(shard, self._list if run.skip_bad_rows else None, run.threads)
        self._first_bad_rows: list[dict[str, Any]] = []
        self._bad_row_file: HashedFile | None = None

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._reader:
            yield batch
            self._run.progress(self._reader.done, 1)
        self._run.input_hashes[self._shard.path] = self._reader.sha256

    def stats(self) -> dict[str, Any]:
        return {
            "rows": self._reader.rows,
            "dropped": dict(self._reader.dropped),
            "repaired": self._reader.repaired,
            "bad_rows": self._first_bad_rows,
        }

    def _list(self, row: dict[str, Any]) -> None:
        if self._bad_row_file is None:
            self._bad_row_file = self._run.create(f"{BAD_ROWS}/{self._shard.key}.jsonl")
            self._run.skipped_bad_rows = True
        self._bad_row_file.write(msgspec.json.encode(row) + b"\n")
        if len(self._first_bad_rows) < BAD_ROWS_SHOWN:
            self._first_bad_rows.append(row)
