"""Dedup of 2 and 20 million short documents, and of a million copies of one page.

Of the many documents, a tenth are exact copies of earlier ones and a tenth are near copies.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Timing, report

SHARD_ROWS, WORDS = 500_000, 24


def run(bench: Bench) -> None:
    rows = []
    for millions in (2, 20):
        (folder := bench.new_path()).mkdir()
        for number in range(millions * 10**6 // SHARD_ROWS):
            letters = _letters(number)
            tenth = SHARD_ROWS // 10
            letters[-2 * tenth :] = _letters(number // 2)[number % 2 * 2 * tenth :][: 2 * tenth]
            letters[-tenth:, -1] = _letters(number)[-tenth:, -1]
            _write(folder / f"{number:02}.jsonl", letters)
        rows.append(_time(bench, f"{millions} million", folder))
    for name, ends in (("exact", 0), ("near", 1)):
        (folder := bench.new_path()).mkdir()
        for number in range(10**6 // SHARD_ROWS):
            letters = _letters(number)
            letters[:, : WORDS - ends] = _letters(0)[0, : WORDS - ends]
            _write(folder / f"{number}.jsonl", letters)
        rows.append(_time(bench, f"a million {name} copies of one page", folder))
    report("whole build, not tokenized", rows)


def _letters(seed: int) -> np.ndarray:
    letters = np.random.default_rng(seed).integers(97, 123, (SHARD_ROWS, WORDS, 6), np.uint8)
    letters[:, :, 0] = ord(" ")
    return letters


def _write(path: Path, letters: np.ndarray) -> None:
    start, end = (
        np.tile(np.frombuffer(own, "u1"), (SHARD_ROWS, 1)) for own in (b'{"text":"', b'"}\n')
    )
    np.hstack([start, letters.reshape(SHARD_ROWS, -1), end]).tofile(path)


def _time(bench: Bench, name: str, folder: Path) -> Timing | None:
    sources = {"corpus": {"files": f"{folder}/*", "tokenize": False}}
    config = {"tokenizer": bench.tokenizer, "sources": sources, "dedup": {"sources": ["corpus"]}}
    if not (timing := bench.time(name, bench.snakemake(config))):
        return None
    return timing._replace(
        name=f"{name}: {timing.manifest['sources']['corpus']['documents']:,} kept"
    )
