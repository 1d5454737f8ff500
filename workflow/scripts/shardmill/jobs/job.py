"""One unit of work, as the planner describes it to Snakemake and to the process that runs it."""

import hashlib
from typing import Any

import msgspec

START_MINUTES = 10  # of each job's `minutes`, for starting on a busy node


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


class Job(msgspec.Struct, kw_only=True, omit_defaults=True):
    rule: str  # the Snakemake rule that runs it
    key: str  # unique within the rule, and safe in a path
    entry: str  # the config entry that owns its files, such as "sources/web"
    title: str  # one line for the console
    step: str  # "module:function", called as function(spec, run) and returning the job's stats

    # A change in these, or in the files that `reads` names, rebuilds the job and all after it.
    spec: Any  # a Struct with every setting that decides the output, and nothing else
    version: int  # raise it when a change of code changes the step's output
    needs: list[str] = []  # ids of the jobs whose files or receipts it reads
    reads: list[str] = []  # the user's files

    recheck: str = ""  # a change runs this job again, but not those after it
    hints: Any = None  # for the step; a change runs nothing

    # The entry's last job. It reads only receipts, and then removes the entry's leftover files.
    closes: bool = False
    # Its files go when the entry closes, and are made again only if a later job has to run.
    scratch: bool = False

    work: int = 0  # about how many bytes it processes; cores are shared out by this
    threads: int = 1  # the most it can use
    mem_mb: int = 500
    mem_per_row: int = 0  # further bytes for each row that the jobs in `needs` read
    minutes: int = START_MINUTES

    # Set by the planner.
    why: str = ""  # the reason it has to run, or empty if it need not
    earlier_notes: dict[str, Any] = {}  # the notes of its last run, if that had the same settings
    # Jobs of one entry may hand a file name on, so only the closing job can tell what is left over.
    swept_later: bool = False
    group: str = ""  # on a cluster, the jobs with the same name here share one submission

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.key}"

    def settings_digest(self) -> str:
        return digest([self.version, self.spec, self.needs, self.reads])
