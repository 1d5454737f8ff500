"""After any history of edits and damage, a build equals one made from nothing.

That one has the files of `old`, which the history may purge.
"""

import copy
import os
import random
import re
import shutil

import pytest

from corpus import jsonl, texts
from project import Project
from shardmill.errors import ShardmillError

HISTORIES = int(os.environ.get("SHARDMILL_TEST_HISTORIES", 3))
TRANSFORM = "def text(row):\n    return row['text']\n"
OLD = jsonl([*texts(50, "old"), *texts(5, "a")])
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
    "filter",
    "dedup",
    "free",
    "purge",
    "purge",
]


def change_something(project, draw):
    config = project.config
    results = sorted(project.hashes())
    kind, is_frozen = draw.choice(KINDS), config["sources"]["old"].get("frozen")
    if is_frozen:  # nothing could mend what is frozen
        results = [name for name in results if not re.search("^(tokens/.*/old|tokenizer)/", name)]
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
    elif kind == "filter":
        filters = [{"length": {"min": draw.randint(10, 60)}}, "pii"][: draw.randrange(3)]
        config["sources"][draw.choice(["old", "web"])]["filters"] = filters
    elif kind == "dedup":
        config["dedup"] = draw.choice([False, True, {"near": False}])
    elif kind == "free":
        project.shardmill("clean", "--free")
        project.shardmill("clean", "--delete")
    elif kind == "purge":
        project.build()
        shutil.rmtree(project.folder / "old", ignore_errors=True)
        config["sources"]["old"]["frozen"] = True
    elif kind == "slices":
        cut = {"shards": 2, "shard_index": draw.randrange(2), "train": {"a": 1}}
        cut |= draw.choice([{}, {"test": {"b": 0.5}}])
        config["mixes"]["m"] = {"slices": {"web": cut}, "parts": draw.randint(1, 3)}
    elif kind == "budget":
        config["mixes"]["m"] = {
            "tokens": draw.randint(500, 2000),
            "weights": {"web/a": 1, "web/b": 2, "old": 1},
            "max_epochs": 9,
            "parts": draw.randint(1, 3),
            "parquet": draw.random() < 0.3,
        }
    else:
        config["datasets"]["d"] = {"from": draw.choice(["web", "m"])} | draw.choice(
            [
                {"format": "huggingface", "context_length": draw.choice([16, 50])},
                {"format": "megatron", "tokens_per_file": draw.choice([300, 900])},
                {"format": "llmc", "tokens_per_file": draw.choice([300, 900])},
                {"format": "huggingface", "context_length": 50, "packing": "best_fit"},
                {"format": "jsonl"},
            ]
        )


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_a_build_does_not_depend_on_its_history(project, tmp_path, seed):
    draw = random.Random(seed)
    for subset in "ab":
        project.write(f"data/{subset}/0.jsonl", jsonl(texts(50, subset)))
    project.write("data/rows.py", TRANSFORM)
    project.write("old/0.jsonl", OLD)
    project.config |= {
        "sources": {
            "old": {"files": "old/*"},
            "web": {"files": "data/{subset}/*.jsonl", "transform": "data/rows.py:text"},
        },
        "mixes": {"m": {"slices": {"web": {"train": 1}}}},
        "datasets": {"d": {"format": "huggingface", "context_length": 16, "from": "m"}},
    }
    project.build()
    for step in range(8):
        before, tokens = copy.deepcopy(project.config), project.stamps("tokens/*/old/*")
        change_something(project, draw)
        try:
            project.plan()
        except ShardmillError as error:
            assert "sources.old is frozen" in str(error)
            project.config = before
        if step % 2:
            project.snakemake()
            require_as_from_nothing(project, Project(tmp_path / str(step)))
        if before["sources"]["old"].get("frozen"):
            assert project.stamps("tokens/*/old/*") == tokens


def require_as_from_nothing(project, fresh):
    fresh.config = copy.deepcopy(project.config)
    fresh.config["sources"]["old"].pop("frozen", None)
    shutil.copytree(project.folder / "data", fresh.folder / "data")
    fresh.write("old/0.jsonl", OLD)
    fresh.build()
    assert project.build() == []
    ours, theirs = project.hashes(), fresh.hashes()
    listed = project.manifest["files"].keys()
    assert all(
        re.match(r"mix-tokens/.*\.bin", name) for name in theirs.keys() - {*listed, "manifest.json"}
    )
    assert {name: ours[name] for name in listed} == {name: theirs[name] for name in listed}
    assert all(name.startswith("dropped/") for name in ours.keys() - theirs.keys())
    assert {**project.manifest, "config": 0, "files": 0} == {
        **fresh.manifest,
        "config": 0,
        "files": 0,
    }
