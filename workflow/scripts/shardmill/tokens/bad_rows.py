"""The list of rows that `bad_rows: skip` dropped from one shard."""

from typing import Any

import msgspec

from shardmill.jobs.run import HashedFile, Run
from shardmill.paths import BAD_ROWS
from shardmill.sources.shard import Shard

SHOWN = 100  # in a receipt and in the manifest; the shard's own file has them all


class BadRowList:
    def __init__(self, shard: Shard, run: Run) -> None:
        self.first: list[dict[str, Any]] = []
        self._path = f"{BAD_ROWS}/{shard.key}.jsonl"
        self._run = run
        self._file: HashedFile | None = None

    def add(self, row: dict[str, Any]) -> None:
        self._run.skipped_bad_rows = True
        self._file = self._file or self._run.create(self._path)
        self._file.write(msgspec.json.encode(row) + b"\n")
        if len(self.first) < SHOWN:
            self.first.append(row)
