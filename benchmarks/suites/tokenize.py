"""Text shards to .bin files, for each --tokenizer: the corpus, its copies, and those as 4 files."""

import filecmp
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, Timing, join_files, report


def run(bench: Bench) -> None:
    many, large = bench.new_path(), bench.new_path()
    many.mkdir()
    files = bench.files * bench.options.copies
    copies = [Path(shutil.copy(file, many / f"{n:05}.jsonl.gz")) for n, file in enumerate(files)]
    inputs = {bench.corpus: bench.files, many: copies, large: join_files(files, large, 4)}
    for name, tokenizer in bench.tokenizers.items():
        for folder, files in inputs.items():
            ours = bench.time("shardmill", bench.snakemake(pool_config(tokenizer, folder)))
            assert ours
            rows = [ours, time_pool(bench, files, ours)]
            if folder == bench.corpus:  # it holds all in memory
                gigatoken = bench.peer("bare_gigatoken", tokenizer, bench.cores, *files)
                rows.append(bench.time("bare gigatoken", gigatoken))
            report(f"{name} ({ours.manifest['tokenizer']['engine']}), {len(files)} files", rows)
            for row in filter(None, rows):
                shutil.rmtree(row.folder)


def pool_config(tokenizer: str, folder: Path) -> dict[str, Any]:
    """The settings under which Shardmill writes the same bytes as the pool."""
    return {
        "tokenizer": {"name": tokenizer, "bos": False, "parse_special_tokens": True},
        "validation": {"every": 200},
        "sources": {"corpus": {"files": f"{folder}/**/*.jsonl.gz"}},
    }


def time_pool(bench: Bench, files: list[Path], ours: Timing) -> Timing | None:
    """Time the pool, and stop unless it wrote the same bytes as Shardmill."""
    facts = ours.manifest["tokenizer"]
    tokenizer = ours.folder / "results/tokenizer/tokenizer.json"  # with no truncation or padding
    arguments = (tokenizer, facts["eos_ids"][0], facts["dtype"], bench.cores, *files)
    script = bench.peer("tokenizers_pool", *arguments, python=bench.options.python)
    pool = bench.time("tokenizers pool", script)
    for split in ("train", "val") if pool else ():
        written = sorted((ours.folder / "results/tokens" / split).rglob("*.bin"))
        for number, (path, _) in enumerate(zip(written, files, strict=True)):
            if not filecmp.cmp(path, pool.folder / f"{split}-{number}.bin", shallow=False):
                sys.exit(f"{path} differs from the pool's file")
    return pool
