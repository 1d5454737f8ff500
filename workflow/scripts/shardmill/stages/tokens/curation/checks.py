"""Check a sample of the rows that were dropped as copies or benchmark text against their texts."""

import random
from typing import Any

import msgspec
import numpy as np

from shardmill.corpus.verdicts import CURATED, DUPLICATES, ShardSpec, Validation
from shardmill.curate.words import jaccard, words_of
from shardmill.errors import ShardmillError
from shardmill.jobs.audit import Audit
from shardmill.stages.tokens.curation.scan import compared, finder_of
from shardmill.stages.tokens.curation.spec import (
    HIT,
    INDEX,
    INDEX_JOB,
    LIST_JOB,
    MEMBER,
    Scanned,
    path_of,
)
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.reading import read_shard
from shardmill.stages.tokens.retokenize import require_as_built

MOST_SHARDS = 4  # that are sampled, and as many for the matches of each
LEEWAY = 0.15  # six times the error of a sketch


class CurationChecks:
    def __init__(self, audit: Audit, shards: list[Judged]) -> None:
        self._audit = audit
        self._shards = {shard.receipt.key: shard for shard in shards}
        self._draw = random.Random(audit.seed)

    def run(self) -> None:
        checks = {DUPLICATES: self._check_copies, ("contaminated",): self._check_hits}
        for reasons, check in checks.items():
            having = [s for s in self._shards.values() if s.stats["dropped"].keys() & {*reasons}]
            for shard in self._some(having, MOST_SHARDS):
                try:
                    check(shard)
                except (ShardmillError, OSError, LookupError) as error:
                    self._audit.unchecked.append(
                        f"the rows dropped from {shard.receipt.key}: {error}"
                    )

    def _some(self, items: Any, most: int = 0) -> list[Any]:
        count = min(len(items), most or -(-self._audit.sample // MOST_SHARDS))
        return [items[index] for index in sorted(self._draw.sample(range(len(items)), count))]

    def _check_hits(self, shard: Judged) -> None:
        if not self._audit.sound(INDEX, path := path_of(shard.receipt.key, "hits")):
            return
        finder = finder_of(self._audit.built.receipts[INDEX_JOB].finished_ns)
        positions = self._some(np.fromfile(path, HIT)["position"].tolist())
        for position, text in self._texts(shard, positions).items():
            self._audit.count(dropped_rows=1)
            if not len(finder.hits(words_of([text.encode()]))):
                self._audit.wrong(path, f"{Row(shard, position)} holds no benchmark item")

    def _check_copies(self, shard: Judged) -> None:
        audit, path = self._audit, path_of(shard.receipt.key, "members")
        if not audit.sound(path):
            return
        scans = msgspec.convert(audit.built.receipts[LIST_JOB].stats["scans"], list[Scanned])
        threshold = audit.built.of_rule("match_rows")[0].spec["threshold"]
        first = next(scan.first for scan in scans if scan.key == shard.receipt.key)
        members = np.fromfile(path, MEMBER)
        members = members[members["kept"] != first + members["position"]]
        homes = np.searchsorted([scan.first for scan in scans], members["kept"], "right") - 1
        chosen = np.isin(homes, self._some(np.unique(homes), MOST_SHARDS))
        sample = self._some(np.flatnonzero(chosen))
        texts = self._texts(shard, members["position"][sample].tolist())
        for home in np.unique(homes[sample]).tolist():
            other, own = self._shards[scans[home].key], members[sample][homes[sample] == home]
            positions = (own["kept"] - scans[home].first).tolist()
            kept_texts = self._texts(other, positions)
            for (position, _, similarity, _), kept in zip(own.tolist(), positions, strict=True):
                audit.count(dropped_rows=1)
                ours, theirs = compared(texts[position]), compared(kept_texts[kept])
                if similarity > 100:
                    is_copy = ours[0] == theirs[0]
                else:
                    is_copy = jaccard(ours[1], theirs[1]) >= threshold - LEEWAY
                verdict = other.stats["verdicts"][np.fromfile(other.verdicts, "u1", 1, "", kept)[0]]
                if not is_copy or verdict in CURATED:
                    fault = "is dropped too" if is_copy else "is no match for it"
                    row, match = Row(shard, position), Row(other, kept)
                    audit.wrong(path, f"{row} was dropped for {match}, which {fault}")

    def _texts(self, shard: Judged, positions: list[int]) -> dict[int, str]:
        require_as_built(self._audit, shard)
        wanted, texts = sorted(set(positions), reverse=True), {}
        spec = ShardSpec(shard.spec.shard, Validation(), filters=shard.spec.filters)
        for batch in (step.batch for step in read_shard(spec) if step.batch):
            while wanted and wanted[-1] < batch.position + len(batch.texts):
                position = wanted.pop()
                texts[position] = batch.texts[position - batch.position]
            if not wanted:
                break
        return texts
