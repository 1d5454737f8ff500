"""Text shards to .bin files: the corpus as it is, as two files and as one."""

import filecmp
import sys
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from benchmarks.harness import Bench, Timing, join_files, report


def run(bench: Bench) -> None:
    compare(bench, bench.corpus, bench.files)
    for count in (2, 1):
        folder = bench.new_path()
        compare(bench, folder, join_files(bench.files, folder, count), slow_peers=count > 1)


def pool_config(tokenizer: str, folder: Path) -> dict[str, Any]:
    """The settings under which Shardmill writes the same bytes as the pool."""
    return {
        "tokenizer": {"name": tokenizer, "bos": False, "parse_special_tokens": True},
        "validation": {"every": 200},
        "sources": {"corpus": {"files": f"{folder}/**/*.jsonl.gz"}},
    }


def compare(bench: Bench, folder: Path, files: list[Path], slow_peers: bool = True) -> None:
    ours = bench.time("shardmill", bench.snakemake(pool_config(bench.tokenizer, folder)))
    assert ours
    rows = [ours]
    if slow_peers:
        eos = Tokenizer.from_file(bench.tokenizer).id_to_token(eos_id(ours))
        datatrove = (bench.tokenizer, eos, bench.cores, folder, len(files))
        rows += [
            time_pool(bench, bench.tokenizer, files, ours),
            bench.time("datatrove", bench.peer("datatrove_pipeline", *datatrove)),
        ]
    gigatoken = bench.peer("bare_gigatoken", bench.tokenizer, bench.cores, *files)
    report(f"{len(files)} file(s)", [*rows, bench.time("bare gigatoken", gigatoken)])


def eos_id(ours: Timing) -> int:
    return ours.manifest["tokenizer"]["eos_ids"][0]


def time_pool(bench: Bench, tokenizer: str, files: list[Path], ours: Timing) -> Timing | None:
    """Time the pool, and stop unless it wrote the same bytes as Shardmill."""
    command = bench.peer("tokenizers_pool", tokenizer, eos_id(ours), bench.cores, *files)
    pool = bench.time("tokenizers pool", command)
    for split in ("train", "val") if pool else ():
        written = sorted((ours.folder / "results/tokens" / split).rglob("*.bin"))
        for number, (path, _) in enumerate(zip(written, files, strict=True)):
            if not filecmp.cmp(path, pool.folder / f"{split}-{number}.bin", shallow=False):
                sys.exit(f"{path} differs from the pool's file")
    return pool
