"""What holds for every format."""

import json
import shutil
import sys
from importlib.metadata import PackageNotFoundError
from itertools import chain

import numpy as np
import pytest

from project import job_counts, run
from shardmill.errors import ShardmillError
from shardmill.formats.catalog import FORMATS

DATASETS = {
    "huggingface": {"format": "huggingface", "context_length": 64},
    "litdata": {"format": "litdata", "context_length": 64, "blocks_per_chunk": 5},
    "megatron": {"format": "megatron", "tokens_per_file": 500},
    "llmc": {"format": "llmc", "tokens_per_file": 500},
}
DATASETS |= {name: {"format": name} for name in FORMATS if name not in DATASETS}
each_format = pytest.mark.parametrize("name", FORMATS)
of_tokens = pytest.mark.parametrize("name", [name for name in FORMATS if not FORMATS[name].is_text])


def built_afresh(project, **options):
    shutil.rmtree(project.results)
    project.build(**options)
    return project.hashes()


def test_the_bytes_depend_on_neither_cores_nor_history(project, add_shards):
    project.config["datasets"] = DATASETS
    add_shards([40, 3], seed=5)
    project.build()
    add_shards([50])
    project.build()
    grown = project.hashes()
    assert built_afresh(project, threads=4) == grown

    shutil.rmtree(project.results)
    output = project.snakemake(cores=2)
    assert project.hashes() == grown
    assert "litdata (litdata)" in output and "tail lost" in output
    assert {"litdata", "pyarrow"} <= project.manifest["versions"].keys()
    assert "Nothing to be done" in project.snakemake("-n")

    next(project.results.glob("datasets/huggingface/train/data-[1-9]*")).unlink()
    assert job_counts(project.snakemake(cores=1)) == {"pack": 1, "index_dataset": 1, "manifest": 1}
    assert project.hashes() == grown


@each_format
def test_any_deleted_file_is_rebuilt(project, add_shards, name):
    add_shards([20, 10])
    project.config["datasets"] = {"d": DATASETS[name]}
    project.build()
    whole = project.hashes()
    for path in (path for path in whole if path.startswith("datasets/")):
        (project.results / path).unlink()
        assert not any(job.startswith("tokenize/") for job in project.build())
        assert project.hashes() == whole


@of_tokens
def test_no_old_part_survives_a_change_of_settings(project, add_shards, name):
    project.config["validation"] = {"every": 3 if name == "nanogpt" else 1000}
    add_shards([60, 30])
    larger = {key: value * 3 for key, value in DATASETS[name].items() if key != "format"}
    other_format = list(DATASETS.values())[list(DATASETS).index(name) - 1]
    project.config["datasets"] = {"d": DATASETS[name]}
    project.build()
    for settings in (DATASETS[name] | larger, DATASETS[name] | {"min_tokens": 50}, other_format):
        notes = project.write("results/datasets/d/train/notes.txt", "mine")
        project.config["datasets"] = {"d": settings}
        assert not any(job.startswith("tokenize/") for job in project.build())
        notes.unlink()
        assert project.hashes() == built_afresh(project)


@pytest.mark.parametrize("name", ["huggingface", "litdata", "megatron"])
def test_a_half_rebuilt_folder_does_not_open(project, add_shards, load, monkeypatch, name):
    add_shards([60, 30])
    project.config["datasets"] = {"d": DATASETS[name]}
    project.build()
    project.config["datasets"] = {"d": DATASETS[name] | {"min_tokens": 30}}
    with monkeypatch.context() as patch, pytest.raises(ShardmillError, match="cancelled"):
        patch.setattr("shardmill.stages.datasets.ledger.layouts_of", lambda *_: sys.exit())
        project.build()
    with pytest.raises((FileNotFoundError, ValueError)):
        load("d")
    assert project.build() == ["index_dataset/d", "manifest/all"]
    assert load("d")


def test_length_buckets_share_out_the_documents(project, add_shards, load):
    documents = add_shards([100])["train"]
    edge = len(documents[0])
    project.config["datasets"] = {
        "short": {"format": "megatron", "max_tokens": edge},
        "long": {"format": "megatron", "min_tokens": edge + 1},
    }
    project.build()
    assert load("short") == [[ids for ids in documents if len(ids) <= edge]]
    assert load("long") == [[ids for ids in documents if len(ids) > edge]]


@of_tokens
def test_bounds_that_keep_nothing_are_an_error(project, add_shards, name):
    add_shards([10])
    project.config["datasets"] = {"d": DATASETS[name] | {"min_tokens": 1000}}
    with pytest.raises(ShardmillError, match="all 9 of its documents are too short or too long"):
        project.build()


def test_from_chooses_the_sources_and_their_order(project, add_shards, load):
    ids = {name: add_shards([9], name, seed)["train"] for seed, name in enumerate("abc")}
    project.config["sources"] = {name: {"files": f"{name}/*"} for name in "cab"}
    project.config["sources"]["raw"] = {"files": "a/*", "tokenize": False}
    chosen = {"abc": None, "ca": ["c", "a"], "b": "b"}
    project.config["datasets"] = {key: {"format": "llmc", "from": chosen[key]} for key in chosen}
    project.build()
    for key in chosen:
        assert load(key) == [list(chain(*chain(*(ids[name] for name in key))))]
        assert project.manifest["datasets"][key]["from"] == list(key)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "webdataset"}, "d.format: `webdataset` is not a format. Choose from hug"),
        ({"format": "litdata"}, "datasets.d: litdata needs a `context_length`"),
        ({"context_length": 8}, "`context_length` is for huggingface and litdata, not for llmc"),
        ({"weights": {"web": 1}}, "`weights` is for megatron, not for llmc"),
        ({"tokens_per_file": 0}, "d.tokens_per_file: should be at least 1, not 0"),
        ({"tokens_per_file": "501M"}, "at most 500,000,000"),
        ({"min_tokens": 9, "max_tokens": 8}, "`min_tokens` is above `max_tokens`"),
        ({"from": ["web", "web"]}, "`from` names `web` twice"),
        ({"from": "wbe"}, "d.from: `wbe` is neither a source nor a mix. Choose from: web."),
        ({"from": "raw"}, "`raw` has `tokenize: false`"),
        ({"format": "megatron", "weights": {"wbe": 1}}, "must name each of its sources"),
        ({"format": "megatron", "weights": {"web": 0}}, "d.weights.web: should be greater than"),
        ({"format": "litdata", "context_length": 10**6, "blocks_per_chunk": 2000}, "at most 1,073"),
    ],
)
def test_a_mistake_is_named_before_any_job(project, add_shards, settings, message):
    add_shards([1])
    project.config["sources"]["raw"] = {"files": "data/*", "tokenize": False}
    project.config["datasets"] = {"d": {"format": "llmc"} | settings}
    with pytest.raises(ShardmillError) as refusal:
        project.build()
    assert message in str(refusal.value) and not project.results.exists()


def test_without_litdata_the_install_command_comes_before_any_job(project, add_shards, monkeypatch):
    def not_installed(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr("shardmill.stages.datasets.plan.version", not_installed)
    add_shards([20])
    project.config["datasets"] = dict(DATASETS)
    with pytest.raises(ShardmillError, match="datasets.litdata needs .* `pip install litdata`"):
        project.build()
    assert not project.results.exists()
    del project.config["datasets"]["litdata"]
    assert "index_dataset/huggingface" in project.build()


def test_a_part_that_loses_a_block_fails_the_build(project, add_shards, monkeypatch):
    from shardmill.stages.datasets.kept import as_blocks

    monkeypatch.setattr(
        "shardmill.stages.datasets.pack.as_blocks",
        lambda *given: (b.select(np.arange(len(b.lengths)) > 0) for b in as_blocks(*given)),
    )
    add_shards([20])
    project.config["datasets"] = {"d": DATASETS["huggingface"]}
    with pytest.raises(ShardmillError, match="counts of results/datasets/d/train do not balance"):
        project.build()


def test_planning_and_light_jobs_import_nothing_heavy(project, add_shards):
    add_shards([20])
    project.config["datasets"] = DATASETS
    project.build()
    script = f"""
import os, sys
from shardmill.config.model import Config
from shardmill.jobs.execute import execute
from shardmill.stages.planner import make_plan
from shardmill.stages.tokens.sources import list_sources

config = Config.model_validate({json.dumps(project.config)})
make_plan(config, list_sources(config))

def work(job):
    os.remove(f"results/.shardmill/receipts/{{job}}.json")
    return execute(job, 1)

assert work("index_dataset/litdata") and work("index_dataset/huggingface")
assert not {{"torch", "pyarrow"}} & sys.modules.keys()
assert work("pack/huggingface/web/00")
assert not {{"torch", "pandas", "datasets"}} & sys.modules.keys()
"""
    run([sys.executable, "-c", script], project.folder)
