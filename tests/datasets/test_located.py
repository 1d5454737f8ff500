"""`locate` against each format's own loader."""

import contextlib
import json
import random
from functools import cache
from itertools import chain

import pytest

from corpus import expected_ids, jsonl, texts
from shardmill.inspect.locate import Tracer

LENGTH = 64
FORMATS = {
    "huggingface": {"context_length": LENGTH},
    "litdata": {"context_length": LENGTH, "blocks_per_chunk": 7},
    "megatron": {"tokens_per_file": 1500},
    "llmc": {"tokens_per_file": 1500},
}
MIXES = {
    "budget": {"tokens": 8000, "weights": {"web": 1, "books": 1}, "max_epochs": 4, "parts": 3},
    "slices": {"slices": {"web": {"shards": 2, "train": 1, "test": 0.25}}, "parts": 2},
}


@pytest.mark.parametrize(
    ("origin", "splits"),
    [
        (["web", "books"], ("train", "val")),
        ("budget", ("train", "val")),
        ("slices", ("train", "test")),
    ],
)
def test_the_named_rows_tokenize_to_the_loaders_sample(project, load, monkeypatch, origin, splits):
    monkeypatch.setattr("shardmill.formats.token_shard._INDEX_ROWS", 16)
    monkeypatch.setattr("shardmill.corpus.verdicts.BLOCK_RECORDS", 25)
    for number, size in enumerate([120, 0, 2, 90, 60]):
        rows = ["" if row % 13 == 4 else text for row, text in enumerate(texts(size, number))]
        project.write(f"{'books' if number == 4 else 'web'}/{number}.jsonl", jsonl(rows))
    project.config["sources"] = {name: {"files": f"{name}/*"} for name in ("web", "books")}
    project.config["mixes"] = MIXES
    bounds = {"from": origin, "min_tokens": 12, "max_tokens": 45}
    project.config["datasets"] = {f: {"format": f} | own | bounds for f, own in FORMATS.items()}
    project.build()

    @cache
    def ids_of(file):
        return expected_ids([json.loads(row)["text"] for row in (project.folder / file).open()])

    for split in splits:
        documents, files = list(chain(*load("megatron", split))), load("llmc", split)
        blocks = [f[n : n + LENGTH] for f in files for n in range(0, len(f) - LENGTH + 1, LENGTH)]
        cases = [(name, 0, load(name, split)) for name in ("huggingface", "litdata")]
        cases += [("megatron", 0, documents), ("llmc", 0, documents), ("llmc", LENGTH, blocks)]
        for name, length, samples in cases:
            last = len(samples) - 1
            with contextlib.chdir(project.folder):
                tracer = Tracer(length)
                for number in {0, last, *random.Random(name).choices(range(last + 1), k=8)}:
                    found = tracer.sample(name, split, number)
                    pieces = [
                        ids_of(d["file"])[d["row"]][slice(*d["tokens"])] for d in found["documents"]
                    ]
                    assert list(chain(*pieces)) == found["ids"] == samples[number]
                    assert found["samples"] == len(samples)
                    for document in (found["documents"][0], found["documents"][-1]):
                        (row,) = tracer.row(document["file"], document["row"], name, split)
                        (place,) = row["in"]
                        assert number in place["samples"]
                        for other in place["samples"]:
                            held = tracer.sample(name, split, other)["documents"]
                            assert (row["file"], row["row"]) in [
                                (d["file"], d["row"]) for d in held
                            ]
