"""Text shards to each training format, tokenizing included."""

import json
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.harness import Bench, Timing, report

ROW, BLOCK, BLOCKS_PER_CHUNK = 8192, 4097, 4000


def run(bench: Bench) -> None:
    ours = build(bench, {"format": "huggingface", "context_length": ROW})
    command = bench.peer("datasets_map", bench.tokenizer, ROW, bench.cores, *bench.files)
    peer = bench.time("datasets.map", command)
    report("huggingface", [ours, peer])
    compare_tokens(ours, peer and arrow_rows(peer.folder / "packed") * ROW)

    chunks = {"format": "litdata", "context_length": BLOCK, "blocks_per_chunk": BLOCKS_PER_CHUNK}
    ours = build(bench, chunks)
    arguments = (bench.tokenizer, BLOCK, BLOCKS_PER_CHUNK, bench.cores, *bench.files)
    peer = bench.time("litdata optimize", bench.peer("litdata_optimize", *arguments))
    report("litdata", [ours, peer])
    compare_tokens(ours, peer and litdata_blocks(peer.folder / "packed") * BLOCK)

    report("joined formats", [build(bench, {"format": name}) for name in ("megatron", "llmc")])


def build(bench: Bench, dataset: dict[str, Any]) -> Timing | None:
    """With the settings under which Shardmill has the same tokens as the peers."""
    config = {
        "tokenizer": {"name": bench.tokenizer, "eos": False, "parse_special_tokens": True},
        "validation": {"fraction": 0},
        "sources": {"corpus": {"files": f"{bench.corpus}/**/*.jsonl.gz"}},
        "datasets": {"packed": dataset},
    }
    return bench.time(f"shardmill {dataset['format']}", bench.snakemake(config))


def arrow_rows(folder: Path) -> int:
    streams = (pa.ipc.open_stream(pa.memory_map(str(path))) for path in folder.glob("*.arrow"))
    return sum(batch.num_rows for stream in streams for batch in stream)


def litdata_blocks(folder: Path) -> int:
    return sum(c["dim"] // BLOCK for c in json.loads((folder / "index.json").read_text())["chunks"])


def compare_tokens(ours: Timing | None, peer_tokens: int | None) -> None:
    """Print what each loses to tails, and stop unless they did the same work."""
    if ours is None or peer_tokens is None:
        return
    manifest = json.loads((ours.folder / "results/manifest.json").read_text())
    ledger = manifest["datasets"]["packed"]["train"]
    total, lost = ledger["input_tokens"], ledger["input_tokens"] - peer_tokens
    print(f"Of {total:,} tokens, Shardmill loses {ledger['tail_tokens']:,} and the peer {lost:,}.")
    if not 0 <= lost < total // 10:
        sys.exit("The peer did not pack the same tokens.")
