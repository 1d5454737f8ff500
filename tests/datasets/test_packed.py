import json
import random
from itertools import chain

import pytest

from corpus import expected_ids, jsonl, texts
from shardmill.errors import ShardmillError
from shardmill.stages.datasets import plan

PACKED = {
    "huggingface": {"format": "huggingface", "context_length": 64},
    "litdata": {"format": "litdata", "context_length": 64, "blocks_per_chunk": 5},
}
each_format = pytest.mark.parametrize("settings", PACKED.values(), ids=PACKED)


def expected_blocks(shards, length):
    """Each shard's whole blocks, then those of the pooled tails."""
    streams = [list(chain(*documents)) for documents in shards]
    whole = [s[: len(s) // length * length] for s in streams]
    ids = [*chain(*whole), *chain(*(s[len(w) :] for s, w in zip(streams, whole, strict=True)))]
    return [ids[start : start + length] for start in range(0, len(ids) - length + 1, length)]


def stamps(project, pattern):
    paths = project.results.glob(f"datasets/d/*/{pattern}")
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in paths}


@each_format
@pytest.mark.parametrize("seed", range(4))
def test_every_block_is_there_once_and_under_one_is_lost(project, add_shards, load, settings, seed):
    draw = random.Random(seed)
    sizes = [120, *draw.choices([0, 1, 2, 11, 60], k=draw.randint(0, 14))]
    shards = [add_shards([size], seed=number) for number, size in enumerate(sizes)]
    length, low, high = draw.choice([2, 64, 97]), draw.choice([0, 20]), draw.choice([45, 1000])
    bounds = {"context_length": length, "min_tokens": low, "max_tokens": high}
    project.config["datasets"] = {"d": settings | bounds}
    if "blocks_per_chunk" in settings:
        project.config["datasets"]["d"]["blocks_per_chunk"] = 500 // length
    project.build()

    for split in ("train", "val"):
        offered = [len(ids) for shard in shards for ids in shard[split]]
        kept = [[ids for ids in shard[split] if low <= len(ids) <= high] for shard in shards]
        blocks, tokens = expected_blocks(kept, length), sum(map(len, chain(*kept)))
        assert load("d", split) == blocks
        ledger = project.manifest["datasets"]["d"][split]
        short, long = sum(n < low for n in offered), sum(n > high for n in offered)
        dropped = {"too_short": short, "too_long": long}
        assert ledger.pop("files") == len(list(project.results.glob(f"datasets/d/{split}/*-*")))
        assert ledger == {
            "documents": sum(map(len, kept)),
            "dropped": {reason: count for reason, count in dropped.items() if count},
            "input_tokens": sum(offered),
            "dropped_tokens": sum(offered) - tokens,
            "blocks": len(blocks),
            "tokens": len(blocks) * length,
            "tail_tokens": tokens % length,
        }


@each_format
def test_shards_that_are_all_under_one_block_are_pooled(project, add_shards, load, settings):
    documents = add_shards([2] * 20)["train"]
    project.config["datasets"] = {"d": settings | {"context_length": 256}}
    project.build()
    assert load("d") == expected_blocks([documents], 256) != []


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("shuffle", [False, True])
def test_litdata_workers_and_batches_see_every_block_once(project, add_shards, load, shuffle):
    import torch
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader

    shards = [add_shards([size], seed=n)["train"] for n, size in enumerate((70, 3, 41))]
    project.config["datasets"] = {"d": PACKED["litdata"]}
    project.build()
    folder = project.results / "datasets/d/train"
    dataset = StreamingDataset(str(folder), item_loader=TokensLoader(64), shuffle=shuffle)
    batches = list(StreamingDataLoader(dataset, batch_size=4, num_workers=3))

    assert {batch.dtype for batch in batches} == {torch.int32}
    assert sorted(torch.cat(batches).tolist()) == sorted(expected_blocks(shards, 64))
    index = json.loads((folder / "index.json").read_text())
    assert index["config"]["item_loader"] == "TokensLoader"
    blocks = len(list(chain(*shards[0]))) // 64
    first_part = [5 * 64] * (blocks // 5) + [blocks % 5 * 64] * bool(blocks % 5)
    assert [chunk["dim"] for chunk in index["chunks"]][: len(first_part)] == first_part


def test_a_huggingface_map_is_not_served_from_an_earlier_build(project, add_shards):
    from datasets import Features, List, Value, load_from_disk

    project.config["datasets"] = {"d": PACKED["huggingface"]}
    for seed in (0, 1):
        documents = texts(40, seed)
        project.write("data/a.jsonl", jsonl(documents))
        project.build()
        dataset = load_from_disk(str(project.results / "datasets/d/train"))
        assert dataset.features == Features({"input_ids": List(Value("int32"))})
        copied = dataset.map(lambda row: {"labels": row["input_ids"]})
        assert copied[0]["labels"] == list(chain(*expected_ids(documents)))[:64]


@each_format
def test_adding_a_shard_leaves_the_other_parts_untouched(project, add_shards, load, settings):
    shards = {n: add_shards([40], seed=n)["train"] for n in (2, 4, 6)}
    project.config["datasets"] = {"d": settings}
    project.build()
    for new in (3, 0):  # between the others, and before them
        before = stamps(project, "*-[1-9]*-*") | stamps(project, "data-[1-9]*")
        shards[new] = add_shards([40], seed=new)["train"]
        assert [job for job in project.build() if job.startswith("pack/")] == [f"pack/d/web/0{new}"]
        assert len(before) >= 3 and before.items() <= stamps(project, "*").items()
        assert load("d") == expected_blocks([shards[n] for n in sorted(shards)], 64)
        assert project.build() == []


@pytest.mark.parametrize("more", [{}, {"packing": "best_fit"}])
def test_many_small_shards_share_jobs_and_keep_their_parts(project, add_shards, monkeypatch, more):
    add_shards([40] * 12)
    project.config["datasets"] = {"d": PACKED["huggingface"] | more | {"val_by_source": True}}
    assert sum(job.startswith("pack/") for job in project.build()) == 12
    alone = project.hashes()
    monkeypatch.setattr(plan, "MANY_SHARDS", 10)
    monkeypatch.setattr(plan, "PACK_BYTES", (1 << 22, 1 << 20))
    assert 1 < sum(job.startswith("pack/") for job in project.build()) < 8
    assert project.hashes() == alone and "The build is sound" in project.shardmill("verify")


@each_format
@pytest.mark.parametrize("removed", [0, 1])
def test_a_removed_shard_takes_its_part_along(project, add_shards, load, settings, removed):
    shards = [add_shards([40], seed=n)["train"] for n in range(3)]
    project.config["datasets"] = {"d": settings}
    project.build()
    (project.folder / f"data/0{removed}.jsonl").unlink()
    project.shardmill("clean", "--delete", "web")
    project.build()
    assert load("d") == expected_blocks(shards[:removed] + shards[removed + 1 :], 64)
    assert project.hashes().keys() - {"manifest.json"} == project.manifest["files"].keys()


@each_format
def test_a_split_under_one_block_is_reported_and_fails_train(project, add_shards, settings):
    splits = add_shards([10])
    train, val = (sum(map(len, splits[split])) for split in ("train", "val"))
    project.config["datasets"] = {"d": settings | {"context_length": val}}
    project.build()
    assert (project.results / "datasets/d/val").exists()

    project.config["datasets"]["d"]["context_length"] = train
    project.build()
    assert not (project.results / "datasets/d/val").exists()
    assert project.manifest["datasets"]["d"]["val"]["tail_tokens"] == val
    said = project.printed.getvalue()
    assert f"d/val was not written: its {val} token(s) do not fill one block of {train}." in said

    project.config["datasets"]["d"]["context_length"] = train + 1
    with pytest.raises(ShardmillError, match="nothing to train on.*lower `context_length`"):
        project.build()
