"""Each folder of the corpus alone; tiny shards; short and long documents; a huge shard's floor."""

import json
from collections.abc import Iterable
from pathlib import Path

from isal import igzip

from benchmarks.harness import Bench, Timing, join_files, report
from benchmarks.suites.tokenize import pool_config, time_pool
from shardmill.paths import TOKENIZER
from shardmill.tokenizer.frozen import FAST

TINY_SHARDS = 100


def run(bench: Bench) -> None:
    for kind in sorted({file.parent for file in bench.files}):
        _compare(bench, kind.name, _texts(sorted(kind.glob("*.jsonl.gz"))), shards=2)

    texts = _texts(bench.files)
    sample = texts[::4]
    _compare(bench, f"{TINY_SHARDS} tiny shards", sample, TINY_SHARDS)
    short = [text[start : start + 100] for text in sample for start in range(0, len(text), 100)]
    _compare(bench, "100-character documents", short, shards=2)
    long = ["".join(sample[start : start + 200]) for start in range(0, len(sample), 200)]
    _compare(bench, "200 documents as one", long, shards=2)
    _floor(bench)


def _texts(files: Iterable[Path]) -> list[str]:
    return [json.loads(line)["text"] for file in files for line in igzip.open(file)]


def _compare(bench: Bench, title: str, texts: list[str], shards: int) -> None:
    folder = bench.new_path()
    folder.mkdir()
    files = [folder / f"{number:03d}.jsonl.gz" for number in range(shards)]
    for number, path in enumerate(files):
        lines = (json.dumps({"text": text}, ensure_ascii=False) for text in texts[number::shards])
        path.write_bytes(igzip.compress("\n".join(lines).encode()))
    ours = bench.time("shardmill", bench.snakemake(pool_config(bench.tokenizer, folder)))
    assert ours
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    report(f"{title}, {megabytes:.0f} MB", [ours, time_pool(bench, files, ours)])


def _floor(bench: Bench) -> None:
    folder = bench.new_path()
    (file,) = join_files(bench.files, folder, 1)
    built = bench.time("build", bench.snakemake(pool_config(bench.tokenizer, folder)))
    assert built
    dtype = built.manifest["tokenizer"]["dtype"]
    rows: list[Timing | None] = [
        bench.time("floor", bench.peer("floor", built.folder / TOKENIZER / FAST, dtype, file)),
        bench.time("shardmill's job", bench.job("tokenize/corpus/part-0"), built.folder),
    ]
    report("the corpus as one shard, one thread", rows)
