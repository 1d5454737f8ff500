"""Folders of 20,000 and 200,000 files of 3 KB, each beside the same text as one JSON lines file."""

import json
from itertools import cycle, islice

from isal import igzip

from benchmarks.harness import Bench, report

CHARACTERS = 3000


def run(bench: Bench) -> None:
    text = "".join(json.loads(line)["text"] for file in bench.files for line in igzip.open(file))
    text = text.replace("\0", "").replace("<|end", "")
    starts = range(0, len(text) - CHARACTERS, CHARACTERS)
    for count in (20_000, 200_000):
        folder, joined = bench.new_path(), bench.new_path(".jsonl")
        with joined.open("w") as lines:
            spread = starts[:: max(len(starts) // count, 1)]
            for number, start in enumerate(islice(cycle(spread), count)):
                path = folder / f"{number // 100:04}/{number}.md"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(document := text[start : start + CHARACTERS])
                print(json.dumps({"text": document}, ensure_ascii=False), file=lines)
        rows = []
        for name, files in (("one JSON lines file", joined), ("files", f"{folder}/**/*")):
            config = {"tokenizer": bench.tokenizer, "sources": {"corpus": {"files": files}}}
            rows.append(built := bench.time(name, command := bench.snakemake(config)))
        if built:
            rows.append(bench.time("files, with nothing to do", command, built.folder))
            receipts = (built.folder / "results/.shardmill/receipts/tokenize/corpus").iterdir()
            job = bench.job(f"tokenize/corpus/{max(receipts, key=lambda p: p.stat().st_size).stem}")
            rows.append(bench.time("the job of the largest bundle", job, built.folder))
        report(f"{count:,} documents", rows)
