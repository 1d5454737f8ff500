import io
import random
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from tokenizers import Tokenizer

from corpus import EOS, default_tokenizer_json, expected_ids, jsonl, texts
from project import ROOT
from shardmill.config.load import read_config_files
from shardmill.errors import ShardmillError
from shardmill.formats import llmc
from shardmill.formats.catalog import FORMATS
from shardmill.formats.dataset_files import FileLabel, Folder


def blend(project, split="train"):
    lines = (project.results / f"datasets/d/{split}/blend.txt").read_text().splitlines()
    return {prefix: float(weight) for weight, prefix in map(str.split, lines)}


def two_sources(project, add_shards, **settings):
    project.config["sources"] = {name: {"files": f"{name}/*"} for name in ("a", "b")}
    project.config["datasets"] = {"d": {"format": "megatron", "tokens_per_file": 500} | settings}
    return add_shards([50, 0, 30], "a"), add_shards([9], "b", seed=10)


@pytest.mark.parametrize("seed", range(6))
def test_files_hold_every_token_once_and_none_is_a_runt(project, add_shards, load, seed):
    draw = random.Random(seed)
    splits = add_shards([60, *draw.choices([0, 1, 2, 11, 60], k=draw.randint(0, 9))])
    size, low, high = [15, 100, 333, 1000, 2000, 10**6][seed], seed % 2 * 20, draw.choice([45, 999])
    settings = {"tokens_per_file": size, "min_tokens": low, "max_tokens": high}
    project.config["datasets"] = {
        name: {"format": name} | settings for name in ("megatron", "llmc")
    }
    project.build()

    for split, offered in splits.items():
        kept = [ids for ids in offered if low <= len(ids) <= high]
        total = sum(map(len, kept))
        files = load("llmc", split)
        assert list(chain(*files)) == list(chain(*kept))
        full = max(total // size, 1) - 1
        assert list(map(len, files)) == [size] * full + [total - size * full]

        files = load("megatron", split)
        assert list(chain(*files)) == kept
        assert all(sum(map(len, file)) >= min(size, total) for file in files)
        assert all(sum(map(len, file[:-1])) < size for file in files[:-1])
        assert sum(map(len, files[-1])) < 2 * size + max(map(len, kept))
        for ledger in (dataset[split] for dataset in project.manifest["datasets"].values()):
            assert (ledger["tokens"], ledger["tail_tokens"]) == (total, 0)
            assert ledger["documents"] == len(kept)
            assert sum(ledger["dropped"].values()) == len(offered) - len(kept)


def test_the_number_of_jobs_decides_no_byte(project, add_shards, monkeypatch):
    add_shards([80, 5, 80])
    names = ("megatron", "llmc")
    project.config["datasets"] = {name: {"format": name, "tokens_per_file": 300} for name in names}
    assert sum(job.startswith("join/") for job in project.build()) == 2
    one_job_each = project.hashes()
    with monkeypatch.context() as patch:
        patch.setattr("shardmill.stages.datasets.plan.TEXT_BYTES_PER_JOIN", 1)
        assert sum(job.startswith("join/") for job in project.build()) > 10
        assert project.hashes() == one_job_each
    project.build()
    assert project.hashes() == one_job_each


def test_the_blend_is_weighted_by_tokens_and_has_no_empty_file(project, add_shards, load):
    a, b = two_sources(project, add_shards)
    project.build()
    files = load("d")
    assert list(chain(*files)) == a["train"] + b["train"] and files[-1] == b["train"]
    assert list(blend(project).values()) == [sum(map(len, file)) for file in files]
    assert b["val"] == [] and load("d", "val") == [a["val"]]


def test_weights_set_each_sources_share_and_rewrite_only_the_blend(project, add_shards):
    two_sources(project, add_shards)
    project.build()
    tokens = blend(project)
    project.config["datasets"]["d"]["weights"] = {"a": 1, "b": 3}
    assert project.build() == ["index_dataset/d", "manifest/all"]

    *of_a, of_b = blend(project).items()
    total = sum(tokens[prefix] for prefix, _ in of_a)
    assert len(of_a) > 1 and of_b[1] == pytest.approx(3)
    assert dict(of_a) == pytest.approx({prefix: tokens[prefix] / total for prefix, _ in of_a})


def test_a_weighted_source_that_keeps_nothing_is_an_error(project, add_shards):
    two_sources(project, add_shards, weights={"a": 1, "b": 1}, min_tokens=10)
    project.write("b/10.jsonl", jsonl(["x"]))
    with pytest.raises(ShardmillError, match="gives `b` a weight, but keeps no training document"):
        project.build()


def test_a_new_shard_renames_its_sources_prefixes_and_no_others(project, add_shards):
    two_sources(project, add_shards)
    project.build()
    before = set(blend(project))
    add_shards([5], "b", seed=11)
    assert [job for job in project.build() if job.startswith("join/")] == ["join/d/b/0"]
    assert before - set(blend(project)) == {prefix for prefix in before if "/b-" in prefix} != set()


def megatron_samples(project, val_list, sizes):
    from types import SimpleNamespace

    from megatron.core.datasets.blended_megatron_dataset_builder import (
        BlendedMegatronDatasetBuilder,
    )
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.utils import get_blend_from_list

    lists = [
        (project.results / "datasets/d" / name).read_text()
        for name in ("train/blend.txt", val_list)
    ]
    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=16,
        blend_per_split=[*(get_blend_from_list(text.split()) for text in lists), None],
        tokenizer=SimpleNamespace(eod=0, vocab_size=500, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    return BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()


def test_megatron_builds_samples_from_the_blend(project, add_shards, monkeypatch):
    two_sources(project, add_shards, weights={"a": 1, "b": 3})
    project.build()
    monkeypatch.chdir(project.folder)
    train, val, _ = megatron_samples(project, "val/blend.txt", [400, 4, 0])
    drawn = Counter(int(train[number]["dataset_id"]) for number in range(400))
    assert drawn[len(blend(project)) - 1] == pytest.approx(300, abs=2)
    assert len(val[0]["tokens"]) == 16


def test_megatron_validates_on_one_full_pass_or_on_many(project, add_shards, monkeypatch):
    two_sources(project, add_shards)
    add_shards([40], "b", seed=11)
    project.build()
    monkeypatch.chdir(project.folder)
    tokens = blend(project, "val").values()
    one_pass = sum((count - 1) // 16 for count in tokens)
    assert len(tokens) > 1 and one_pass < 400
    # Under --full-validation, Megatron asks for no number of samples.
    assert len(megatron_samples(project, "val/prefixes.txt", [4, None, 0])[1]) == one_pass
    assert len(megatron_samples(project, "val/blend.txt", [4, 400, 0])[1]) >= 400


@pytest.mark.parametrize(
    ("dtype", "tokens_per_file"),
    [("uint16", FORMATS["llmc"].most_tokens_per_file), ("int32", 250e6)],
)
def test_no_llmc_file_reaches_2_gib(dtype, tokens_per_file):
    folder, label = Folder(lambda name: io.BytesIO(), str), FileLabel("d", "", "train", 0, "")
    llmc.write_file(folder, label, [], int(2 * tokens_per_file - 1), dtype)  # with the remainder
    with pytest.raises(ShardmillError, match="d_train_000000.bin would reach 2 GiB"):
        llmc.write_file(folder, label, [], (2**31 - 1024) // np.dtype(dtype).itemsize, dtype)


def test_ids_past_16_bits_survive_in_every_format(project, load):
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.add_tokens([f"<{number}>" for number in range(65_600 - tokenizer.get_vocab_size())])
    project.write("tok.json", tokenizer.to_str())
    project.write("data/a.jsonl", jsonl(["<65090> mill"]))
    ids = [*tokenizer.encode("<65090> mill").ids, tokenizer.token_to_id(EOS)]
    project.config["tokenizer"]["engine"] = "tokenizers"
    project.config["datasets"] = {name: {"format": name} for name in ("megatron", "llmc")} | {
        name: {"format": name, "context_length": len(ids)} for name in ("huggingface", "litdata")
    }
    project.build()
    assert ids[0] > 65_535
    assert load("llmc") == load("huggingface") == load("litdata") == load("megatron")[0] == [ids]


def test_the_modded_nanogpt_example_puts_the_separator_first(project, load):
    documents = texts(300)
    project.write("data/a.jsonl", jsonl(documents))
    example = read_config_files([ROOT / "config/examples/modded-nanogpt.yaml"])
    project.config["tokenizer"] = example["tokenizer"] | {"name": "tok.json"}
    project.config["datasets"] = example["datasets"]
    project.build()
    held_out = [[ids[-1], *ids[:-1]] for ids in expected_ids(documents[9::10])]
    assert load("fineweb", "val") == [list(chain(*held_out))]
    for split in ("train", "val"):
        assert list(project.results.glob(f"datasets/fineweb/{split}/fineweb_{split}_*.bin"))
