"""The two jobs that see all shards: one lists their scans, and one decides which copies stay."""

from collections import Counter, defaultdict
from heapq import nlargest
from typing import Any

import msgspec
import numpy as np

from shardmill.corpus.verdicts import BLOCK_RECORDS, CURATED, DUPLICATES, blocks_of
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.stages.tokens.curation.ranges import by_ranges
from shardmill.stages.tokens.curation.spec import (
    FILES,
    MEMBER,
    ListSpec,
    Scanned,
    ScanSpec,
    path_of,
)

LARGEST_CLUSTERS = 10


def list_scans(spec: ListSpec, run: Run) -> dict[str, Any]:
    """So that N shards and P partitions make N + P edges, and each partition reads one receipt."""
    scans, files, first = [], [], 0
    for key, group in spec.shards:
        receipt = load_receipt(f"scan/{key}")
        shard, stats = msgspec.convert(receipt.spec, ScanSpec).shard, receipt.stats
        scans.append(Scanned(key, group, first, stats["rows"], stats["runs"], receipt.content))
        for file, (_, start, rows) in zip(shard.files, stats["ranges"], strict=True):
            files.append((first, shard.source, file.origin, start))
            first += rows
    run.write(FILES, msgspec.json.encode(files))
    return {"scans": scans, "rows": first}


def settle_matches(spec: dict[str, Any], run: Run) -> dict[str, Any]:
    from shardmill.curate.clusters import MATCH, SAME_TEXT, Clusters

    listed, *partitions = run.needed()
    scans, total = msgspec.convert(listed.stats["scans"], list[Scanned]), listed.stats["rows"]
    pieces = (
        block for own in partitions for path in own.files for _, block in blocks_of(path, MATCH)
    )
    clusters, count = Clusters(total), sum(own.stats["matches"] for own in partitions)
    for matches in by_ranges(pieces, count, lambda own: own["later"], range(total), run):
        clusters.add(matches)

    ends = {scan.key.partition("/")[0]: scan.first + scan.rows for scan in scans}
    overlap: dict[str, Counter[str]] = defaultdict(Counter)
    largest: list[tuple[int, int]] = []
    exact, near = map(CURATED.index, DUPLICATES)
    for scan in scans:
        with (
            run.create(path_of(scan.key, "copies")) as drops,
            run.create(path_of(scan.key, "members")) as members,
        ):
            for start in range(0, scan.rows, BLOCK_RECORDS):
                rows = range(scan.first, scan.first + scan.rows)[start:][:BLOCK_RECORDS]
                own, kept, similarity, copies = clusters.within(rows)
                columns = [own - scan.first, kept, similarity, copies]
                members.write(np.rec.fromarrays(columns, MEMBER).data)
                reasons, gone = np.zeros(len(rows), np.uint8), own != kept
                is_exact = similarity[gone] == SAME_TEXT
                reasons[own[gone] - rows.start] = np.where(is_exact, exact, near)
                drops.write(reasons.data)
                sources = np.searchsorted([*ends.values()], kept[gone], "right")
                counts = dict(zip(ends, np.bincount(sources).tolist(), strict=False))
                overlap[scan.key.partition("/")[0]] += Counter(counts)
                top = np.argsort(-copies[~gone], kind="stable")[:LARGEST_CLUSTERS]
                found = zip(copies[~gone][top].tolist(), own[~gone][top].tolist(), strict=True)
                largest = nlargest(LARGEST_CLUSTERS, [*largest, *found], lambda pair: pair[0])
    return {"overlap": {source: own for source, own in overlap.items() if own}, "largest": largest}
