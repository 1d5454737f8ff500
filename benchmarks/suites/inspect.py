"""`preview`, `verify` and `locate` on the corpus, with each of its folders as a source."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Bench, Command, report
from shardmill.printable import format_table

MIX_TOKENS_PER_STORED_BYTE = 0.25


def run(bench: Bench) -> None:
    folders = sorted({file.parent for file in bench.files})
    sources = {f"{n}-{f.name}": {"files": f"{f}/*.jsonl.gz"} for n, f in enumerate(folders)}
    budget = int(sum(file.stat().st_size for file in bench.files) * MIX_TOKENS_PER_STORED_BYTE)
    config = {
        "tokenizer": {"name": bench.tokenizer},
        "sources": sources,
        "mixes": {
            "mix": {"tokens": budget, "weights": dict.fromkeys(sources, 1), "max_epochs": 99}
        },
        "datasets": {"packed": {"format": "huggingface", "context_length": 2048, "from": "mix"}},
    }
    (config_file := bench.new_path(".json")).write_text(json.dumps(config))

    def command(name: str, *arguments: str | Path | int) -> Command:
        return [bench.options.python, "-m", "shardmill", name, *arguments]

    if not (build := bench.time("the build", bench.snakemake(config))):
        return
    preview = command("preview", "--configfile", config_file, "--cores", bench.cores)
    last = build.manifest["datasets"]["packed"]["train"]["blocks"] - 1
    after = {
        "verify": command("verify", "--cores", bench.cores),
        "verify --sample 0": command("verify", "--cores", bench.cores, "--sample", 0),
        "locate a sample": command("locate", "packed", "--sample", last),
        "locate a row": command("locate", "--file", bench.files[-1], "--row", 0),
    }
    timings = [bench.time("preview", preview)]
    timings += [bench.time(name, own, build.folder) for name, own in after.items()]
    report("inspecting", [build, *timings])

    done = subprocess.run([*map(str, preview), "--json"], cwd=bench.scratch, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode() + done.stdout.decode()[-3000:])
    facts, rows = json.loads(done.stdout), []
    for name, built in build.manifest["sources"].items():
        guess, tokens = facts["sources"][name], built["train_tokens"] + built["val_tokens"]
        rows.append([f"{name}: tokens", guess["tokens"], tokens])
        rows.append([f"{name}: documents", guess["documents"], built["documents"]])
    disk = sum(file["bytes"] for file in build.manifest["files"].values())
    rows.append(["bytes on disk", facts["disk_bytes"], disk])
    rows.append(["milliseconds", int(facts["seconds"] * 1000), int(build.seconds * 1000)])
    errors = [[*row, f"{row[1] / row[2] - 1:+6.1%}"] for row in rows]
    print("\n" + format_table(["preview", "estimated", "built", " error"], errors))
