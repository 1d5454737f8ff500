"""`dataset:` and hf:// files, through `datasets` and huggingface_hub, against a stand-in Hub."""

import hashlib
import io
import json
import multiprocessing
import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from werkzeug import Response

import hub_client
from corpus import expected_ids, jsonl, jsonl_gz, texts
from project import job_counts, run
from servers import Hub, Server
from shardmill.errors import ShardmillError
from shardmill.tokenizer.files import get_published
from shardmill.tokenizer.frozen import Origin


def parquet(documents):
    pq.write_table(pa.table({"text": documents}), file := io.BytesIO(), row_group_size=16)
    return file.getvalue()


def card(**values):
    return f"---\n{json.dumps(values)}\n---\n".encode()


TRAIN = {f"data/train-{n}.parquet": parquet(texts(40 + n, n)) for n in range(5)}
FILES = TRAIN | {"data/test-0.parquet": parquet(texts(20, 9))}


@pytest.fixture(scope="module")
def hub_server(tmp_path_factory):
    server = Server(Hub())
    server.environment = hub_client.environment(server.url, tmp_path_factory.mktemp("hf"))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, hub_client.start, [server.environment]) as process:
        server.call = lambda *arguments, **keys: process.submit(*arguments, **keys).result()
        yield server
    server.stop()


@pytest.fixture
def hub(hub_server):
    shutil.rmtree(f"{hub_server.environment['HF_HOME']}/hub", ignore_errors=True)
    hub_server.app, hub_server.requests, hub_server.faults = Hub(), [], []
    hub_server.app.commit("mill/grain", FILES)
    return hub_server


@pytest.fixture
def build(hub, project):
    def with_dataset(**dataset):
        project.config["sources"] = {"web": {"dataset": dataset}}
        return hub.call(hub_client.build, project)

    return with_dataset


@pytest.fixture
def same_rows(hub, project, build, built):
    def compare(**dataset):
        shutil.rmtree(project.results, ignore_errors=True)
        build(**dataset)
        rows = hub.call(hub_client.load_dataset, project.folder, **dataset)
        assert built() == expected_ids(list(filter(None, rows)))
        assert project.manifest["sources"]["web"]["rows"] == len(rows)

    return compare


def downloaded(hub):
    return [
        line.rpartition("/")[2] for line in hub.requests if re.match(r"GET .*/resolve/.*\w$", line)
    ]


@pytest.mark.parametrize(
    "split",
    [
        "all",
        "test+train",
        "train[15%:45%]",
        "train[40:81]",
        "train[100:]+test[-5:99]",
        "train[:3]+train[1:-200]",
        "train[50%:52%](pct1_dropremainder)",
    ],
)
def test_each_split_form_gives_load_datasets_rows(same_rows, split):
    same_rows(path="mill/grain", split=split)


def test_names_folders_files_and_revisions(hub, same_rows):
    files = {
        f"{folder}/{n}.jsonl.gz": jsonl_gz(texts(9, folder + n)) for folder in "ab" for n in "12"
    }
    hub.app.commit("mill/plain", files)
    configs = [{"config_name": name, "data_files": [f"{name}/2*", f"{name}/1*"]} for name in "ab"]
    hub.app.commit("mill/plain", files | {"README.md": card(configs=configs)}, "v2")
    same_rows(path="mill/plain", data_dir="b")
    same_rows(path="mill/plain", data_files={"x": "a/2*", "y": ["*/1*"]}, split="y[50%:]+x")
    same_rows(path="mill/plain", name="b", revision="v2", split="train[5:12]")
    same_rows(path="json", data_files="hf://datasets/mill/plain/*/2*", split="train[3:-1]")


def test_local_files_of_each_kind(project, same_rows):
    project.write("lines/train.txt", "one\n\n  \ntwo\r\nthree\rfour")
    project.write("table/train.tsv", 'n\ttext\n1\t"a\nb"\n\n2\t\n3\tc, d\n4\te\n')
    project.write("rows/x.data", jsonl(texts(3)) + b'{"other": 1}\n\n' + jsonl(texts(4, 1)))
    same_rows(path="lines", split="train[1:-1]")
    same_rows(path="table", split="train[:-1]")
    same_rows(path="json", data_files="rows/x.data", split="train[2:6]")
    assert str(project.folder) not in json.dumps(project.manifest)


def test_a_local_dataset_is_never_stale(project, build, built):
    project.write("rows/train-0.jsonl", jsonl(texts(10)))
    build(path="rows", split="train[:50%]")
    project.write("rows/train-0.jsonl", jsonl(texts(4)))
    project.write("rows/train-1.jsonl", jsonl(texts(8, 1)))
    build(path="rows", split="train[:50%]")
    assert built() == expected_ids(texts(4) + texts(2, 1))


def test_a_save_to_disk_folder(hub, project, build, built):
    hub.call(
        hub_client.save_to_disk, project.folder / "d", {"train": texts(30), "dev": texts(6, 1)}
    )
    build(path="d", split="dev+train[5:15]")
    assert built() == expected_ids(texts(6, 1) + texts(30)[5:15])
    shutil.rmtree(project.results)
    build(path="d/dev")
    assert built() == expected_ids(texts(6, 1))


def test_a_slice_fetches_only_the_files_that_it_touches(hub, project, build):
    build(path="mill/grain", split="train[25%:45%]")
    assert downloaded(hub) == ["train-1.parquet", "train-2.parquet"]
    assert any("cursor=" in line for line in hub.requests)
    last = project.manifest["sources"]["web"]["inputs"][
        "hf://datasets/mill/grain/data/train-2.parquet"
    ]
    content = FILES["data/train-2.parquet"]
    sha256 = hashlib.sha256(content).hexdigest()
    assert last == {"bytes": len(content), "sha256": sha256, "rows": [[0, 13]]}
    assert build(path="mill/grain", split="train[25%:50%]") == [
        "tokenize/web/data/train-2",
        "manifest/all",
    ]


def test_the_cards_count_spares_json_files_past_the_slice(hub, build, built):
    files = {f"train-{n}.jsonl": jsonl(texts(10, n)) for n in range(4)}
    info = {"splits": [{"name": "train", "num_examples": 40}]}
    hub.app.commit("mill/json", files | {"README.md": card(dataset_info=info)})
    build(path="mill/json", split="train[:30%]")
    assert built() == expected_ids(texts(10, 0) + texts(2, 1))
    assert set(downloaded(hub)) - {"README.md"} == {"train-0.jsonl", "train-1.jsonl"}


def test_the_commit_holds_until_a_refresh_which_redoes_only_what_changed(hub, project, build):
    first, _ = hub.app.revisions["mill/grain", "main"]
    build(path="mill/grain")
    second = hub.app.commit("mill/grain", FILES | {"data/train-4.parquet": parquet(["new"])})
    hub.requests.clear()
    assert build(path="mill/grain") == [] == hub.requests
    build(path="mill/grain", split="train+test")
    assert project.manifest["sources"]["web"]["commits"] == {"mill/grain": first}

    project.shardmill("clean", "--listings", "web")
    redone = build(path="mill/grain", split="train+test")
    assert [job for job in redone if "web" in job] == [
        f"{rule}/web/data/train-4" for rule in ("download", "tokenize")
    ]
    assert project.manifest["sources"]["web"]["commits"] == {"mill/grain": second}


def test_hf_patterns_with_subsets_through_faults(hub, project, built):
    files = {f"v1/{s}/{n}.jsonl": jsonl(texts(300, s + n)) for s in ("books", "cc") for n in "123"}
    commit = hub.app.commit("mill/dolma", files)
    project.config["sources"] = {"web": {"files": "hf://datasets/mill/dolma/v1/{subset}/*.jsonl"}}
    hub.faults += [("/api/datasets/mill/dolma$", fault) for fault in (429, 500, "drop")]
    hub.faults += [("cursor=", fault) for fault in (429, 500, "drop")]
    hub.faults += [("GET .*cc/2.jsonl", fault) for fault in (429, 500, "drop")]
    assert "tokenize/web/cc/3" in hub.call(hub_client.build, project)
    assert not hub.faults
    assert built() == [
        d for s in ("books", "cc") for n in "123" for d in expected_ids(texts(300, s + n))
    ]
    assert project.manifest["sources"]["web"]["commits"] == {"mill/dolma": commit}


def test_a_dataset_resolves_through_faults(hub, build, built):
    for place in ("README.md", "cursor=", r"train-1.parquet \(range"):
        hub.faults += [(place, fault) for fault in (429, 500, "drop")]
    build(path="mill/grain", split="train[:20%]")
    assert not hub.faults
    assert built() == expected_ids(texts(40, 0) + texts(2, 1))


@pytest.mark.parametrize("place", ["v1/reconstructions", "blocks"])
def test_xet_downloads_through_faults(hub, build, built, place):
    hub.app.xet = {}
    hub.faults += [(f"/xet/{place}", fault) for fault in (503, 429, "drop")]
    build(path="mill/grain", split="test")
    assert not hub.faults
    assert built() == expected_ids(texts(20, 9))


def test_a_refusal_by_xet_is_not_tried_again(hub, build):
    hub.app.xet = {}
    hub.faults += [("/xet/blocks", 400)]
    with pytest.raises(ShardmillError, match="test-0.parquet: HTTP 400"):
        build(path="mill/grain", split="test")


def rate_limited():
    return Response(status=429, headers={"RateLimit": '"api";r=0;t=280'})


@pytest.mark.parametrize("place", ["/api/datasets/mill/grain$", "/tree/", "HEAD .*test-0"])
def test_the_hubs_window_is_waited_out(hub, build, place):
    hub.call(hub_client.longest_wait)
    hub.faults += [(place, rate_limited())] * 2
    build(path="mill/grain", split="test")
    assert hub.call(hub_client.longest_wait) == 281


def test_a_card_that_the_hub_fails_to_send_is_asked_for_again(hub, build, built):
    hub.faults += [("README.md", 503)] * 9  # more than huggingface_hub's own tries
    build(path="mill/grain", split="test")
    assert built() == expected_ids(texts(20, 9))


@pytest.mark.parametrize(
    "source",
    [
        {"files": "hf://datasets/mill/wide/**/*.jsonl"},
        {"files": "hf://datasets/mill/wide/data/{subset}/x/*.jsonl"},
        {"dataset": "mill/wide"},
    ],
)
def test_many_folders_take_few_api_calls(hub, project, built, source):
    files = {f"data/{n:02}/x/0.jsonl": jsonl(texts(1, n)) for n in range(20)}
    hub.app.commit("mill/wide", files | {"data/notes.md": b"x", ".hidden/x/0.jsonl": b"x"})
    hub.app.PAGE = 1000  # as on the Hub
    project.config["sources"] = {"web": source}
    hub.call(hub_client.build, project)
    assert built() == [ids for n in range(20) for ids in expected_ids(texts(1, n))]
    assert sum("/api/" in line for line in hub.requests) < 15


@pytest.mark.parametrize("pattern", ["absent/**/*", "data/test-0.parquet/**/*"])
def test_a_hub_pattern_under_no_folder_matches_nothing(hub, project, pattern):
    project.config["sources"] = {"web": {"files": f"hf://datasets/mill/grain/{pattern}"}}
    with pytest.raises(ShardmillError, match="matches no file"):
        hub.call(hub_client.build, project)


@pytest.mark.parametrize("place", ["README.md", "HEAD .*test-0"])
def test_the_hubs_reason_for_a_refusal_is_shown(hub, build, place):
    reason = f"{Hub.TOKEN} has used its 10 TB this month"
    headers = {"X-Error-Code": "EgressLimitReached", "X-Error-Message": reason}
    hub.faults += [(place, Response(status=402, headers=headers))]
    with pytest.raises(ShardmillError, match=r"HTTP 402: \*\*\* has used its 10 TB this month"):
        build(path="mill/grain", split="test")


def test_a_repository_that_uses_sha256(hub, project, build, built):
    hub.app.git_hash = hashlib.sha256
    commit = hub.app.commit("mill/new", {"train.jsonl": jsonl(texts(5))})
    build(path="mill/new")
    assert built() == expected_ids(texts(5))
    assert project.manifest["sources"]["web"]["commits"] == {"mill/new": commit}

    shutil.rmtree(project.results)
    listed = hub.app._entries({"train.jsonl": jsonl(texts(5)).upper()}, "", False)
    hub.app._entries = lambda *arguments, entries=tuple(listed), **keys: entries
    with pytest.raises(ShardmillError, match="does not have the hash that the Hub lists"):
        build(path="mill/new")


def origin(name):
    return Origin(name=name, revision=None, trust_remote_code=False)


def test_a_tokenizer_comes_through_faults_and_not_from_an_old_cache(hub):
    hub.app.xet = {}
    hub.app.commit("mill/words", {"tokenizer.json": b"old"})
    hub.call(get_published, origin("mill/words"), None)
    files = {"tokenizer.json": b"new", "tokenizer_config.json": b"{}"}
    commit = hub.app.commit("mill/words", files)
    hub.faults += [("/api/models", rate_limited()), ("/api/models", 503), ("/xet/blocks", 503)]
    assert hub.call(get_published, origin("mill/words"), None) == (files, commit)
    assert not hub.faults
    with pytest.raises(ShardmillError, match="(?s)not a local path.*no such repository"):
        hub.call(get_published, origin("mill/absent"), None)


def test_a_download_that_lacks_the_listed_hash_is_refused(hub, project, build):
    hub.faults += [("HEAD .*test-0", 404)]
    with pytest.raises(ShardmillError):
        build(path="mill/grain", split="test")
    commit, _ = hub.app.revisions["mill/grain", "main"]
    files = hub.app.revisions["mill/grain", commit][1]
    files["data/test-0.parquet"] = files["data/test-0.parquet"][::-1]
    with pytest.raises(ShardmillError, match="does not have the hash that the Hub lists"):
        build(path="mill/grain", split="test")
    assert not [p for p in (project.results / ".shardmill/downloads").rglob("*") if p.is_file()]


def test_a_gated_dataset_needs_a_token_which_is_recorded_nowhere(hub, project, build):
    hub.app.gated.add("mill/grain")
    with pytest.raises(
        ShardmillError, match="mill/grain is gated. Accept its terms .*hf auth login"
    ):
        build(path="mill/grain", split="test")
    hub.call(hub_client.build, project, Hub.TOKEN)
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if Hub.TOKEN.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"path": "mill/absent"}, "no such repository. Check its name; if it is private"),
        ({"path": "./absent"}, "neither a Hub id nor a folder"),
        ({"revision": "v9"}, "no such branch, tag or commit"),
        ({"name": "other"}, "'other' not found"),
        ({"data_files": "x/*"}, "data files found"),
        ({"split": "dev"}, "no split `dev`; the splits are train, test"),
        ({"split": "train[0.5%:]"}, "is no split like"),
        ({"split": "train[9:9]"}, "selects no rows"),
        ({"path": "mill/odd"}, "its card sets `field`"),
    ],
)
def test_a_mistake_is_named_before_any_job(hub, project, build, dataset, message):
    configs = [{"config_name": "default", "data_files": "x.json", "field": "rows"}]
    hub.app.commit("mill/odd", {"x.json": b"{}", "README.md": card(configs=configs)})
    with pytest.raises(ShardmillError, match=f"(?s)sources.web: .*{message}"):
        build(**{"path": "mill/grain"} | dataset)
    assert not (project.results / ".shardmill/receipts").exists()


def test_a_missing_extra_is_named_before_any_job(project, monkeypatch):
    monkeypatch.setattr("shardmill.network.find_spec", lambda package: None)
    for source, package in ({"dataset": "a/b"}, "datasets"), ({"files": "s3://a/b.jsonl"}, "s3fs"):
        project.config["sources"] = {"web": source}
        with pytest.raises(ShardmillError, match=f"pip install {package}"):
            project.build()


def test_after_fetch_the_build_needs_no_network(hub, project, built):
    project.config["sources"] = {"web": {"dataset": {"path": "mill/grain", "split": "train[:45]"}}}
    hub.app.xet = {}
    environment = os.environ | hub.environment
    del environment["HF_HUB_DISABLE_XET"]
    fetch = run(project.command("run", "fetch", "-c2"), project.folder, env=environment)
    assert job_counts(fetch) == {"download": 2, "freeze": 1, "fetch": 1}
    assert not [line for line in hub.requests if "xet" in line]  # small files need no token call
    hub.requests.clear()
    rest = run(project.command("run", "-c2"), project.folder, env=environment)
    assert job_counts(rest) == {"pin": 1, "tokenize": 2, "manifest": 1}
    assert hub.requests == []
    assert built() == expected_ids(texts(40, 0) + texts(5, 1))
