"""One unit of work, as the planner describes it to Snakemake and to the process that runs it."""

import hashlib
from typing import Any

import msgspec

START_MINUTES = 10  # of each job's `minutes`, for starting on a busy node
# Two of the reasons for which a job starts.
FORCED = "forced"  # and nothing else would make it run
UPSTREAM = "an earlier step may change its input"

# By job id, what is used of that job: some of its files, or keys of its spec or stats. An empty
# list stands for all that it gives.
Needs = dict[str, list[str]]


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


class Job(msgspec.Struct, kw_only=True, omit_defaults=True):
    rule: str  # the Snakemake rule that runs it
    key: str  # the rule's wildcards, joined by slashes
    entry: str  # the config entry that owns its files, such as "sources/web"
    title: str  # one line for the console
    stage: str = ""  # the progress bar that counts its `work`; none if it only keeps the books
    step: str  # "module:function", called as function(spec, run) and returning the job's stats

    # The job does its work again if one of these changes.
    spec: Any  # a Struct with every setting that decides the output, and nothing else
    version: int = 1  # raise it when a change of code changes the step's output
    needs: Needs = {}
    reads: list[str] = []  # the user's files, which count by their content and not their paths
    rerun_on: str = ""  # such as a library's version; the jobs after it are expected to stand

    prefixes: list[str] = []  # strings in the spec that name `reads` by a folder or a stem
    hints: Any = None  # for the step; a change runs nothing

    # The entry's last job. It reads only receipts, and then removes the entry's leftover files.
    is_final: bool = False
    # Its files may go, and are made again only if a later job has to read them.
    is_scratch: bool = False
    # The frozen source whose files it reads. It can only stand as it is.
    frozen: str = ""

    kind: str = ""  # the jobs that take turns in the same workers; by default, those of its entry
    work: int = 0  # about how many bytes it processes; cores are shared out by this
    warms_workers: bool = False  # it starts the workers of the jobs that wait for it
    threads: int = 1  # the most it can use
    mem_mb: int = 500
    mem_per_row: int = 0  # further bytes for each row that the jobs in `needs` read
    parquet: list[str] = []  # files that it reads, and whose largest page it must hold
    minutes: int = START_MINUTES

    # Set by the planner.
    reason: str = ""  # for which it has to start; empty if it need not
    rejected_run: int = 0  # the `finished_ns` of a receipt that is not to be believed
    # Jobs of one entry may hand a file name on, so only the final one can tell what is left over.
    has_final: bool = False
    freed: list[str] = []  # its files, and those that it needs, which are to stay away
    priority: float = 0
    waiting: list[int] = []  # the threads of each worker that its kind will need besides its own
    group: str = ""  # on a cluster, the jobs with the same name here share one submission

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.key}"

    @property
    def has_own_reason(self) -> bool:
        """Whether it will do its work, and not only start in case an earlier result changes."""
        return self.reason not in ("", UPSTREAM)
