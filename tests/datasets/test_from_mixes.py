from itertools import chain

import pytest

from shardmill.errors import ShardmillError

MIXES = {
    "val": {"tokens": 3000, "weights": {"web": 1}, "parts": 3},
    "test": {
        "slices": {"web": {"shards": 4, "shard_index": [0], "train": {"a": 1}, "test": {"b": 1}}},
        "parts": 3,
    },
}


@pytest.fixture(autouse=True)
def subsets(project, add_shards):
    add_shards([200], "data/a")
    add_shards([100], "data/b", seed=1)
    project.config["sources"] = {"web": {"files": "data/{subset}/*"}}


@pytest.mark.parametrize("held_out", MIXES)
def test_every_format_reads_both_splits_of_a_mix(project, load, held_out):
    project.config["mixes"] = {"m": MIXES[held_out]}
    project.config["datasets"] = {
        name: {"format": name, "from": "m"} for name in ("megatron", "llmc")
    } | {
        name: {"format": name, "from": "m", "context_length": 1}
        for name in ("huggingface", "litdata")
    }
    project.build()
    for split in ("train", held_out):
        parts = sorted(project.results.glob(f"mix-tokens/m/{split}/*.bin"))
        documents = [ids for part in parts for ids in project.documents(part.with_suffix(""))]
        assert load("megatron", split) == [documents] != [[]]
        for name in ("llmc", "huggingface", "litdata"):
            assert list(chain(*load(name, split))) == list(chain(*documents))
    assert project.build() == []


def test_a_mix_cannot_be_joined_with_a_source(project):
    project.config["mixes"] = {"m": MIXES["test"]}
    project.config["datasets"] = {"d": {"format": "llmc", "from": ["m", "web"]}}
    with pytest.raises(ShardmillError, match="the mix `m` must stand alone"):
        project.build()
