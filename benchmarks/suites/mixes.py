"""Half of the rows as a parquet mix; a budget mix; and the selection of 10 million rows."""

import sys

import pyarrow.parquet as pq

from benchmarks.harness import Bench, report

MANY_ROWS, MANY_FILES = 10_000_000, 10


def run(bench: Bench) -> None:
    subsets = sorted({file.parent for file in bench.files})
    base = {
        "tokenizer": {"name": bench.tokenizer, "parse_special_tokens": True},
        "validation": {"fraction": 0},
    }
    source = {"files": f"{bench.corpus}/{{subset}}/*.jsonl.gz"}
    sliced = base | {
        "sources": {"corpus": source | {"tokenize": False}},
        "mixes": {"m": {"slices": {"corpus": {"shards": 2, "train": 1}}}},
    }
    ours = bench.time("shardmill", bench.snakemake(sliced))
    peer = bench.time(
        "datasets", bench.peer("datasets_mix", bench.tokenizer, bench.cores, 2, *subsets)
    )
    if ours and peer:
        mix = pq.read_table(ours.folder / "results/mixes/m/train")
        if not mix.equals(pq.read_table(peer.folder / "mix.parquet").cast(mix.schema)):
            sys.exit("the two mixes differ")
    report("half of the rows", [ours, peer])

    tokenized = base | {"sources": {"corpus": source}}
    weights = {f"corpus/{subset.name}": 1 for subset in subsets}
    budget = tokenized | {"mixes": {"m": {"tokens": "150M", "weights": weights, "max_epochs": 99}}}
    report(
        "a budget of 150M tokens",
        [
            bench.time("tokenize and mix", bench.snakemake(budget)),
            bench.time("tokenize only", bench.snakemake(tokenized)),
        ],
    )
    _many_rows(bench, base)


def _many_rows(bench: Bench, base: dict) -> None:
    folder = bench.new_path()
    folder.mkdir()
    for number in range(MANY_FILES):
        rows = range(number, MANY_ROWS, MANY_FILES)
        (folder / f"{number}.jsonl").write_text("".join(f'{{"text":"row {n}"}}\n' for n in rows))
    mixes = {
        "slices": {"slices": {"rows": {"train": 1}}},
        "budget": {"tokens": 4 * MANY_ROWS, "weights": {"rows": 1}},
    }
    config = base | {"sources": {"rows": {"files": f"{folder}/*"}}, "mixes": mixes}
    whole = bench.time("10M rows: both mixes, whole build", bench.snakemake(config))
    if whole:
        ledgers = whole.manifest["mixes"]
        names = {m: f"select {m}: {ledgers[m]['splits']['train']['documents']:,}" for m in mixes}
        jobs = [bench.time(names[m], bench.job(f"select_rows/{m}"), whole.folder) for m in mixes]
        report(f"{MANY_ROWS:,} rows", [*jobs, whole])
