"""Tokens outlive their raw files, and a finished build can spare some of its own."""

import copy
import json
import shutil

import pytest

from corpus import jsonl, texts, train_tokenizer
from project import Project, job_counts
from servers import Server, Website
from shardmill.errors import ShardmillError

LONG = [" ".join(texts(6, seed)) for seed in range(4)]


@pytest.fixture
def project(project):
    project.write("data/a.jsonl", jsonl([*texts(60, "a"), *LONG[:3], LONG[0]]))
    project.write("data/b.jsonl", jsonl([*texts(60, "b"), "x"]))
    project.write(
        "data/rows.py", "def check(row):\n    return 'short' if row['text'] == 'x' else None\n"
    )
    project.write("bench.jsonl", jsonl(LONG[2:3]))
    project.config["sources"]["web"] = {
        "files": "data/*.jsonl",
        "filters": [{"python": "data/rows.py:check"}, "pii"],
    }
    project.config |= {"dedup": True, "decontaminate": {"quiz": {"files": "bench.jsonl"}}}
    return project


def purged(project, folder):
    """A copy of its results at another path, with no raw file of `web`."""
    other = Project(folder)
    shutil.copytree(project.results, other.results)
    shutil.copy(project.folder / "bench.jsonl", folder)
    other.config = copy.deepcopy(project.config)
    other.config["sources"]["web"]["frozen"] = True
    return other


def data(project):
    return {k: v for k, v in project.hashes().items() if k not in ("manifest.json", "report.html")}


def test_a_copy_without_the_raw_files_grows_into_the_same_bytes(project, tmp_path):
    project.build()
    other = purged(project, tmp_path / "elsewhere")
    del other.config["sources"]["web"]["frozen"]
    assert "Their results were kept. Set `frozen: true`" in other.snakemake(fails=True)
    other.config["sources"]["web"]["frozen"] = True
    for own in (project, other):
        own.write("new/0.jsonl", jsonl([*texts(40, "new"), LONG[1], f"{LONG[0]} x", LONG[3]]))
        own.config["sources"]["new"] = {"files": "new/*"}
        own.config["mixes"] = {"whole": {"tokens": "all"}}
        own.config["datasets"] = {"d": {"format": "megatron", "from": "whole"}}
    project.build()
    assert "web is frozen, so its figures" in other.shardmill("preview")
    other.snakemake("--forceall")
    assert data(other) == data(project)
    assert {**other.manifest, "config": 0, "files": 0} == {
        **project.manifest,
        "config": 0,
        "files": 0,
    }
    assert other.manifest["dedup"]["overlap"]["new"] == {"web": 2}
    assert "No fault was found" in other.shardmill("verify")
    questions = (["d", "--sample", "3"], ["--file", "data/a.jsonl", "--row", "63"])
    for question in questions:
        assert other.shardmill("locate", *question) == project.shardmill("locate", *question)
    assert "Nothing to clean" in other.shardmill("clean", "--delete") and other.build() == []


def change(*path_and_value):
    def apply(project):
        *path, key, value = path_and_value
        section = project.config
        for name in path:
            section = section.setdefault(name, {})
        section[key] = value

    return apply


def new_source_first(project):
    project.write("new.jsonl", jsonl(LONG))
    project.config["sources"] = {"new": {"files": "new.jsonl"}, **project.config["sources"]}


REFUSED = {
    "another tokenizer": lambda p: p.write("tok.json", train_tokenizer(r"\w+").to_str()),
    "another tokenizer or other settings": change("tokenizer", "eos", False),
    "`every` at 10": change("validation", "every", 7),
    "`text` at its default": change("sources", "web", "text", "body"),
    "`filters` at": change("sources", "web", "filters", ["pii"]),
    "other settings of `dedup`": change("dedup", False),
    "the settings of `dedup` have changed": change("dedup", {"near": 0.79}),
    "List new sources after the frozen ones": new_source_first,
    "other benchmarks": lambda p: p.write("bench.jsonl", jsonl(LONG[:1])),
    "mixes.m would have to read its text": change("mixes", "m", {"slices": {"web": {"train": 1}}}),
    "datasets.t would have to read its text": change("datasets", "t", {"format": "jsonl"}),
    "a.bin is missing or altered": lambda p: (p.results / "tokens/val/web/a.bin").unlink(),
    "results/ has no shard of it": change("sources", "never", {"frozen": True}),
}


def test_a_change_that_needs_the_files_is_refused_before_anything_is_touched(project, tmp_path):
    project.build()
    for number, (message, apply) in enumerate(REFUSED.items()):
        other = purged(project, tmp_path / str(number))
        apply(other)
        before = other.stamps("**/*.json", "**/*.bin", "**/*.db")
        with pytest.raises(ShardmillError, match=f"is frozen.*{message}"):
            other.build()
        after = other.stamps("**/*.json", "**/*.bin", "**/*.db")
        assert {path: after[path] for path in before} == before


def test_text_that_was_written_stays_and_the_tokenizer_may_be_the_results_own(project, tmp_path):
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.config["datasets"] = {"t": {"format": "parquet"}}
    project.build()
    other = purged(project, tmp_path / "elsewhere")
    (other.folder / "tok.json").unlink()
    other.config["tokenizer"] = "results/tokenizer"
    other.write("new.jsonl", jsonl(LONG))
    other.config["sources"]["new"] = {"files": "new.jsonl"}
    before = other.stamps("mixes/**/*", "datasets/t/*/web/*")
    other.snakemake()
    assert other.stamps("mixes/**/*", "datasets/t/*/web/*") == before and other.build() == []
    assert (other.results / "datasets/t/train/new/new.parquet").exists()


def test_freed_files_stay_away_until_a_job_reads_them(project):
    server = Server(Website())
    server.app.files["c.jsonl"] = jsonl(texts(50, "c"))
    project.config["sources"]["remote"] = {"files": f"{server.url}/c.jsonl"}
    project.config["mixes"] = {
        "m": {"tokens": "all", "parts": 2, "from": ["web", "remote"]},
        "unused": {"tokens": 500, "weights": {"web": 1}},
    }
    project.config["datasets"] = {
        "d": {"format": "llmc", "from": "m"},
        "t": {"format": "jsonl", "from": "m"},
    }
    try:
        project.build()
        whole, sample = data(project), project.shardmill("locate", "d", "--sample", "3")
        listed = project.shardmill("clean")
        assert "the downloads of remote" in listed and "the tokens of the mix m " in listed
        assert "unused" not in listed and " kB" in listed
        project.shardmill("clean", "--free")
        freed = whole.keys() - data(project).keys()
        assert {name.rpartition("/")[2] for name in freed} == {"part-00000.bin", "part-00001.bin"}
        assert not list(project.results.glob(".shardmill/downloads/*/*"))
        assert project.manifest["files"].keys().isdisjoint(freed)
        assert not job_counts(project.snakemake()) and "can spare" not in project.shardmill("clean")
        assert "No fault was found" in project.shardmill("verify")
        assert project.shardmill("locate", "d", "--sample", "3") == sample

        # Every job starts, since dedup runs again, and none finds that the mix has changed.
        project.write("new.jsonl", jsonl(texts(9, "new")))
        project.config["sources"]["new"] = {"files": "new.jsonl"}
        assert "gather" in job_counts(project.snakemake()) and freed.isdisjoint(data(project))

        project.config["datasets"]["more"] = {"format": "nanogpt", "from": "m"}
        project.snakemake()
        assert {name: data(project)[name] for name in freed} == {n: whole[n] for n in freed}
        project.shardmill("clean", "--free")
        project.snakemake(f"results/{min(freed)}")
        assert data(project)[min(freed)] == whole[min(freed)]

        project.snakemake()
        project.config["sources"]["remote"]["frozen"] = True
        assert "the mix m" not in project.shardmill("clean")  # it could not be made again
        project.shardmill("clean", "--free")
        assert list(project.results.glob(".shardmill/downloads/remote/*"))  # nor could this
    finally:
        server.stop()
    shutil.rmtree(project.results / ".shardmill/downloads", ignore_errors=True)
    project.config["mixes"]["later"] = {"tokens": 300, "weights": {"remote": 1}}
    project.snakemake()
    assert json.dumps(project.manifest["sources"]["remote"]["inputs"]).count("c.jsonl") == 1
