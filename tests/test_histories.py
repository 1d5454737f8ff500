"""After any history of edits and damage, a build equals one made from nothing."""

import os
import random
import shutil

import pytest

from corpus import jsonl, texts
from project import Project

HISTORIES = int(os.environ.get("SHARDMILL_TEST_HISTORIES", 3))
TRANSFORM = "def text(row):\n    return row['text']\n"
KINDS = [
    "shard",
    "damage",
    "damage",
    "touch",
    "comment",
    "validation",
    "slices",
    "budget",
    "dataset",
]


def change_something(project, draw):
    config = project.config
    results = sorted(project.hashes())
    kind = draw.choice(KINDS)
    if kind == "shard":
        rows = texts(draw.randint(20, 60), draw.random())
        project.write(f"data/{draw.choice('ab')}/{draw.randrange(3)}.jsonl", jsonl(rows))
    elif kind == "damage":
        for path in (project.results / name for name in draw.sample(results, 2)):
            path.write_bytes(b"?") if draw.random() < 0.5 else path.unlink()
    elif kind == "touch":
        os.utime(draw.choice(sorted(project.folder.glob("data/*/*"))))
    elif kind == "comment":
        project.write("data/rows.py", f"# {draw.random()}\n{TRANSFORM}")
    elif kind == "validation":
        config["validation"] = draw.choice([{"every": 5}, {"fraction": 0.2}, {"fraction": 0}])
    elif kind == "slices":
        cut = {"shards": 2, "shard_index": draw.randrange(2), "train": {"a": 1}}
        cut |= draw.choice([{}, {"test": {"b": 0.5}}])
        config["mixes"]["m"] = {"slices": {"web": cut}, "parts": draw.randint(1, 3)}
    elif kind == "budget":
        config["mixes"]["m"] = {
            "tokens": draw.randint(500, 2000),
            "weights": {"web/a": 1, "web/b": 2},
            "max_epochs": 9,
            "parts": draw.randint(1, 3),
            "parquet": draw.random() < 0.5,
        }
    else:
        config["datasets"]["d"] = {"from": draw.choice(["web", "m"])} | draw.choice(
            [
                {"format": "huggingface", "context_length": draw.choice([16, 50])},
                {"format": "megatron", "tokens_per_file": draw.choice([300, 900])},
                {"format": "llmc", "tokens_per_file": draw.choice([300, 900])},
            ]
        )


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_build_does_not_depend_on_its_history(project, tmp_path, seed):
    draw = random.Random(seed)
    for subset in "ab":
        project.write(f"data/{subset}/0.jsonl", jsonl(texts(50, subset)))
    project.write("data/rows.py", TRANSFORM)
    project.config |= {
        "sources": {"web": {"files": "data/{subset}/*.jsonl", "transform": "data/rows.py:text"}},
        "mixes": {"m": {"slices": {"web": {"train": 1}}}},
        "datasets": {"d": {"format": "huggingface", "context_length": 16, "from": "m"}},
    }
    project.build()
    for step in range(4):
        change_something(project, draw)
        change_something(project, draw)
        project.snakemake()
        fresh = Project(tmp_path / str(step))
        fresh.config = project.config
        shutil.copytree(project.folder / "data", fresh.folder / "data")
        fresh.build()
        assert project.hashes() == fresh.hashes()
        assert project.build() == []
