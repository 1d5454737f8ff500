"""A build as its receipts describe it, with no config."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from sqlite3 import DatabaseError

import msgspec

from shardmill.corpus.shard import Shard
from shardmill.errors import ShardmillError
from shardmill.inspect.manifest import MANIFEST_JOB
from shardmill.jobs.planfile import planned_jobs
from shardmill.jobs.receipt import Receipt, find_receipt, upstream_digest
from shardmill.paths import MANIFEST, PLAN
from shardmill.stages.datasets.index import in_order
from shardmill.stages.datasets.spec import Counts, Part, Stats
from shardmill.stages.mixes.spec import Member


class Built:
    """The last finished build or, if one has stopped since, what there is of that one."""

    def __init__(self) -> None:
        self.receipts: dict[str, Receipt] = {}  # a rule's jobs are in the order of the plan
        self.missing: set[str] = set()  # jobs with no receipt that can be read
        self._by_rule: dict[str, list[Receipt]] = defaultdict(list)
        self._members: dict[str, list[Member]] = {}
        self._add([MANIFEST_JOB])
        if (self.missing or not os.path.exists(MANIFEST)) and (planned := _planned_ids()):
            self.receipts, self.missing = {}, set()
            self._add(planned)
        if not self.receipts and not os.path.exists(MANIFEST):
            raise ShardmillError(
                f"there is no build in {os.getcwd()}. Name the folder that holds results/ with "
                "--directory."
            )
        for job_id, receipt in self.receipts.items():
            self._by_rule[job_id.partition("/")[0]].append(receipt)

    def _add(self, job_ids: Iterable[str]) -> None:
        waiting = deque(job_ids)
        while waiting:
            if (job_id := waiting.popleft()) in self.receipts or job_id in self.missing:
                continue
            if receipt := find_receipt(job_id):
                self.receipts[job_id] = receipt
                waiting += receipt.needs
            else:
                self.missing.add(job_id)

    def of_rule(self, rule: str, entry: str = "") -> list[Receipt]:
        return [receipt for receipt in self._by_rule[rule] if entry in ("", receipt.entry)]

    def readers(self) -> list[Receipt]:
        """The jobs that tokenized an input or counted its rows."""
        return self.of_rule("tokenize") + self.of_rule("count_rows")

    def unfinished(self) -> set[str]:
        """The names of the sources, mixes, datasets and exports that lack a receipt."""
        return {job.split("/")[1] for job in self.missing if job != MANIFEST_JOB}

    def is_behind(self, receipt: Receipt) -> bool:
        """Whether a job that it needs has since given another result."""
        needed = filter(None, map(self.receipts.get, receipt.needs))
        return self.missing.isdisjoint(receipt.needs) and receipt.upstream != upstream_digest(
            needed
        )

    def members(self, mix: str) -> list[Member]:
        """The shards that a mix's origins refer to by number."""
        if mix not in self._members:
            listed = self.receipts[f"select_rows/{mix}"].spec["members"]
            self._members[mix] = msgspec.convert(listed, list[Member])
        return self._members[mix]

    def layout(self, closing: Receipt, split: str) -> tuple[list[Counts], list[Part]]:
        """The token shards and the parts of a dataset's split, in the loader's order."""
        jobs = [msgspec.convert(self.receipts[need].stats, Stats) for need in closing.needs]
        counts = [shard for stats in jobs for shard in stats.counts if shard.split == split]
        parts = [part for stats in jobs for part in stats.parts if part.split == split]
        return counts, in_order(parts, counts)


def shard_of(receipt: Receipt) -> Shard:
    """The input of a job that tokenized it or counted its rows."""
    return msgspec.convert(receipt.spec["shard"], Shard)


def key_of(receipt: Receipt) -> str:
    return receipt.job.partition("/")[2]


def name_of(receipt: Receipt) -> str:
    """Its source, mix, dataset or export."""
    return receipt.entry.partition("/")[2]


def _planned_ids() -> list[str]:
    with suppress(DatabaseError, msgspec.DecodeError):
        return [job.id for job in planned_jobs()] if os.path.exists(PLAN) else []
    return []
