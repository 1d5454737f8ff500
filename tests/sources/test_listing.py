import os

import pytest

from reading import list_shards
from shardmill.config.sources import SourceConfig
from shardmill.errors import ShardmillError


@pytest.fixture
def listing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def shards(patterns, *files):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        return list_shards("web", SourceConfig(files=patterns))

    return shards


@pytest.mark.parametrize(
    ("patterns", "files", "names"),
    [
        ("d/*.gz", ["d/c4.00.json.gz", "d/c4.01.json.gz"], ["c4.00", "c4.01"]),
        ("d/**/*.jsonl", ["d/b/x.jsonl", "d/a/x.jsonl", "d/y.jsonl"], ["a/x", "b/x", "y"]),
        ("d/**", ["d/a/x.JSONL.GZ", "d/.hidden.jsonl", "d/.cache/y.jsonl"], ["a/x"]),
        (["a/x.jsonl", "b/x.jsonl"], ["a/x.jsonl", "b/x.jsonl"], ["a/x", "b/x"]),
        (["a/*.csv", "./a/x.csv"], ["a/x.csv"], ["x"]),
        ("x[1].csv", ["x[1].csv"], ["x%5B1%5D"]),
        ("*.csv", ["a b.csv", "a%20b.csv"], ["a%20b", "a%2520b"]),
        ("**/*.json", ["x.json", "results/manifest.json"], ["x"]),
    ],
)
def test_names(listing, patterns, files, names):
    assert [shard.name for shard in listing(patterns, *files)] == names


def test_subsets(listing):
    shards = listing("d/v1-{subset}/*.csv", "d/v1-books/0.csv", "d/v1-cc/0.csv", "d/other/0.csv")
    assert [(s.subset, s.name) for s in shards] == [("books", "v1-books/0"), ("cc", "v1-cc/0")]


def test_linked_folders_are_followed_but_not_round_a_loop(listing):
    listing("**/*", "elsewhere/x.csv", "d/y.csv")
    os.symlink("../elsewhere", "d/link")
    os.symlink(".", "d/loop")
    assert [shard.name for shard in listing("d/**/*.csv")] == ["link/x", "y"]
    os.symlink("../unmounted", "d/gone")
    with pytest.raises(ShardmillError, match="d/gone is a link to nothing"):
        listing("d/**/*.csv")


@pytest.mark.parametrize(
    ("patterns", "files", "message"),
    [
        ("d/*", ["d/x.jsonl", "d/x.jsonl.gz"], "d/x.jsonl and d/x.jsonl.gz would both"),
        (["d/*", "e/*"], ["d/x.jsonl"], r'"e/\*" matches no file'),
        ("d", ["d/x.jsonl"], r'write "d/\*\*/\*"'),
        ("d/*", ["d/x.pdf"], "d/x.pdf is of an unknown type"),
        ("d/*", ["d/x.parquet.gz"], "Unpack it"),
    ],
)
def test_refusals(listing, patterns, files, message):
    with pytest.raises(ShardmillError, match=message):
        listing(patterns, *files)
