import os

import pytest

from corpus import jsonl, texts, train_tokenizer
from shardmill.errors import ShardmillError

ALL = ["freeze/tokenizer", "tokenize/web/a", "tokenize/books/b", "manifest/all"]


@pytest.fixture
def built(project):
    project.write("data/a.jsonl", jsonl(texts(20)))
    project.write("books/b.jsonl", jsonl(texts(20, 1)))
    project.config["sources"]["books"] = {"files": "books/*"}
    assert project.build() == ALL
    return project


def test_touching_files_rebuilds_nothing(built):
    for path in ("data/a.jsonl", "tok.json", "results/tokens/train/web/a.bin"):
        os.utime(built.folder / path)
    assert built.build() == []


def test_an_edit_that_keeps_size_and_mtime_is_seen(built):
    path = built.folder / "data/a.jsonl"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"mill", b"hill"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built.build() == ["tokenize/web/a", "manifest/all"]


def test_another_tokenizer_under_the_same_name_rebuilds_everything(built):
    built.write("tok.json", train_tokenizer(extra_text=["zebra"] * 500).to_str())
    assert built.build() == ALL


def test_a_sources_setting_rebuilds_only_that_source(built):
    built.config["sources"]["books"]["per_line"] = True
    assert built.build() == ["tokenize/books/b", "manifest/all"]


@pytest.mark.parametrize(
    ("deleted", "rebuilt"),
    [
        ("tokenizer/tokenizer.json", ["freeze/tokenizer"]),
        ("tokens/manifest.json", []),
        ("tokens/val/web/a.bin", ["tokenize/web/a"]),
    ],
)
def test_a_deleted_result_comes_back_alone(built, deleted, rebuilt):
    before = built.hashes()
    (built.results / deleted).unlink()
    assert built.build() == [*rebuilt, "manifest/all"]
    assert built.hashes() == before


def test_an_upgraded_engine_is_checked_again_without_tokenizing_again(built, monkeypatch):
    monkeypatch.setattr("shardmill.stages.tokens.freeze.version", lambda _: "99")
    assert built.build() == ["freeze/tokenizer", "manifest/all"]


def test_bad_rows_affects_only_shards_that_have_some(built):
    built.write("data/c.jsonl", b'{"text": "a"}\n{oops\n')
    built.config["bad_rows"] = "skip"
    assert built.build() == ["tokenize/web/c", "manifest/all"]
    built.config["bad_rows"] = "fail"
    with pytest.raises(ShardmillError, match="data/c.jsonl, line 2"):
        built.build()


def test_removing_a_file_that_never_built_needs_no_clean(built):
    broken = built.write("data/c.jsonl", "{oops")
    with pytest.raises(ShardmillError):
        built.build()
    broken.unlink()
    assert built.build() == ["manifest/all"]


def test_a_source_left_out_of_the_config_is_left_alone_until_clean(built):
    del built.config["sources"]["books"]
    assert built.build() == ["manifest/all"]
    assert (built.results / "tokens/train/books/b.bin").exists()
    built.shardmill("clean", "--delete")
    assert not (built.results / "tokens/train/books").exists()
    assert built.build() == []


def test_a_wholly_purged_source_names_its_files(built):
    (built.folder / "books/b.jsonl").unlink()
    with pytest.raises(ShardmillError, match="books/b.jsonl"):
        built.build()
