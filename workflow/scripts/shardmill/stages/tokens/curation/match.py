"""Find the matches in one partition of the keys."""

import os
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.curate.clusters import MATCH, SAME_TEXT
from shardmill.curate.sketches import SKETCH_WORDS, UNIT_WORDS, Comparer
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.stages.tokens.curation.ranges import Records, by_ranges
from shardmill.stages.tokens.curation.spec import (
    BAND,
    EXACT,
    FANOUT_BITS,
    FOLDER,
    LIST_JOB,
    TAG_BITS,
    MatchSpec,
    Scanned,
    path_of,
)

_COMPARED_ROWS = 100_000  # whose sketches are held at a time
_MOST_TAGS = 256
_TAG = np.uint64(TAG_BITS)


def match_rows(spec: MatchSpec, run: Run) -> dict[str, Any]:
    scans = msgspec.convert(load_receipt(LIST_JOB).stats["scans"], list[Scanned])
    firsts = np.array([scan.first for scan in scans])
    file = run.create(f"{FOLDER}/matches/{spec.partition:04d}")

    def write(later: Any, earlier: Any, similarity: Any) -> None:
        columns = np.broadcast_arrays(later, earlier, similarity)
        file.write(np.rec.fromarrays(columns, MATCH).data)

    for entries in _entries(spec, scans, 0, run):
        entries = entries.take(np.lexsort((entries["rest"], entries["key"])))  # which is stable
        rows = firsts[entries["place"] >> 32] + (entries["place"] & 0xFFFFFFFF)
        opens = _changes(entries["key"]) | _changes(entries["rest"])
        write(rows[~opens], rows[opens][np.cumsum(opens) - 1][~opens], SAME_TEXT)

    comparer = Comparer(spec.threshold)
    for entries in _entries(spec, scans, 1, run):
        places, opens = _buckets(entries)
        for start in range(0, len(places), _COMPARED_ROWS):
            own = slice(start, start + _COMPARED_ROWS)
            sketches = _sketches(places[own], scans)
            rows = firsts[places[own] >> 32] + sketches[:, 0]
            write(*comparer.matches(rows, sketches, opens[own]).T)
    return {"matches": file.tell() // MATCH.itemsize}


def _entries(spec: MatchSpec, scans: list[Scanned], kind: int, run: Run) -> Iterator[Records]:
    """The partition's EXACT or BAND entries. The top half of `place` becomes the scan's number."""
    stored = (EXACT, BAND)[kind]
    dtype = np.dtype([(name, "<i8" if name == "place" else "<u8") for name in stored.names or ()])
    width, table = (1 << FANOUT_BITS) // spec.partitions, 4 * ((1 << FANOUT_BITS) + 1)
    spans = []
    for number, scan in enumerate(scans):
        for start in (starts[kind] for starts in scan.runs):
            path, offset = path_of(scan.key, "keys"), start + 4 * width * spec.partition
            first, *_, stop = np.fromfile(path, "<u4", width + 1, "", offset).tolist()
            spans.append((number, start + table + first * stored.itemsize, stop - first))

    def pieces() -> Iterator[Records]:
        for number, offset, count in spans:
            path, group = path_of(scans[number].key, "keys"), scans[number].group
            entries = np.fromfile(path, stored, count, "", offset).astype(dtype)
            entries["place"] |= number << 32
            entries["key"] ^= np.uint64(group) << _TAG  # so that groups share no key
            yield entries

    size = (1 << 64 - TAG_BITS) // spec.partitions
    keys = range(size * spec.partition, size * (spec.partition + 1))
    return by_ranges(
        pieces(), sum(span[2] for span in spans), lambda e: e["key"] >> _TAG, keys, run
    )


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _buckets(entries: Records) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The places of the rows that share a band with another text, and where each bucket opens."""
    keys = np.ascontiguousarray(entries["key"])
    order = np.argsort(keys)
    keys = keys[order]
    is_new, starts = _changes(keys), np.flatnonzero(_changes(keys >> _TAG))
    # Rows with one tag are taken for exact copies, unless so many texts meet that tags would clash.
    is_crowded = np.add.reduceat(is_new, starts, dtype=np.int32) > _MOST_TAGS
    texts = np.flatnonzero(is_new | is_crowded.repeat(np.diff(starts, append=len(keys))))
    del is_new, starts, is_crowded
    opens = _changes(bands := keys[texts] >> _TAG)
    shared = ~(opens & np.append(opens[1:], True))
    # Of exact copies, only the first takes part.
    places = np.minimum.reduceat(entries["place"][order], texts)[shared]
    return places[np.lexsort((places, bands[shared]))], opens[shared]


def _sketches(places: NDArray[np.int64], scans: list[Scanned]) -> NDArray[np.uint32]:
    distinct, back = np.unique(places, return_inverse=True)
    found: list[bytes] = []
    for own in np.split(distinct, np.flatnonzero(_changes(distinct >> 32))[1:]):
        offsets = ((own & 0xFFFFFFFF) * 4 * UNIT_WORDS).tolist()
        with open(path_of(scans[own[0] >> 32].key, "sketches"), "rb", buffering=0) as file:
            found += map(os.pread, repeat(file.fileno()), repeat(4 * SKETCH_WORDS), offsets)
    return np.frombuffer(b"".join(found), np.uint32).reshape(len(distinct), SKETCH_WORDS)[back]
