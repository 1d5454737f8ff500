"""Chats to packed rows with labels, beside TRL; and best-fit packing beside `concat`."""

import json
import os
import random
from collections.abc import Iterator

from isal import igzip

from benchmarks.harness import Bench, report

CHATS, FILES, LENGTH = 200_000, 4, 4096


def run(bench: Bench) -> None:
    folder, chats = os.path.dirname(bench.tokenizer), _chats(bench)
    files = [bench.new_path(".jsonl") for _ in range(FILES)]
    for file in files:
        file.write_text("".join(json.dumps(next(chats)) + "\n" for _ in range(CHATS // FILES)))
    packed = {"format": "huggingface", "context_length": LENGTH}
    config = {
        "tokenizer": folder,
        "sources": {"chats": {"files": files, "messages": "messages"}},
        "datasets": {"sft": packed | {"packing": "best_fit"}},
    }
    ours = bench.time("Shardmill's chats", bench.snakemake(config))
    theirs = bench.time("TRL", bench.peer("trl_prepare", bench.cores, folder, LENGTH, *files))
    report(f"{CHATS:,} chats, {sum(map(os.path.getsize, files)) / 1e6:.0f} MB", [ours, theirs])

    config = {"tokenizer": folder, "sources": {"corpus": {"files": bench.files}}}
    if not (tokens := bench.time("the corpus's tokens", bench.snakemake(config))):
        return
    timings = []
    ways = {
        "concat": {},
        "concat with labels": {"labels": True},
        "best_fit": {"packing": "best_fit"},
    }
    for name, keys in ways.items():
        command = bench.snakemake(config | {"datasets": {"rows": packed | keys}})
        again = 'rm -rf results/datasets results/.shardmill/receipts/pack* && exec "$@"'
        timings.append(bench.time(name, ["sh", "-c", again, "-", *command], tokens.folder))
    report("packing the corpus's tokens", timings)
    print(f"Best-fit rows are {tokens.manifest['datasets']['rows']['train']['fill']:.2%} full.")


def _chats(bench: Bench) -> Iterator[dict[str, object]]:
    """Of one to three exchanges, each cut from the corpus's text, none of which is used twice."""
    draw, text = random.Random(0), ""
    documents = (
        json.loads(line)["text"] for file in bench.files[::-1] for line in igzip.open(file)
    )
    while True:
        messages = []
        for role, most in [("user", 300), ("assistant", 1000)] * draw.randint(1, 3):
            size = draw.randint(20, most)
            while len(text) < size:
                text += " ".join(next(documents).split())
            messages.append({"role": role, "content": text[:size].strip()})
            text = text[size:]
        yield {"messages": messages}
