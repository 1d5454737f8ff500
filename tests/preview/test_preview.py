import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import os
import re
import sys
from itertools import repeat
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hub_client
from corpus import EOS, expected_ids, jsonl, texts, train_tokenizer
from project import run
from servers import Hub, Server, Website
from shardmill.config.load import check_config
from shardmill.inspect.preview import preview as estimate_build

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MANY = texts(24_000)
READER = "def rows(path):\n    yield from open(path).read().split('|')\n"


def parquet(documents):
    pq.write_table(pa.table({"text": documents}), file := io.BytesIO(), row_group_size=500)
    return file.getvalue()


def arrow(documents, new):
    table = pa.table({"text": documents})
    with new(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 700)
    return file.getvalue()


def table(documents):
    csv.writer(file := io.StringIO()).writerows([["text"], *zip(documents)])
    return file.getvalue()


FILES = {
    "a.jsonl": jsonl,
    "a.jsonl.gz": lambda rows: gzip.compress(jsonl(rows), 1),
    "a.jsonl.zst": lambda rows: zstd.compress(jsonl(rows)),
    "a.jsonl.xz": lambda rows: lzma.compress(jsonl(rows), preset=0),
    "a.jsonl.bz2": lambda rows: bz2.compress(jsonl(rows), 2),
    "a.json": lambda rows: json.dumps([{"text": text} for text in rows], indent=1),
    "a.csv": table,
    "a.parquet": parquet,
    "a.arrow": lambda rows: arrow(rows, pa.ipc.new_stream),
    "a.feather": lambda rows: arrow(rows, pa.ipc.new_file),
}


@pytest.fixture(scope="module")
def many_tokens():
    return sum(map(len, expected_ids(MANY)))


@pytest.fixture
def preview(project, monkeypatch):
    """With a sample so small that MANY is a large file."""
    monkeypatch.setattr("shardmill.stages.tokens.estimate.SOURCE_BYTES", range(600_000, 600_000))
    monkeypatch.setattr("shardmill.stages.tokens.sizes.LEAST_FILE_BYTES", 20_000)

    def preview():
        with contextlib.chdir(project.folder), mock.patch.dict(os.environ):
            return estimate_build(check_config(project.config, "the test"), 2)[0]

    return preview


@pytest.fixture
def site(project):
    server = Server(Website())
    yield server
    server.stop()


@pytest.mark.parametrize("name", FILES)
def test_the_start_of_a_large_file_gives_its_size(project, preview, many_tokens, name):
    project.write(f"data/{name}", FILES[name](MANY))
    web = preview()["sources"]["web"]
    assert not web["exact"] and [web["example"]["ids"]] == expected_ids(MANY[:1])
    assert web["documents"] == pytest.approx(len(MANY), 0.1)
    assert web["tokens"] == pytest.approx(many_tokens, 0.1)
    assert not project.results.exists()


@pytest.mark.parametrize("engine", ["auto", "tokenizers"])
def test_one_long_document(project, preview, many_tokens, engine):
    project.write("data/book.txt", " ".join(MANY))
    project.config["tokenizer"]["engine"] = engine
    web = preview()["sources"]["web"]
    assert (web["documents"], web["tokens"]) == (1, pytest.approx(many_tokens, 0.1))


def test_a_few_of_many_unequal_files_stand_for_all(project, preview, many_tokens):
    edges = [len(MANY) * n * n // 100**2 for n in range(101)]
    for number in range(100):
        project.write(f"data/{number:02}.jsonl", jsonl(MANY[edges[number] : edges[number + 1]]))
    web = preview()["sources"]["web"]
    assert web["sampled_files"] < 30 and web["tokens"] == pytest.approx(many_tokens, 0.1)


def test_a_small_corpus_is_counted_and_a_budget_judged_exactly(project, preview):
    project.write("data/a/0.jsonl", jsonl([*texts(50), ""]))
    project.write("data/b/0.jsonl", jsonl(texts(90, 1)))
    project.config["sources"]["web"]["files"] = "data/{subset}/*"
    mix = {"tokens": 10**6, "weights": {"web/a": 1, "web/b": 1}}
    project.config |= {"mixes": {"m": mix}, "datasets": {"d": {"format": "llmc", "from": "m"}}}
    facts = preview()
    assert "cannot be met. web/a has" in facts["problems"][0]
    mix["tokens"] = facts["mixes"]["m"]["largest"] + 1
    assert preview()["mixes"]["m"]["can_be_met"] is False
    with pytest.raises(Exception, match="cannot be met"):
        project.build()
    mix["tokens"] -= 1
    facts = preview()
    project.build()
    web, built = facts["sources"]["web"], project.manifest["sources"]["web"]
    assert facts["mixes"]["m"]["can_be_met"] and web["exact"] and web["dropped"] == 1
    assert (web["documents"], web["val_tokens"]) == (built["documents"], built["val_tokens"])
    assert web["tokens"] == built["train_tokens"] + built["val_tokens"]
    files = project.manifest["files"].items()
    disk = sum(file["bytes"] for name, file in files if name.endswith((".bin", ".idx")))
    assert facts["disk_bytes"] == pytest.approx(disk, 0.2)


def test_a_budget_near_an_estimated_limit_gets_no_verdict(project, preview, many_tokens):
    project.write("data/a.jsonl", jsonl(MANY))
    project.config["mixes"] = {"m": {"tokens": int(many_tokens * 0.9), "weights": {"web": 1}}}
    assert preview()["mixes"]["m"]["can_be_met"] is None


def test_a_chat_and_a_transform_that_opens_its_own_file(project, preview):
    project.write("data/a.jsonl", jsonl(["hi"]))
    project.write("answer.txt", "mill")
    turns = "[{'role': 'user', 'content': c} for c in (row['text'], open('answer.txt').read())]"
    project.write("rows.py", f"def chat(row):\n    return {turns}\n")
    project.write("chat.jinja", "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
    project.config["tokenizer"]["chat_template"] = "chat.jinja"
    project.config["sources"]["web"]["transform"] = "rows.py:chat"
    assert preview()["sources"]["web"]["example"]["text"] == f"hi[EOS {EOS}]mill[EOS {EOS}]"
    assert not project.results.exists()


def test_a_reader_is_estimated_only_if_it_ends_soon(project, preview):
    project.write("read.py", READER)
    project.config["sources"]["web"]["reader"] = "read.py:rows"
    project.write("data/a", "|".join(MANY[:9]))
    assert preview()["sources"]["web"]["documents"] == 9
    project.write("data/a", "|".join(MANY))
    web = preview()["sources"]["web"]
    assert web["example"] and "tokens" not in web and "not estimated: data/a" in web["notes"][0]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet"])
def test_a_remote_file_is_sampled(project, preview, many_tokens, site, name):
    site.app.files[name] = FILES[name](MANY)
    project.config["sources"]["web"]["files"] = f"{site.url}/{name}"
    facts = preview()
    assert facts["sources"]["web"]["tokens"] == pytest.approx(many_tokens, 0.1)
    assert facts["download_bytes"] == len(site.app.files[name]) and not project.results.exists()


def test_a_hub_dataset_is_read_in_ranges_and_not_pinned(project, site, tmp_path):
    site.app = Hub()
    site.app.commit(
        "mill/grain", {f"data/train-{n}.parquet": parquet(texts(40, n)) for n in (0, 1)}
    )
    project.config["sources"] = {"web": {"dataset": {"path": "mill/grain", "split": "train[:50]"}}}
    environment = os.environ | hub_client.environment(site.url, tmp_path)
    facts = json.loads(run(project.command("preview", "--json"), project.folder, env=environment))
    ids = expected_ids(texts(40, 0) + texts(40, 1)[:10])
    assert facts["sources"]["web"]["tokens"] == sum(map(len, ids)) and not project.results.exists()
    assert all("(range)" in line for line in site.requests if re.match("GET .*parquet", line))


def test_an_endless_download_is_dropped(project, preview, site):
    def endless(environ, start):
        start("200 OK", [("Content-Length", str(10**12))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else repeat(jsonl(MANY[:100]))

    site.app = endless
    project.config["sources"]["web"]["files"] = f"{site.url}/a.jsonl"
    documents = 10**12 * 100 / len(jsonl(MANY[:100]))
    assert preview()["sources"]["web"]["documents"] == pytest.approx(documents, 0.1)


def test_what_cannot_be_sampled_is_said(project, preview, site, monkeypatch):
    site.app.files |= {"a.parquet": parquet(MANY), "a.jsonl": jsonl(MANY)}
    website = site.app
    site.app = lambda environ, start: website(
        {k: v for k, v in environ.items() if k != "HTTP_RANGE"}, start
    )
    monkeypatch.setattr("shardmill.fetch.recorded.TRIAL_BYTES", 1000)
    sliced = {"path": "json", "data_files": f"{site.url}/a.jsonl", "split": "train[:5%]"}
    project.config["sources"] = {
        "web": {"files": f"{site.url}/a.parquet"},
        "cut": {"dataset": sliced},
    }
    facts = preview()
    assert not facts["problems"]
    web, cut = facts["sources"].values()
    assert "does not send parts" in web["notes"][0] and "placing train[:5%]" in cut["notes"][0]
    assert cut["example"] and "tokens" not in web | cut


def test_the_command_marks_bos_and_eos_and_names_a_wrong_field(project):
    project.write("tok.json", train_tokenizer(specials=(EOS, "<s>")).to_str())
    project.write("data/a.jsonl", jsonl(["", "mill\x1b[2J"]))
    assert "BOS: none" in project.shardmill("preview")
    project.write("other.jsonl", jsonl(["a"], "con\x1btent"))
    project.config["tokenizer"]["bos"] = True
    project.config["sources"]["other"] = {"files": "other.jsonl"}
    shown = project.shardmill("preview", fails=True)
    assert rf"| [BOS <s>]mill\x1b[2J[EOS {EOS}]" in shown and "data/a.jsonl, row 1" in shown
    assert r"other.jsonl, line 1: no field `text`; the fields are con\x1btent" in shown
    assert len(json.loads(project.shardmill("preview", "--json", fails=True))["problems"]) == 1


def test_the_builds_folder_need_not_exist_yet(project):
    project.config["tokenizer"]["name"] = str(project.folder / "tok.json")
    project.config["sources"]["web"]["files"] = str(project.write("a.jsonl", jsonl(["The mill."])))
    assert "The mill." in project.shardmill("preview", "--directory", "new/build")
