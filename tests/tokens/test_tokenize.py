import json

import pytest

from corpus import expected_ids, jsonl, jsonl_gz, texts
from shardmill.corpus.verdicts import text_hashes
from shardmill.errors import ShardmillError


def test_every_row_is_accounted_for_and_positions_count_dropped_rows(project):
    rows = [b'{"text": "a"}', b'{"text": null}', b'{"text": ""}', b'{"text": "b"}', b"oops"]
    project.write("data/x.jsonl", b"\n".join([*rows, rb'{"text": "a\ud83db"}']))
    project.config |= {"validation": {"every": 2}, "bad_rows": "skip"}
    project.build()
    assert project.documents("tokens/train/web/x") == expected_ids(["a"])
    assert project.documents("tokens/val/web/x") == expected_ids(["b", "a\ufffdb"])
    web = project.manifest["sources"]["web"]
    assert (web["rows"], web["documents"], web["repaired"]) == (6, 3, 1)
    assert web["dropped"] == {"empty": 2, "bad_row": 1}
    listed = json.loads((project.results / "bad-rows/web/x.jsonl").read_text())
    assert web["bad_rows"] == [listed] and listed["line"] == 5

    project.write("data/x.jsonl", jsonl(["mended"]))
    project.build()
    assert not (project.results / "bad-rows/web/x.jsonl").exists()


def test_copies_of_a_document_fall_on_the_same_side(project):
    documents = texts(2000)
    project.write("data/a.jsonl", jsonl(documents))
    project.write("data/b.jsonl", jsonl(documents[::-1]))
    project.config["validation"] = {"fraction": 0.1}
    project.build()
    held_out = project.documents("tokens/val/web/a")
    assert held_out == project.documents("tokens/val/web/b")[::-1]
    assert 150 < len(held_out) < 250


def test_threads_do_not_change_the_bytes(project):
    documents = texts(12_000, words=(50, 100))  # several batches
    project.write("data/a.jsonl.gz", jsonl_gz(documents))
    project.config["validation"] = {"every": 7}
    project.build(threads=1)
    single = project.hashes()
    (project.results / "tokens/train/web/a.bin").unlink()
    project.build(threads=3)
    assert project.hashes() == single
    assert project.documents("tokens/val/web/a") == expected_ids(documents[6::7])


def test_empty_and_short_files_build_but_a_source_needs_text(project):
    project.write("data/empty.jsonl", "")
    with pytest.raises(ShardmillError, match="sources.web has no text"):
        project.build()
    project.write("data/short.jsonl", jsonl(["a"]))
    project.build()
    assert project.documents("tokens/train/web/empty") == []
    assert project.documents("tokens/val/web/short") == []


def test_a_64_mb_document_and_8_mb_without_a_space(project):
    piece, word = " the mill turns." * 1024, "wheel" * 1024
    project.write("data/x.jsonl", jsonl([piece * 4096, word * 1600]))
    project.build()
    (piece_ids, word_ids), (eos,) = (
        (d[:-1] for d in expected_ids([piece, word])),
        expected_ids([""]),
    )
    assert expected_ids([piece * 2, word * 2]) == [piece_ids * 2 + eos, word_ids * 2 + eos]
    assert project.documents("tokens/train/web/x") == [
        piece_ids * 4096 + eos,
        word_ids * 1600 + eos,
    ]


def test_a_long_job_shows_its_progress(project, monkeypatch):
    monkeypatch.setattr("shardmill.jobs.run.PROGRESS_SECONDS", 0)
    project.write("data/x.jsonl", jsonl(texts(5)))
    project.build()
    assert "data/x.jsonl: 100%" in project.printed.getvalue()


@pytest.mark.parametrize(
    ("validation", "documents", "said"),
    [
        ({"every": 50}, texts(20), "nothing: no file has a document in row 50"),
        ({"fraction": 0.001}, texts(20), "nothing: 20 document(s) are too few"),
        ({"fraction": 0.05}, ["mill"] * 400, "nothing: its documents are copies of a few texts"),
        ({"fraction": 0.05}, ["HELD"] * 400, "not 5.0%: copies of one text all go to one side"),
        ({"every": 50}, [*texts(49), "mill " * 999], "not 2.0%: a few long documents outweigh"),
        ({"fraction": 0.05}, texts(400), None),
        ({"fraction": 0}, texts(20), None),
    ],
)
def test_the_summary_says_when_validation_is_not_its_share(project, validation, documents, said):
    held_out = next(t for t in texts(999) if text_hashes([t])[0] < 2**64 // 20)
    project.write("data/x.jsonl", jsonl([text.replace("HELD", held_out) for text in documents]))
    project.config["validation"] = validation
    project.build()
    summary = project.printed.getvalue()
    assert said in summary if said else "holds out" not in summary
