"""Plan the jobs that find benchmark text and duplicates, and those that list what was dropped."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from shardmill.config.model import Config
from shardmill.corpus.filters import Filter
from shardmill.corpus.shard import Shard
from shardmill.corpus.verdicts import ShardSpec, Validation
from shardmill.jobs.job import Job, Needs, digest
from shardmill.jobs.plan import Plan
from shardmill.stages.tokens.curation.spec import (
    CLOSE_JOB,
    ENTRY,
    FANOUT_BITS,
    FILES,
    INDEX,
    INDEX_JOB,
    ITEMS,
    LIST_JOB,
    SETTLE_JOB,
    DroppedSpec,
    IndexSpec,
    ListSpec,
    MatchSpec,
    ScanSpec,
    band_rows,
    path_of,
)
from shardmill.stages.tokens.spec import TOKENIZING, verdicts_path

PARTITION_BYTES = 256 << 20  # of text
BYTES_PER_MINUTE = 200 << 20

# These borrow the workers of the sources, which would otherwise have to make room.
_BESIDE_SOURCES: dict[str, Any] = {"kind": TOKENIZING, "mem_mb": 1000}
# A job that reads these rows, with all that it needs for that.
ReadingJob = Callable[[ShardSpec], Job]


class Curation:
    def __init__(self, plan: Plan, config: Config, reading_job: ReadingJob) -> None:
        self._plan, self._config, self._reading_job = plan, config, reading_job
        self._index_mb = 0
        self._compared = (config.dedup.sources or list(config.sources)) if config.dedup else []

    def add_index(self, benchmarks: dict[str, list[Shard]]) -> None:
        jobs = [self._reading(shard) for shards in benchmarks.values() for shard in shards]
        work = sum(job.work for job in jobs)
        self._index_mb = 5 * work // 10**6
        self._add(
            INDEX_JOB,
            "Index the benchmarks",
            "scan:index_benchmarks",
            IndexSpec(benchmarks, _origins([job.spec.shard for job in jobs])),
            needs={need: used for job in jobs for need, used in job.needs.items()},
            reads=list(dict.fromkeys(path for job in jobs for path in job.reads)),
            mem_mb=500 + 20 * work // 10**6,
        )

    def add_scans(self, shards: list[Shard], filters: dict[str, list[Filter]]) -> None:
        dedup = self._config.dedup
        for shard in filter(self._is_scanned, shards):
            own = filters[shard.source]
            job = self._reading_job(ShardSpec(shard, Validation(), filters=own))
            decontaminates = bool(self._config.decontaminate)
            rows = band_rows(dedup.near) if dedup and shard.source in self._compared else None
            job = replace(
                job,
                rule="scan",
                entry=ENTRY,
                kind="",
                title=f"Scan {shard.title}",
                stage="Scan",
                step=f"{__package__}.scan:scan",
                spec=ScanSpec(shard, decontaminates, rows, own),
                version=1,
                needs=job.needs | ({INDEX_JOB: [INDEX]} if decontaminates else {}),
                mem_mb=job.mem_mb + self._index_mb,
                minutes=job.minutes + job.work // BYTES_PER_MINUTE,
            )
            self._plan.add(job)
        order = {source: number for number, source in enumerate(self._compared)}
        if compared := [shard for shard in shards if shard.source in order]:
            self._add_matching(sorted(compared, key=lambda shard: order[shard.source]))

    def _add_matching(self, shards: list[Shard]) -> None:
        dedup = self._config.dedup
        assert dedup
        depth = ("all", "source", "subset").index(dedup.within)
        groups: dict[tuple[str, ...], int] = {}
        listed = [
            (s.key, groups.setdefault((s.source, s.subset)[:depth], len(groups))) for s in shards
        ]
        scans: Needs = {f"scan/{shard.key}": [] for shard in shards}
        work = sum(self._plan.jobs[scan].work for scan in scans)
        spec = ListSpec(listed, _origins(shards))
        self._add(LIST_JOB, "List the scans", "settle:list_scans", spec, needs=scans)
        count = 1 << min((work // PARTITION_BYTES).bit_length(), FANOUT_BITS)
        needs = {LIST_JOB: ["scans"]}
        for number in range(count):
            job = self._add(
                f"match_rows/{number:04d}",
                f"Find the copies in partition {number + 1} of {count}",
                "match:match_rows",
                MatchSpec(number, count, float(dedup.near)),
                needs={LIST_JOB: ["scans"]},
                stage="Find copies",
                work=work // count,
                mem_mb=1000,
                minutes=10 + work // count // BYTES_PER_MINUTE,
            )
            needs[job] = []
        self._add(
            SETTLE_JOB,
            "Decide which copies are kept",
            "settle:settle_matches",
            {},
            needs=needs,
            mem_mb=800,
            mem_per_row=8,
            minutes=10 + work // (50 * BYTES_PER_MINUTE),
        )

    def drops_for(self, shard: Shard) -> Needs:
        """By job, the file that names rows of the shard to drop."""
        needs: Needs = {}
        if self._is_scanned(shard):
            needs[f"scan/{shard.key}"] = [path_of(shard.key, "drops")]
        if shard.source in self._compared:
            needs[SETTLE_JOB] = [path_of(shard.key, "copies")]
        return needs

    def add_lists(self, judging: list[Job]) -> None:
        if not self._config.drops_rows():
            return
        for job in judging:
            shard, needs = job.spec.shard, {job.id: [verdicts_path(job.id), "verdicts", "ranges"]}
            if self._config.decontaminate:
                needs |= {f"scan/{shard.key}": [path_of(shard.key, "hits")], INDEX_JOB: [ITEMS]}
            if shard.source in self._compared:
                needs |= {SETTLE_JOB: [path_of(shard.key, "members")], LIST_JOB: [FILES]}
            self._add(
                f"list_dropped/{shard.key}",
                f"List the dropped rows of {shard.title}",
                "dropped:list_dropped",
                DroppedSpec(job.id, _origins([shard])),
                needs=needs,
                **_BESIDE_SOURCES,
            )
        title = "Account for the dropped rows"
        self._add(CLOSE_JOB, title, "ledger:close_curation", {}, is_final=True, **_BESIDE_SOURCES)

    def _is_scanned(self, shard: Shard) -> bool:
        return bool(self._config.decontaminate) or shard.source in self._compared

    def _reading(self, shard: Shard) -> Job:
        return self._reading_job(ShardSpec(shard, Validation()))

    def _add(self, job_id: str, title: str, step: str, spec: Any, **fields: Any) -> str:
        rule, _, key = job_id.partition("/")
        fields |= {"entry": ENTRY, "step": f"{__package__}.{step}"}
        return self._plan.add(Job(rule=rule, key=key, title=title, spec=spec, **fields))


def _origins(shards: list[Shard]) -> str:
    return digest([file.origin for shard in shards for file in shard.files])
