"""100 million of the corpus's tokens, in Pythia's rows of 2,049, to jsonl.gz."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
from isal import igzip

from benchmarks.harness import Bench, Timing, report
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter, read_index

TOKENS = 100_000_000  # or all of a smaller corpus
ROW_TOKENS = 2049
BATCH_SIZE = 32  # small, so that the steps divide evenly among the pool's workers


def run(bench: Bench) -> None:
    prefix, dtype, rows = make_token_file(bench)
    steps = -(-rows // BATCH_SIZE)
    per_core = -(-steps // bench.cores)

    def ours(name: str, steps_per_file: int, **settings: object) -> Timing | None:
        export = {"megatron": prefix, "tokenizer": bench.tokenizer, "batch_size": BATCH_SIZE}
        export |= {"steps_per_file": steps_per_file, **settings}
        return bench.time(name, bench.snakemake({"exports": {"pile": export}}))

    arguments = (f"{prefix}.bin", dtype, ROW_TOKENS, BATCH_SIZE, per_core, bench.cores)
    alike = [
        ours("shardmill", per_core),
        ours("shardmill, one file", steps),
        bench.time("transformers pool", bench.peer("decode_pool", bench.tokenizer, *arguments)),
    ]
    cleaned = ours("shardmill, clean_up_spaces", per_core, clean_up_spaces=True)
    report(f"{rows * ROW_TOKENS:,} tokens", [*alike, cleaned])

    outputs = {t.name: sorted(t.folder.rglob("*.jsonl.gz")) for t in alike if t}
    if len(set(map(content_hash, outputs.values()))) > 1:
        sys.exit("the exports differ after decompression")
    sizes = {name: sum(path.stat().st_size for path in paths) for name, paths in outputs.items()}
    for name, size in sizes.items():
        print(f"{name}: {size / 1e6:,.1f} MB, {size / min(sizes.values()):.3f} times the smallest")


def make_token_file(bench: Bench) -> tuple[Path, str, int]:
    """Tokenize the corpus, and take the same share of each shard."""
    folder = bench.new_path()
    folder.mkdir()
    config = {
        "tokenizer": {"name": bench.tokenizer},
        "validation": {"fraction": 0},
        "sources": {"corpus": {"files": f"{bench.corpus}/**/*.jsonl.gz"}},
    }
    built = subprocess.run([*map(str, bench.snakemake(config))], cwd=folder, capture_output=True)
    if built.returncode:
        sys.exit(built.stderr.decode()[-3000:])
    paths = sorted((folder / "results/tokens/train").rglob("*.bin"))
    dtype = read_index(str(paths[0].with_suffix(".idx"))).dtype
    share = min(1, TOKENS * np.dtype(dtype).itemsize / sum(path.stat().st_size for path in paths))

    prefix = folder / "document"
    with open(f"{prefix}.bin", "wb") as file:
        writer = TokenShardWriter(file, f"{prefix}.idx", dtype)
        for path in paths:
            ids = np.fromfile(path, dtype)
            rows = min(round(len(ids) * share / ROW_TOKENS), len(ids) // ROW_TOKENS)
            writer.add(Documents(ids[: rows * ROW_TOKENS], np.full(rows, ROW_TOKENS)))
        return prefix, dtype, writer.close()["documents"]


def content_hash(paths: list[Path]) -> str:
    content = hashlib.sha256()
    for path in paths:
        with igzip.open(path) as file:
            while chunk := file.read(1 << 20):
                content.update(chunk)
    return content.hexdigest()
