"""A build as its receipts describe it, with no config."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable

from shardmill.errors import ShardmillError
from shardmill.jobs.planfile import planned_ids
from shardmill.jobs.receipt import Receipt, find_receipt, upstream_digest
from shardmill.paths import MANIFEST, MANIFEST_JOB


class UnbalancedError(ShardmillError):
    """Counts that must be equal are not, in the receipts of `jobs`."""

    def __init__(self, what: str, jobs: Iterable[str]) -> None:
        self.jobs = list(jobs)
        super().__init__(
            f"the counts of {what} do not balance. Run `shardmill verify --repair`, build again, "
            "and report it if that does not help."
        )


class Built:
    """These jobs and all that they need. An entry's jobs of one rule keep the plan's order."""

    def __init__(self, job_ids: Iterable[str], with_needs: bool = True) -> None:
        self.receipts: dict[str, Receipt] = {}
        self.missing: set[str] = set()  # jobs with no receipt that can be read
        self._by_rule: dict[tuple[str, str], list[Receipt]] = defaultdict(list)
        waiting = deque(job_ids)
        while waiting:
            if (job_id := waiting.popleft()) in self.receipts or job_id in self.missing:
                continue
            if receipt := find_receipt(job_id):
                self.receipts[job_id] = receipt
                for name in ("", name_of(receipt)):
                    self._by_rule[job_id.partition("/")[0], name].append(receipt)
                waiting += receipt.needs if with_needs else ()
            else:
                self.missing.add(job_id)

    def of_rule(self, rule: str, name: str = "") -> list[Receipt]:
        return self._by_rule[rule, name]

    def sections(self) -> set[str]:
        return {receipt.entry.partition("/")[0] for receipt in self.receipts.values()}

    def unfinished(self) -> set[str]:
        """The names of the sources, mixes, datasets and exports that lack a receipt."""
        return {job.split("/")[1] for job in self.missing if job != MANIFEST_JOB}

    def is_behind(self, receipt: Receipt) -> bool:
        """Whether a job that it needs has since given another result."""
        whole = self.missing.isdisjoint(receipt.needs)
        return whole and receipt.upstream != upstream_digest(receipt.needs, self.receipts.get)


def last_build() -> Built:
    """The last finished build or, if one has stopped since, what there is of that one."""
    built = Built([MANIFEST_JOB])
    if (built.missing or not os.path.exists(MANIFEST)) and (planned := planned_ids()):
        built = Built(planned)
    if not built.receipts and not os.path.exists(MANIFEST):
        raise ShardmillError(
            f"there is no build in {os.getcwd()}. Name the folder that holds results/ with "
            "--directory."
        )
    return built


def name_of(receipt: Receipt) -> str:
    """Its source, mix, dataset or export."""
    return receipt.entry.partition("/")[2]
