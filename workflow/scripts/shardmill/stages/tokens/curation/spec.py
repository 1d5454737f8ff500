"""The settings and files of the curation jobs."""

import math
import os
from bisect import bisect_left
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.filters import Filter
from shardmill.corpus.shard import Shard
from shardmill.paths import DROPPED_ROWS, STATE

ENTRY = "build/curation"
FOLDER = f"{STATE}/curation"
INDEX_JOB, LIST_JOB = "index_benchmarks/all", "list_scans/all"
SETTLE_JOB, CLOSE_JOB = "settle_matches/all", "close_curation/all"
INDEX, ITEMS, FILES = (f"{FOLDER}/{name}" for name in ("index.npy", "items.json", "files.json"))

FANOUT_BITS = 10  # a scan orders its keys by so many bits, so there are at most 1,024 partitions
TAG_BITS = 20  # the end of a band's key is of the whole text, so that exact copies are told apart
EXACT = np.dtype([("key", "<u8"), ("rest", "<u8"), ("place", "<u4")])  # with the row's position
BAND = np.dtype([("key", "<u8"), ("place", "<u4")])  # with its sketch's place
HIT = np.dtype([("position", "<i8"), ("item", "<i8"), ("percent", "<i8")])
# A row of a cluster. `kept` counts through all shards, and `similarity` is as in curate.clusters.
MEMBER = np.dtype([("position", "<i8"), ("kept", "<i8"), ("similarity", "u1"), ("copies", "<i8")])


class IndexSpec(msgspec.Struct):
    benchmarks: dict[str, list[Shard]]
    origins: str  # a digest of the files' names, which the dropped lists quote


class ScanSpec(msgspec.Struct, omit_defaults=True):
    shard: Shard
    decontaminates: bool
    band_rows: int | None  # 0 for exact copies only, and None for no dedup
    filters: list[Filter] = []


class ListSpec(msgspec.Struct):
    shards: list[tuple[str, int]]  # in the order of keeping: each one's key, and its group
    origins: str


class MatchSpec(msgspec.Struct):
    partition: int
    partitions: int
    threshold: float


class DroppedSpec(msgspec.Struct):
    job: str  # that judged the shard's rows
    origins: str


class Scanned(msgspec.Struct):
    key: str
    group: int  # rows are compared only within one
    first: int  # the number of its first row among those of all shards
    rows: int
    runs: list[Any]  # where each begins in the file of keys: that of EXACT, and that of BAND
    content: str


def band_rows(threshold: float) -> int:
    """Texts at the threshold share a band 19 times in 20, and those 0.1 above nearly always."""
    return min(16, round(math.log(0.17) / math.log(min(threshold, 0.99)))) if threshold else 0


def path_of(shard_key: str, kind: str) -> str:
    return f"{FOLDER}/shards/{shard_key}.{kind}"


def dropped_path(shard_key: str) -> str:
    return f"{DROPPED_ROWS}/{shard_key}.parquet"


def records_in(path: str, dtype: Any, positions: range) -> NDArray[Any]:
    """Of a file that is in the order of their positions."""
    if not os.path.getsize(path):
        return np.empty(0, dtype)
    records = np.memmap(path, dtype, "r")
    start, stop = (
        bisect_left(records, edge, key=lambda record: record["position"])
        for edge in (positions.start, positions.stop)
    )
    return np.array(records[start:stop])
