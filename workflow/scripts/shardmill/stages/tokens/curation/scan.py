"""The steps that read text: index the benchmarks, and scan a shard for their items and its keys."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from shardmill.corpus.rows import Batch
from shardmill.corpus.verdicts import CURATED, DROPPED, ShardSpec, Validation
from shardmill.curate.benchmarks import Finder, Index, index_of
from shardmill.curate.sketches import BANDS, SKETCH_WORDS, UNIT_WORDS, sketch
from shardmill.curate.words import Words, words_of
from shardmill.errors import ShardmillError
from shardmill.formats.documents import edges_of
from shardmill.jobs.receipt import load_receipt
from shardmill.jobs.run import Run
from shardmill.overlap import ahead
from shardmill.stages.tokens.curation.spec import (
    BAND,
    EXACT,
    FANOUT_BITS,
    INDEX,
    INDEX_JOB,
    ITEMS,
    TAG_BITS,
    IndexSpec,
    ScanSpec,
    path_of,
)
from shardmill.stages.tokens.reading import note_inputs, read_shard
from shardmill.tokenizer.chat import Chat

RUN_ROWS = 1 << 18  # whose keys are ordered together
MOST_BENCHMARK_BYTES = 2 << 30


def index_benchmarks(spec: IndexSpec, run: Run) -> dict[str, Any]:
    words, files, items, size = [], [], 0, 0
    for name, shards in spec.benchmarks.items():
        texts: list[bytes] = []
        for shard in shards:
            for step in read_shard(ShardSpec(shard, Validation()), 1, run.settings.skip_bad_rows):
                run.skipped_bad_rows |= bool(step.bad_rows)
                added = [compared(text)[1] for text in step.batch.texts] if step.batch else []
                texts += added
                if (size := size + sum(map(len, added))) > MOST_BENCHMARK_BYTES:
                    raise ShardmillError(
                        f"decontaminate.{name}: the benchmarks hold over 2 GiB of text. To drop "
                        "what another corpus has, name that first in `dedup.sources`."
                    )
            note_inputs(step, run)
            for file, (_, start, rows) in zip(shard.files, step.stats["ranges"], strict=True):
                files.append((items, name, file.origin, start))
                items += rows
        words.append(words_of(texts))
    index = index_of(words)
    index.save(run.stage(INDEX))
    run.write(ITEMS, msgspec.json.encode(files))
    counts = [len(own.edges) - 1 for own in words]
    stats = {}
    for name, short in zip(
        spec.benchmarks, np.split(index.is_too_short, np.cumsum(counts)), strict=False
    ):
        if short.all():
            raise ShardmillError(
                f"decontaminate.{name}: none of its {len(short):,} item(s) has 8 words of its own, "
                "so nothing can be checked. Name a longer field in `text`, or join several with "
                "a `template`."
            )
        stats[name] = {"items": len(short), "too_short": int(short.sum())}
    return {"benchmarks": stats}


def compared(text: str) -> tuple[bytes, bytes]:
    """What makes a row an exact copy, and what makes it a near one."""
    if not isinstance(text, Chat):
        return (encoded := text.encode()), encoded
    # Many chats that have nothing else in common have one long system prompt.
    turns = [message for message in text.messages if message["role"] != "system"]
    said = " ".join(_strings([{**turn, "role": None} for turn in turns]))
    return ascii(text.messages).encode(), said.encode(errors="replace")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
    elif value is not None:
        yield str(value)


@lru_cache(1)
def finder_of(index_finished_ns: int) -> Finder:
    return Finder(Index.load(INDEX))


def scan(spec: ScanSpec, run: Run) -> dict[str, Any]:
    key = spec.shard.key
    finder = finder_of(load_receipt(INDEX_JOB).finished_ns) if spec.decontaminates else None
    drops, hits = run.create(path_of(key, "drops")), run.create(path_of(key, "hits"))
    keys = _Keys(run.create(path_of(key, "keys")), run.create(path_of(key, "sketches")))
    steps = read_shard(
        ShardSpec(spec.shard, Validation(), filters=spec.filters), 1, run.settings.skip_bad_rows
    )
    for step in ahead(steps, run.threads):
        run.skipped_bad_rows |= bool(step.bad_rows)
        if not (batch := step.batch):
            continue
        has_chats = Chat in set(map(type, batch.texts))
        exact = said = whole = list(map(str.encode, batch.texts))
        if has_chats:
            exact, said = map(list, zip(*map(compared, batch.texts), strict=True))
        words, reasons = None, np.zeros(len(whole), np.uint8)
        if finder:
            found = finder.hits(words := words_of(whole))
            reasons[found[:, 0]] = CURATED.index("contaminated")
            hits.write((found + [batch.position, 0, 0]).astype("<i8").tobytes())  # as HIT
        if spec.filters:
            reasons += (batch.verdicts + len(CURATED)) * (batch.verdicts >= DROPPED)
        drops.write(reasons.data)
        if spec.band_rows is not None:
            if spec.band_rows and (has_chats or not words):
                words = words_of(said)
            keys.add(batch, reasons == 0, exact, words, spec.band_rows)
        run.progress(step.done, 1)
    note_inputs(step, run)
    run.versions = {"unicode": unicodedata.unidata_version}
    kept = ["rows", "ranges", "text_digest", *(["verdicts"] if spec.filters else [])]
    return {name: step.stats[name] for name in kept} | keys.close()


class _Keys:
    """Writes runs of keys, each after a table of where the keys of each top bits begin in it."""

    def __init__(self, keys: BinaryIO, sketches: BinaryIO) -> None:
        self._keys, self._sketches = keys, sketches
        self._held: tuple[list[NDArray[Any]], ...] = ([], [])
        self._rows, self._runs = 0, list[list[int]]()

    def add(
        self, batch: Batch, clean: Any, exact: list[bytes], words: Words | None, band_rows: int
    ) -> None:
        wanted = clean & (batch.verdicts < DROPPED)
        positions = batch.position + np.arange(len(wanted))
        hashes = np.frombuffer(b"".join(map(xxh3_128_digest, exact)), "<u8").reshape(-1, 2)
        self._held[0].append(np.rec.fromarrays([*hashes.T, positions], EXACT)[wanted])
        last_place = positions[-1]
        if words and band_rows:
            texts, bands, places, sketches = sketch(words, positions, wanted, band_rows)
            places += self._sketches.tell() // (4 * UNIT_WORDS)
            self._sketches.write(sketches.data)
            # Each band takes other bits, so that two texts are hardly ever alike in all.
            tags = hashes[texts, 1:] >> np.linspace(0, 64 - TAG_BITS, BANDS, dtype=np.uint64)
            mask = np.uint64((1 << TAG_BITS) - 1)
            keys = bands & ~mask | tags & mask
            self._held[1].append(np.rec.fromarrays([keys.ravel(), places.repeat(BANDS)], BAND))
            last_place = max(last_place, places.max(initial=0))
        if last_place >> 32:
            raise ShardmillError("a shard has over 250 million rows, too many to dedup. Split it.")
        self._rows += len(wanted)
        if self._rows >= RUN_ROWS:
            self._end_run()

    def _end_run(self) -> None:
        self._runs.append([])
        for held, dtype in zip(self._held, (EXACT, BAND), strict=True):
            entries = np.concatenate([np.empty(0, dtype), *held])
            tops = (entries["key"] >> np.uint64(64 - FANOUT_BITS)).astype(np.uint16)
            counts = np.bincount(tops, minlength=1 << FANOUT_BITS)
            self._runs[-1].append(self._keys.tell())
            self._keys.write(edges_of(counts).astype("<u4").data)
            self._keys.write(entries.take(np.argsort(tops, kind="stable")).data)
            held.clear()
        self._rows = 0

    def close(self) -> dict[str, Any]:
        if self._rows:
            self._end_run()
        self._sketches.write(bytes(4 * SKETCH_WORDS))  # each is read at the greatest length
        return {"runs": self._runs}
