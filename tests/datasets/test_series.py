"""A shuffle of everything, validation by source, nanoGPT's files, and series of ablations."""

import json

import datasets
import numpy as np
import pytest
import yaml
from tokenizers import Tokenizer

from corpus import default_tokenizer_json, jsonl, texts
from project import ROOT
from shardmill.errors import ShardmillError


@pytest.fixture
def project(project):
    for name in ("web", "code"):
        for number in range(2):
            project.write(f"{name}/{number}.jsonl", jsonl(texts(50, f"{name}{number}")))
    project.config["sources"] = {name: {"files": f"{name}/*"} for name in ("web", "code")}
    project.config["mixes"] = {"whole": {"tokens": "all"}}
    return project


def stored(project, split, *names):
    shards = (f"tokens/{split}/{name}/{number}" for name in names for number in range(2))
    return [document for shard in shards for document in project.documents(shard)]


def flat(documents):
    return [token for document in documents for token in document]


def test_all_tokens_are_every_document_once_in_a_new_order(project):
    assert "mixes/whole" in project.shardmill("preview")
    project.build()
    for split in ("train", "val"):
        mixed = project.documents(f"mix-tokens/whole/{split}/part-00000")
        everything = stored(project, split, "code", "web")
        assert mixed != everything and sorted(mixed) == sorted(everything)
    assert [own["epochs"] for own in project.manifest["mixes"]["whole"]["weights"].values()] == [
        1,
        1,
    ]
    project.config["mixes"]["whole"]["weights"] = {"web": 1}
    with pytest.raises(ShardmillError, match="takes each document once, so it has no `weights`"):
        project.build()


@pytest.mark.parametrize("origin", [{}, {"from": "whole"}])
def test_validation_by_source(project, origin, megatron_reader):
    formats = {"huggingface": {"context_length": 8}, "megatron": {}, "nanogpt": {}}
    project.config["datasets"] = {
        name: {"format": name, "val_by_source": True, **keys, **origin}
        for name, keys in formats.items()
    }
    project.build()
    folder = project.results / "datasets"
    for name in ("web", "code"):
        held_out = stored(project, "val", name)
        (line,) = (folder / f"megatron/val-{name}/prefixes.txt").read_text().splitlines()
        reader = megatron_reader(str(project.folder / line))
        assert [own.tolist() for own in reader[:]] == held_out
        assert np.fromfile(folder / f"nanogpt/val-{name}.bin", "u2").tolist() == flat(held_out)
        rows = datasets.load_from_disk(folder / f"huggingface/val-{name}")["input_ids"]
        assert 0 <= len(flat(held_out)) - len(flat(rows)) < 8 and rows[0] == flat(held_out)[:8]
    assert (folder / "megatron/val/blend.txt").exists()
    assert "The build is sound" in project.shardmill("verify")
    found = project.shardmill("locate", "megatron", "--split", "val-web", "--sample", "1", "--json")
    assert [(own["file"], own["row"]) for own in json.loads(found)["documents"]] == [
        ("web/0.jsonl", 19)
    ]


def test_nanogpt(project):
    project.config["datasets"] = {"nano": {"format": "nanogpt"}}
    project.snakemake("results/datasets/nano/train.bin", "results/datasets/nano/val.bin")
    for split in ("train", "val"):
        ids = np.memmap(project.results / f"datasets/nano/{split}.bin", dtype=np.uint16, mode="r")
        assert ids.tolist() == flat(stored(project, split, "code", "web"))
    project.config["validation"] = {"fraction": 0}
    with pytest.raises(ShardmillError, match="needs a val.bin, and nothing is held out"):
        project.build()
    wide = Tokenizer.from_str(default_tokenizer_json())
    wide.add_tokens([f"<{number}>" for number in range(1 << 16)])
    project.write("tok.json", wide.to_str())
    project.config["tokenizer"]["engine"] = "tokenizers"
    with pytest.raises(ShardmillError, match="this tokenizer has ids past 65,535"):
        project.build()


def test_six_ablations_in_a_short_config_and_one_weight_rebuilds_only_its_own(project):
    text = (ROOT / "config/examples/ablations.yaml").read_text()
    assert len([line for line in text.splitlines() if line and not line.startswith("#")]) < 15
    example = yaml.safe_load(text.replace("0M", "0").replace("B,", "000,"))
    project.config |= {key: example[key] for key in ("mixes", "datasets")}
    project.config["datasets"]["packed"]["context_length"] = 16
    project.build()
    assert len(project.manifest["datasets"]) == len(project.manifest["mixes"]) == 6
    project.config["mixes"]["code30"]["weights"] = {"web": 65, "code": 35}
    names = {job.split("/")[1] for job in project.build()}
    assert names == {"code30", "packed-code30", "all"}
