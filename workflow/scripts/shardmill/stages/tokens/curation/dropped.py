"""results/dropped/: each dropped row of a shard, with its reason and what it matched."""

from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.corpus.verdicts import DROPPED, DUPLICATES, blocks_of
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.stages.tokens.curation.spec import (
    FILES,
    HIT,
    INDEX_JOB,
    ITEMS,
    LIST_JOB,
    MEMBER,
    DroppedSpec,
    dropped_path,
    path_of,
    records_in,
)
from shardmill.stages.tokens.judged import Judged

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "reason": pa.string(),
        "match_name": pa.string(),  # the source or the benchmark
        "match_file": pa.string(),
        "match_row": pa.int64(),
        "similarity": pa.float64(),
        "copies": pa.int64(),
    }
)


class Places:
    """From a row's number among those of many files to its source or benchmark, file and row."""

    def __init__(self, path: str) -> None:
        firsts, names, files, starts = zip(
            *msgspec.json.decode(Path(path).read_bytes()), strict=True
        )
        self._firsts, self._starts = np.array(firsts), np.array(starts)
        self._names, self._files = np.array(names, object), np.array(files, object)

    def of(self, numbers: Any) -> tuple[Any, Any, Any]:
        at = np.searchsorted(self._firsts, numbers, "right") - 1
        return self._names[at], self._files[at], numbers - self._firsts[at] + self._starts[at]


@lru_cache(2)
def _places(path: str, finished_ns: int) -> Places:
    return Places(path)


def list_dropped(spec: DroppedSpec, run: Run) -> dict[str, Any]:
    shard, hits = Judged(load_receipt(spec.job)), Counter[str]()
    key, reasons = shard.receipt.key, np.array(shard.stats["verdicts"], object)
    origins = np.array([file.origin for file in shard.spec.shard.files], object)
    listers = {FILES: LIST_JOB, ITEMS: INDEX_JOB}
    places = {
        path: _places(path, load_receipt(job).finished_ns)
        for path, job in listers.items()
        if job in run.job.needs
    }
    with pq.ParquetWriter(run.stage(dropped_path(key)), SCHEMA, compression="zstd") as writer:
        for first, verdicts in blocks_of(shard.verdicts, count=1 << 18):
            block = range(first, first + len(verdicts))
            positions = np.flatnonzero(verdicts >= DROPPED)
            files, rows = shard.row_keys(first + positions)
            matched = np.full((5, len(verdicts)), None, object)
            if FILES in places:
                own = records_in(path_of(key, "members"), MEMBER, block)
                share = np.minimum(own["similarity"], 100) / 100
                columns = (*places[FILES].of(own["kept"]), share, own["copies"])
                matched[:, own["position"] - first] = np.array(columns, object)
                matched[:, ~np.array([name in DUPLICATES for name in reasons])[verdicts]] = None
            if ITEMS in places:
                own = records_in(path_of(key, "hits"), HIT, block)
                names, *where = places[ITEMS].of(own["item"])
                matched[:4, own["position"] - first] = np.array(
                    (names, *where, own["percent"] / 100), object
                )
                hits.update(names)
            table = [origins[files], rows, reasons[verdicts[positions]], *matched[:, positions]]
            if len(positions):
                writer.write_table(pa.table([column.tolist() for column in table], SCHEMA))
    run.versions = {"pyarrow": pa.__version__}
    return {"hits": dict(hits)}


def explained(shard: Judged, position: int, verdict: str) -> dict[str, Any]:
    """For `shardmill locate`: what a row matched, or how many copies of it there were."""
    key, here = shard.receipt.key, range(position, position + 1)
    if verdict == "contaminated":
        (hit,) = records_in(path_of(key, "hits"), HIT, here)
        item = described(Places(ITEMS), hit["item"])
        return {"match": item | {"similarity": int(hit["percent"]) / 100}}
    if path_of(key, "copies") not in shard.spec.curated:
        return {}
    for member in records_in(path_of(key, "members"), MEMBER, here):
        match = described(Places(FILES), member["kept"])
        match["similarity"] = min(int(member["similarity"]), 100) / 100
        copies = {"copies": int(member["copies"])}
        return {**copies, "match": match} if verdict in DUPLICATES else copies
    return {}


def described(places: Places, number: Any) -> dict[str, Any]:
    name, file, row = places.of(number)
    return {"name": name, "file": file, "row": int(row)}
