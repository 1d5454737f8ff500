import contextlib
import json

import numpy as np
import pytest

from corpus import expected_ids, jsonl, texts
from shardmill.errors import ShardmillError
from shardmill.inspect.locate import Tracer

ROWS = {"data/a.jsonl": [*texts(3), "", *texts(30, 1)], "data/b.jsonl": texts(25, 2)}


@pytest.fixture(autouse=True)
def inside(project):
    for name, rows in ROWS.items():
        project.write(name, jsonl(rows))
    with contextlib.chdir(project.folder):
        yield


def places(file, row, name=None):
    (found,) = Tracer().row(file, row, name)
    return {f"{p['name']} {p['split']}": p["samples"] or p["reason"] for p in found["in"]}


def test_each_document_of_a_source_and_a_mix_leads_to_its_row_and_back(project):
    project.config["mixes"] = {
        "m": {"tokens": 3000, "weights": {"web": 1}, "max_epochs": 4, "parts": 2}
    }
    project.build()
    tracer, repeated = Tracer(), 0
    for name, pattern in (("web", "tokens/{}/web/*.bin"), ("m", "mix-tokens/m/{}/*.bin")):
        for split in ("train", "val"):
            files = sorted(project.results.glob(pattern.format(split)))
            stored = [ids for file in files for ids in project.documents(file.with_suffix(""))]
            for number, ids in enumerate(stored):
                found = tracer.sample(name, split, number)
                (document,) = found["documents"]
                text = ROWS[document["file"]][document["row"]]
                assert [ids] == expected_ids([text]) and found["text"] == f"{text}<|endoftext|>"
                assert (
                    np.fromfile(found["file"], "<u2")[found["token"] :][: len(ids)].tolist() == ids
                )
                (row,) = tracer.row(document["file"], document["row"], name)
                copies = [n for n, other in enumerate(stored) if other == ids]
                assert (row["verdict"], row["in"][0]["samples"]) == (split, copies)
                repeated += len(copies) > 1
    assert repeated


def test_a_row_in_no_sample_says_why(project):
    project.write("data/c.jsonl", jsonl(["the " * 500, "last"]))
    project.config["datasets"] = {
        "d": {"format": "huggingface", "context_length": 97, "max_tokens": 200}
    }
    project.build()
    (dropped,) = Tracer().row("data/a.jsonl", 3)
    assert (dropped["verdict"], dropped["fate"], dropped["in"]) == ("empty", "dropped", [])
    assert "outside `min_tokens`" in places("data/c.jsonl", 0)["datasets/d train"]
    assert "tail" in places("data/c.jsonl", 1)["datasets/d train"]


def test_rows_of_a_slice_count_from_the_start_of_the_file(project):
    dataset = {"path": "json", "data_files": "data/b.jsonl", "split": "train[5:20]"}
    project.config["sources"] = {"web": {"dataset": dataset}}
    project.build()
    assert Tracer().sample("web", "train", 0)["documents"][0]["row"] == 5
    assert places("data/b.jsonl", 9) == {"sources/web val": [0]}
    with pytest.raises(ShardmillError, match="Its rows are: 5 to 19"):
        places("data/b.jsonl", 20)


def test_rows_of_a_source_that_only_a_mix_reads(project):
    project.config["sources"]["web"]["tokenize"] = False
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.build()
    (number,) = places("data/b.jsonl", 7)["mixes/m train"]
    assert Tracer().sample("m", "train", number)["text"].startswith(ROWS["data/b.jsonl"][7])


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (("nope", "train", 0), "no tokenized source, mix or dataset `nope`. It has: sources/web"),
        (("web", "train", 0), "Write sources/web or datasets/web"),
        (("sources/web", "test", 0), "no split `test`; it has train, val"),
        (("datasets/web", "val", 5), "has 5 sample"),
    ],
)
def test_a_question_with_no_answer(project, question, message):
    project.config["datasets"] = {"web": {"format": "llmc"}}
    project.build()
    with pytest.raises(ShardmillError, match=message):
        Tracer().sample(*question)


def test_a_build_that_stopped_midway_gives_no_wrong_answer(project):
    project.write("other/x.jsonl", jsonl(texts(5)))
    project.config["sources"]["other"] = {"files": "other/*"}
    project.config["datasets"] = {"d": {"format": "llmc", "from": ["web"]}}
    project.build()
    project.write("data/a.jsonl", jsonl(texts(9, 5)))
    project.write("data/b.jsonl", "broken\n")
    with pytest.raises(ShardmillError):
        project.build()
    with pytest.raises(ShardmillError, match="did not finish"):
        Tracer().sample("d", "train", 0)
    assert Tracer().sample("other", "train", 4)["documents"][0]["row"] == 4
    (project.results / "tokens/train/other/x.bin").write_bytes(b"")
    with pytest.raises(ShardmillError, match="x.bin is missing or damaged"):
        Tracer().sample("other", "train", 4)


def test_the_command_prints_no_control_character(project):
    text = "\x1b]0;title\x07\x9b2J\rmill"
    project.write("data/0.jsonl", jsonl([text]))
    project.build()
    shown = project.shardmill("locate", "web", "--sample", "0")
    assert "data/0.jsonl, row 0" in shown and r"| \x1b]0;title\x07\x9b2J\rmill" in shown
    raw = project.shardmill("locate", "web", "--sample", "0", "--json")
    assert raw.strip().isprintable() and json.loads(raw)["text"].startswith(text)
    back = project.shardmill("locate", "--file", project.folder / "data/a.jsonl", "--row", "9")
    assert "is held out for validation" in back and "sources/web  val    0" in back
    assert "go together" in project.shardmill("locate", "--file", "x", fails=True)
    refused = project.shardmill("locate", "web", "--sample", "0", "--length", "8", fails=True)
    assert "--length is for megatron, llmc and nanogpt" in refused
