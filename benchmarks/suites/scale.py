"""What a shard costs apart from its text: builds of up to 100,000 tiny ones, and dry runs.

The largest build takes about 20 minutes. `--skip "build of"` leaves only the dry runs.
"""

import json
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from isal import igzip
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.harness import ROOT, Bench, Command, report

COUNTS = (200, 10_000, 100_000)
COMPARED, DRY = 10_000, 50_000
LATER_STAGES = {
    "mixes": {"whole": {"tokens": "all"}},
    "datasets": {
        "packed": {"format": "huggingface", "context_length": 64},
        "joined": {"format": "megatron", "from": "whole"},
    },
}


def run(bench: Bench) -> None:
    with igzip.open(bench.files[0]) as file:
        texts = [json.loads(line)["text"][:200] for line in islice(file, 500)]
    tokenizer = small_tokenizer(texts, bench.new_path(".json"))
    folder = cache(lambda count: write_shards(texts, count, bench.new_path()))

    def command(count: int, *arguments: str, **more: Any) -> Command:
        sources = {"web": {"files": f"{folder(count)}/**/*.jsonl"}}
        return bench.snakemake({"tokenizer": tokenizer, "sources": sources, **more}, *arguments)

    one_rule = [
        *(bench.options.python, "-m", "snakemake", "--dry-run", "--cores", bench.cores),
        *("--snakefile", ROOT / "benchmarks/peers/one_rule.smk"),
        *("--config", f"folder={folder(COMPARED)}"),
    ]
    dry_runs = {
        f"{COMPARED:,}, a workflow of one rule": one_rule,
        f"{COMPARED:,}": command(COMPARED, "-n"),
        f"{COMPARED:,}, with dedup": command(COMPARED, "-n", dedup=True),
        f"{DRY:,}, with a mix and two datasets": command(DRY, "-n", **LATER_STAGES),
    }
    report("dry runs", [bench.time(*own) for own in dry_runs.items()])
    for count in COUNTS:
        if built := bench.time(f"build of {count:,}", command(count)):
            again = bench.time("nothing to do", command(count), built.folder)
            report(f"{1000 * built.seconds / count:.1f} ms a shard", [built, again])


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
