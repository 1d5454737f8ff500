"""Each --tokenizer on the corpus as two files, beside the pool, whose bytes it must match."""

from benchmarks.harness import Bench, join_files, report
from benchmarks.suites.tokenize import pool_config, time_pool


def run(bench: Bench) -> None:
    folder = bench.new_path()
    files = join_files(bench.files, folder, 2)
    for name, tokenizer in bench.tokenizers.items():
        ours = bench.time("shardmill", bench.snakemake(pool_config(tokenizer, folder)))
        assert ours
        engine = ours.manifest["tokenizer"]["engine"]
        report(f"{name} ({engine})", [ours, time_pool(bench, tokenizer, files, ours)])
