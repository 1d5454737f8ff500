"""Each stage after tokenizing beside its floor, on one core: the first file, then all as one."""

import json
import shutil
import time
from collections import Counter
from pathlib import Path

from isal import igzip

from benchmarks.harness import Bench, join_files
from benchmarks.suites.tokenize import pool_config
from shardmill.jobs.files import file_sha256
from shardmill.paths import RECEIPTS
from shardmill.printable import format_table

PREFIX = "results/tokens/train/corpus/part-0"


def run(bench: Bench) -> None:
    for files in (bench.files[:1], bench.files):
        compare(bench, files)


def compare(bench: Bench, files: list[Path]) -> None:
    folder = bench.new_path()
    (text,) = join_files(files, folder, 1)
    datasets = {name: {"format": name} for name in ("megatron", "llmc", "jsonl", "parquet")} | {
        name: {"format": name, "context_length": 4096} for name in ("huggingface", "litdata")
    }
    config = pool_config(bench.tokenizer, folder) | {
        "datasets": datasets,
        "mixes": {"mix": {"slices": {"corpus": {"train": 1}}}, "shuffle": {"tokens": "all"}},
        "exports": {"export": {"megatron": PREFIX, "tokenizer": bench.tokenizer}},
    }
    built = bench.time("build", bench.snakemake(config, "--cores", "1"))
    assert built

    seconds: Counter[str] = Counter()  # of all the stage's jobs, with their imports
    for path in (built.folder / RECEIPTS).rglob("*.json"):
        receipt = json.loads(path.read_text())
        seconds[receipt["entry"].split("/")[1]] += receipt["seconds"]
    with (exported := bench.new_path()).open("wb") as lines:
        for path in (built.folder / "results/exports/export").iterdir():
            shutil.copyfileobj(igzip.open(path), lines)

    inputs = built.folder / f"{PREFIX}.bin", built.manifest["tokenizer"]["dtype"], text, exported
    rows = []
    for stage in (*datasets, "mix", "shuffle", "export"):
        if floor := bench.time(stage, bench.peer("stage_floor", stage, *inputs)):
            started = time.perf_counter()
            for path in floor.folder.iterdir():
                file_sha256(path)
            hashing = time.perf_counter() - started
            times = (f"{value:7.2f}" for value in (seconds[stage], floor.seconds, hashing))
            rows.append([stage, *times, f"{seconds[stage] / floor.seconds:5.1f}x"])
    print(
        "\n"
        + format_table([f"{len(files)} file(s)", "   jobs", "  floor", "SHA-256", "  time"], rows)
    )
