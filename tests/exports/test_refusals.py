import json
import os
import re

import pytest

from shardmill.errors import ShardmillError
from shardmill.formats.token_file import TokenFile


def refused(project, message):
    """Refused before any job."""
    with pytest.raises(ShardmillError, match=message):
        project.build()
    assert not project.results.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": [0, 8]}, "past the end of the data.*18 rows.*End `steps` at 5"),
        ({"steps": [0, 6]}, "past the end of the data"),
        ({"steps": [6, 8]}, "past the end of the data"),
        ({"steps": [0, 3]}, "such as at 4, not at 3"),
        ({"steps": [3, 4]}, "such as 2, not at 3"),
        ({"steps": [2, 2]}, "is empty"),
        ({"batch_size": 0}, "at least 1"),
        ({"compression_level": 10}, "compression_level"),
        ({"megatron": "data/other"}, "exports.x: data/other.idx does not exist"),
        ({"tokenizer": "other.json"}, "other.json does not exist"),
    ],
)
def test_a_wrong_setting(exporter, project, change, message):
    exporter.write([[1, 2]] * 18)
    exporter.entry |= change
    refused(project, message)


@pytest.mark.parametrize("size", [0, 70, 74])
def test_an_index_that_does_not_match_its_bin(exporter, project, size):
    exporter.write([[1, 2]] * 18)
    os.truncate(project.folder / "data/doc.bin", size)
    refused(project, f"doc.idx does not match data/doc.bin: it describes 72 bytes.* are {size}")


@pytest.mark.parametrize(
    ("gone", "message"),
    [([0], "does not match"), ([1], "numbered 1"), ([2], "does not match"), ([0, 1, 2], "neither")],
)
def test_missing_pieces(exporter, project, gone, message):
    exporter.write([[1, 2]] * 18, cuts=[10, 50])
    for number in gone:
        (project.folder / f"data/doc-{number:05d}-of-00002.bin").unlink()
    refused(project, message)


def test_pieces_of_two_sets(exporter, project):
    exporter.write([[1, 2]] * 18, cuts=[10, 50])
    project.write("data/doc-00003-of-00007.bin", b"")
    refused(project, "more than one set")


def test_no_rows(exporter, project):
    exporter.write([])
    refused(project, "has no rows")


def test_a_damaged_index_is_found_by_the_plan_or_else_by_the_job(exporter, project, monkeypatch):
    exporter.write([[1, 2]] * 18)
    with (project.folder / "data/doc.idx").open("r+b") as index:
        index.seek(34 + 4 * 11)
        index.write(b"\3")
    refused(project, "disagree from row 11")
    monkeypatch.setattr("shardmill.formats.token_file._INDEX_ROWS", 4)
    with pytest.raises(ShardmillError, match="disagree from row 11"):
        project.build()
    assert exporter.names() == ["x-00000-00001.jsonl.gz"]


@pytest.mark.parametrize(
    ("bad_id", "cause"), [(50_000, "another tokenizer"), (-100, "labels"), (None, "another")]
)
def test_an_id_outside_the_vocabulary(exporter, project, bad_id, cause):
    if bad_id is None:  # a gap below the highest id
        definition = json.loads(exporter.tokenizer.to_str())
        definition["model"]["vocab"]["far"], bad_id = 900, 899
        project.write("tok.json", json.dumps(definition))
    exporter.write([[1, 2]] * 12 + [[], [bad_id, 3]], "int32")
    with pytest.raises(ShardmillError, match=re.escape("row 13 (step 3)") + f".*{bad_id}.*{cause}"):
        project.build(threads=2)
    assert exporter.names() == ["x-00000-00001.jsonl.gz"]
    assert not (project.results / "manifest.json").exists()


def test_lost_rows_do_not_balance(exporter, project, monkeypatch):
    exporter.write([[1, 2]] * 8)
    batches = TokenFile.batches
    monkeypatch.setattr(TokenFile, "batches", lambda t, a, b, size: batches(t, a, b - 1, size))
    with pytest.raises(ShardmillError, match="x-00000-00001.jsonl.gz do not balance"):
        project.build()
