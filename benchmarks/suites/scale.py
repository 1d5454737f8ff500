"""What a shard costs apart from its text: 10,000 tiny ones against 200, and against one rule.

The large build takes about 20 minutes of CPU. `--skip "build of"` leaves only the dry runs.
"""

import json
from itertools import islice
from pathlib import Path
from typing import Any

from isal import igzip
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.harness import ROOT, Bench, report

FEW, MANY = 200, 10_000


def run(bench: Bench) -> None:
    with igzip.open(bench.files[0]) as file:
        texts = [json.loads(line)["text"][:200] for line in islice(file, 500)]
    tokenizer = small_tokenizer(texts, bench.new_path(".json"))
    folders = {count: write_shards(texts, count, bench.new_path()) for count in (FEW, MANY)}

    def config(count: int) -> dict[str, Any]:
        sources = {"web": {"files": f"{folders[count]}/**/*.jsonl"}}
        return {"tokenizer": {"name": tokenizer}, "sources": sources}

    few, many = (bench.time(f"build of {n:,}", bench.snakemake(config(n))) for n in (FEW, MANY))
    one_rule = [
        *(bench.options.python, "-m", "snakemake", "--dry-run", "--cores", bench.cores),
        *("--snakefile", ROOT / "benchmarks/peers/one_rule.smk"),
        *("--config", f"folder={folders[MANY]}"),
    ]
    rows = [
        bench.time("one rule, dry run", one_rule),
        bench.time("shardmill, dry run", bench.snakemake(config(MANY), "--dry-run")),
        many and bench.time("shardmill, nothing to do", bench.snakemake(config(MANY)), many.folder),
    ]
    report(f"{MANY:,} shards", rows)
    if few and many:
        scaled = [
            timing._replace(seconds=timing.seconds / count * 1000)
            for timing, count in ((few, FEW), (many, MANY))
        ]
        report("for each 1,000 shards", scaled)


def small_tokenizer(texts: list[str], path: Path) -> Path:
    """One that loads at once, so that it hides none of the workflow's own time."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.save(str(path))
    return path


def write_shards(texts: list[str], count: int, folder: Path) -> Path:
    for number in range(count):
        path = folder / f"{number // 100:03d}/{number:05d}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = (f"{number} {texts[(number + row) % len(texts)]}" for row in range(3))
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in rows))
    return folder
