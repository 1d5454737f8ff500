"""The formats jsonl and parquet."""

import datetime
import gzip
import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus import expected_ids, jsonl, rows_as_jsonl, texts
from project import job_counts
from shardmill.errors import ShardmillError

both = pytest.mark.parametrize("kind", ["jsonl", "parquet"])


@pytest.fixture
def project(project):
    project.config["sources"] = {"web": {"files": "text/**/*"}}
    return project


def loaded(project):
    folder = project.results / "datasets/clean"
    splits = datasets.load_dataset(str(folder), cache_dir=str(project.folder / "cache"))
    return {split: list(rows) for split, rows in splits.items()}


@both
def test_text_and_tokens_hold_the_same_documents(project, kind):
    documents = texts(40)
    rows = [{"id": n, "text": text} for n, text in enumerate([*documents, documents[0], "", "x"])]
    project.write("text/a.jsonl", rows_as_jsonl(rows[:25]))
    project.write("text/__deep/b.jsonl", rows_as_jsonl(rows[25:30]))
    project.write("text/c.jsonl", rows_as_jsonl(rows[30:]))
    project.config["sources"]["web"]["filters"] = [{"length": {"min": 2}}]
    project.config |= {"dedup": {"near": False}, "datasets": {"clean": {"format": kind}}}
    project.build()
    found, ledger = loaded(project), project.manifest["datasets"]["clean"]
    assert found["train"][0] == {"text": documents[0], "id": 0, "copies": 2}
    for split, name in (("train", "train"), ("val", "validation")):
        shards = [f"tokens/{split}/web/{shard}" for shard in ("a", "c", "__deep/b")]
        tokens = [own for shard in shards for own in project.documents(shard)]
        assert expected_ids([row["text"] for row in found[name]]) == tokens
        assert ledger[split]["documents"] == len(tokens)
    assert (ledger["train"]["files"], ledger["val"]["files"]) == (3, 2)
    assert "The build is sound" in project.shardmill("verify")
    sample = json.loads(project.shardmill("locate", "clean", "--sample", "14", "--json"))
    assert (sample["text"], sample["documents"][0]["row"]) == (documents[10], 10)


@both
def test_fields_that_differ_between_rows_and_files_load_together(project, kind, monkeypatch):
    first = [
        {"body": {"main": "one", "lang": "en"}, "id": 1, "score": 1, "tags": [], "copies": "own"},
        {"body": {"main": "two"}, "id": 2**60, "score": 0.5, "late": {"a": [{"b": 1}]}, "any": {}},
    ]
    project.write("text/a.jsonl", rows_as_jsonl(first))
    second = [{"body": {"main": "three"}, "id": "x", "tags": ["t\ud800"], "any": [1, "a"]}]
    project.write("text/b.jsonl", rows_as_jsonl(second))
    day = datetime.datetime(2024, 5, 6, tzinfo=datetime.UTC)
    pq.write_table(
        pa.table({"body.main": ["four"], "day": [day]}), project.folder / "text/c.parquet"
    )
    project.config["sources"]["web"]["text"] = "body.main"
    project.config["datasets"] = {"clean": {"format": kind}}
    project.build()
    rows = [{k: v for k, v in row.items() if v is not None} for row in loaded(project)["train"]]
    assert [row.pop("text") for row in rows] == ["one", "two", "three", "four"]
    assert [row.pop("copies") for row in rows] == [1] * 4
    assert [str(row.pop("id")) for row in rows[:3]] == ["1", str(2**60), "x"]
    assert rows[0] == {"score": 1, "tags": [], "original_copies": "own", "body": {"lang": "en"}}
    assert rows[1] == {"score": 0.5, "late": {"a": [{"b": 1}]}, "any": {}}
    assert rows[2] == {"tags": ["t\ufffd"], "any": [1, "a"]}
    assert str(rows[3]["day"]).startswith("2024-05-06")

    before = project.hashes()
    monkeypatch.setattr("shardmill.corpus.readers.lines.BATCH_BYTES", 10)
    (project.results / ".shardmill/receipts/write_text/clean/web/a.json").unlink()
    project.build(threads=2)
    assert project.hashes() == before


@both
def test_from_a_mix(project, kind):
    rows = [{"text": text, "id": n} for n, text in enumerate(texts(60))]
    project.write("text/a.jsonl", rows_as_jsonl(rows))
    project.config["mixes"] = {"m": {"tokens": 900, "weights": {"web": 1}, "parquet": True}}
    project.build()
    before = project.stamps("mixes/m/*/*", "mix-tokens/**/*")
    project.config["datasets"] = {"clean": {"format": kind, "from": "m"}}
    project.build()
    assert project.stamps("mixes/m/*/*", "mix-tokens/**/*") == before
    found = loaded(project)["train"]
    tokens = project.documents("mix-tokens/m/train/part-00000")
    assert expected_ids([row["text"] for row in found]) == tokens
    extra = {"source": "web", "subset": "", "copies": 1}
    assert found == [rows[row["id"]] | extra for row in found]
    assert "The build is sound" in project.shardmill("verify")
    place = ["--file", "text/a.jsonl", "--row", str(found[3]["id"]), "--json"]
    (answer,) = json.loads(project.shardmill("locate", "clean", *place))["rows"]
    assert answer["in"] == [{"name": "datasets/clean", "split": "train", "samples": [3]}]


def test_text_alone_needs_no_tokenizer(project):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    project.write("text/a.jsonl", jsonl(texts(20)))
    project.write("chats.jsonl", jsonl([chat, chat], "messages"))
    del project.config["tokenizer"]
    project.config["sources"]["chats"] = {"files": "chats.jsonl", "messages": "messages"}
    project.config |= {"dedup": True, "datasets": {"clean": {"format": "jsonl"}}}
    assert "datasets/clean" in project.shardmill("preview")
    file = "results/datasets/clean/train/chats/chats.jsonl.gz"
    assert not job_counts(project.snakemake(file, "all")).keys() & {"freeze", "tokenize"}
    written = json.loads(gzip.decompress((project.folder / file).read_bytes()))
    assert written == {"text": "user: Hi\n\nassistant: Hello", "messages": chat, "copies": 2}
    assert not (project.results / "tokens").exists()
    assert "The build is sound" in project.shardmill("verify")
    assert "datasets/clean  val" in project.shardmill(
        "locate", "--file", "text/a.jsonl", "--row", "9"
    )
    project.config["datasets"]["tokens"] = {"format": "llmc"}
    with pytest.raises(ShardmillError, match="need a `tokenizer`"):
        project.build()


def test_a_change_of_another_field_reaches_the_files_and_one_of_the_tokenizer_does_not(project):
    project.config["datasets"] = {"clean": {"format": "parquet"}}
    for url in ("old", "new"):
        project.write("text/a.jsonl", rows_as_jsonl([{"text": "same", "url": url}]))
        project.build()
        table = pq.read_table(project.results / "datasets/clean/train/web/a.parquet")
        assert table["url"].to_pylist() == [url]
    project.config["tokenizer"]["eos"] = False
    project.build()
    assert "tokenize/web/a" in project.worked and "write_text/clean/web/a" not in project.worked


def test_verify_finds_a_file_that_lost_a_row(project, monkeypatch):
    from shardmill.formats.jsonl import Writer

    project.write("text/a.jsonl", jsonl(texts(9)))
    project.config["datasets"] = {"clean": {"format": "jsonl"}}
    monkeypatch.setattr(Writer, "add", lambda self, rows, add=Writer.add: add(self, rows[:-1]))
    project.build()
    assert "it has 8 rows, and 9 documents were kept" in project.shardmill("verify", fails=True)
