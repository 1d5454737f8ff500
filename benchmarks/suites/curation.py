"""The time that `dedup` and `decontaminate` add to a build, beside two peers' MinHash."""

import json
import random

from isal import igzip

from benchmarks.harness import Bench, Timing, report

ITEMS, ITEM_WORDS = 100_000, 45
DATATROVE_SHARE = 20  # it gets every 20th document, and its time is multiplied


def run(bench: Bench) -> None:
    lines = [line for file in bench.files for line in igzip.open(file)]
    (sample := bench.new_path()).mkdir()
    for number in range(bench.cores):
        own = lines[number * DATATROVE_SHARE :: bench.cores * DATATROVE_SHARE]
        (sample / f"{number}.jsonl").write_bytes(b"".join(own))
    draw, items = random.Random(0), bench.new_path(".txt")
    words = [word for line in lines[::50] for word in json.loads(line)["text"].split()]
    words = [word for word in words if word.isalpha()]
    items.write_text("\n".join(" ".join(draw.choices(words, k=ITEM_WORDS)) for _ in range(ITEMS)))

    sources = {"corpus": {"files": f"{bench.corpus}/**/*.jsonl.gz"}}
    plain = {"tokenizer": bench.tokenizer, "sources": sources}
    steps = {"dedup": True, "decontaminate": {"items": {"files": items, "per_line": True}}}
    base = bench.time("a plain build", bench.snakemake(plain))
    assert base
    rows: list[Timing | None] = []
    for key, value in steps.items():
        if timing := bench.time(f"what {key} adds", bench.snakemake(plain | {key: value})):
            rows.append(timing._replace(seconds=timing.seconds - base.seconds))
    dupekit = bench.peer("dupekit_signatures", bench.cores, *bench.files)
    rows.append(bench.time("marin-dupekit's signatures", dupekit))
    command = bench.peer("datatrove_minhash", bench.cores, sample, bench.cores)
    if timing := bench.time(f"datatrove's MinHash, from 1/{DATATROVE_SHARE}", command):
        (empty := bench.new_path()).mkdir()
        for number in range(bench.cores):
            (empty / f"{number}.jsonl").write_bytes(lines[number])
        start = bench.time(
            "its start", bench.peer("datatrove_minhash", bench.cores, empty, bench.cores)
        )
        assert start
        seconds = start.seconds + DATATROVE_SHARE * (timing.seconds - start.seconds)
        rows.append(timing._replace(seconds=seconds))
    report("the corpus", [*rows, base])
