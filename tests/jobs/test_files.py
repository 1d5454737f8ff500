"""What counts as the same file, and whose files a build may touch."""

import os
import shutil
import time
from unittest import mock

import pytest

from corpus import jsonl, texts
from everything import clean_hashes, fill
from shardmill.errors import ShardmillError
from shardmill.jobs import files

FORMATS = ("huggingface", "megatron")


@pytest.fixture
def hashed():
    with mock.patch.object(files, "file_sha256", wraps=files.file_sha256) as spy:
        yield lambda: [str(call.args[0]) for call in spy.call_args_list]


@pytest.mark.parametrize("how", ["absolute", "link", "copy"])
def test_another_spelling_or_place_of_the_same_files_rebuilds_nothing(project, how):
    project.write("rows.py", "def text(row):\n    return row['text']\n")
    fill(project, formats=FORMATS).config["sources"]["web"]["transform"] = "rows.py:text"
    project.build()
    for end in ("bin", "idx"):
        shutil.copy(project.results / f"tokens/train/steps/0.{end}", project.folder / f"own.{end}")
    project.config["exports"]["steps"]["megatron"] = "own"
    project.build()
    before = project.stamps("**/*.bin", "**/*.gz", "**/*.arrow")

    place = project.folder if how == "absolute" else project.folder.with_name("mount")
    if how == "link":
        place.symlink_to(project.folder)
    elif how == "copy":
        shutil.copytree(project.folder, place, copy_function=shutil.copy)
        shutil.rmtree(project.folder / "data")
    config = project.config
    keys = [(source, "files") for source in config["sources"].values()]
    keys += [(config["sources"]["web"], "transform"), (config["tokenizer"], "name")]
    for section, key in keys + [(config["exports"]["steps"], k) for k in ("megatron", "tokenizer")]:
        section[key] = f"{place}/{section[key]}"
    started = {job.partition("/")[0] for job in project.build()}
    assert started == {"freeze", "freeze_decoder", "close_export", "manifest"}
    assert project.stamps("**/*.bin", "**/*.gz", "**/*.arrow") == before
    assert project.hashes() == clean_hashes(project) and project.build() == []
    assert "The build is sound" in project.shardmill("verify")


def test_other_content_under_another_spelling_is_rebuilt(project):
    project.write("data/a.jsonl", jsonl(["mill"]))
    project.build()
    project.write("moved/a.jsonl", jsonl(["hill"]))
    project.config["sources"]["web"]["files"] = "moved/*"
    project.build()
    assert "tokenize/web/a" in project.worked


@pytest.mark.parametrize(("old", "new"), ["ab", "ba"])
def test_a_new_file_renames_no_other_shard(project, old, new):
    project.config["sources"]["web"]["files"] = ["a/*", "b/*"]
    for name in (f"{old}/x", "a/y", "b/z"):
        project.write(f"{name}.jsonl", jsonl(texts(5, name)))
    project.build()
    project.write(f"{new}/x.jsonl", jsonl(texts(5)))
    assert project.build() == [f"tokenize/web/{new}/x", "manifest/all"]
    assert project.build() == []


def test_a_file_is_read_once_though_a_link_leads_to_it_too(project):
    project.write("data/v2/x.jsonl", jsonl(texts(5)))
    project.build()
    (project.folder / "data/latest").symlink_to("v2")
    assert project.build() == []


@pytest.mark.parametrize("budget", [1 << 30, 0])
def test_a_touched_input_is_hashed_once(project, hashed, monkeypatch, budget):
    monkeypatch.setattr("shardmill.jobs.staleness.REHASH_BYTES", budget)
    path = project.write("data/a.jsonl", jsonl(texts(5)))
    project.build()
    os.utime(path, (0, 0))
    for _ in range(3):
        project.build()
        assert "tokenize/web/a" not in project.worked
    assert hashed() == ["data/a.jsonl"]


@pytest.mark.parametrize("edited", ["helper.py", "suffix.txt"])
def test_an_edit_to_what_a_transform_imports_or_opens_rebuilds_its_source(project, edited):
    project.write("data/a.jsonl", jsonl(texts(5)))
    project.write("helper.py", "START = '1'")
    project.write("suffix.txt", "1")
    text = "helper.START + row['text'] + open('suffix.txt').read()"
    project.write("rows.py", f"import helper\ndef text(row):\n    return {text}\n")
    project.config["sources"]["web"]["transform"] = "rows.py:text"
    project.build()
    assert project.build() == []
    before = project.documents("tokens/train/web/a")
    project.write(edited, (project.folder / edited).read_text().replace("1", "2"))
    project.build()
    assert project.documents("tokens/train/web/a") != before


def test_the_run_after_a_power_cut_finds_what_never_reached_the_disk(project, hashed):
    for name in "ab":
        project.write(f"data/{name}.jsonl", jsonl(texts(20, name)))
    real_record, spoilt = files.record_of, "results/tokens/train/web/a.bin"
    project.build()
    before = project.hashes()
    assert project.build() == [] and hashed() == []

    as_written = real_record(project.folder / spoilt)
    project.write(spoilt, bytes(as_written.bytes))

    def record_of(path, *rest):  # a power cut moves no time
        record = real_record(path, *rest)
        if path == spoilt and not any((project.folder / spoilt).read_bytes()):
            record.mtime_ns, record.ctime_ns = as_written.mtime_ns, as_written.ctime_ns
        return record

    with mock.patch.object(files, "record_of", record_of):
        assert project.build() == []
        with mock.patch("psutil.boot_time", return_value=time.time()):
            assert project.build() == ["tokenize/web/a", "manifest/all"]
            count = len(hashed())
            assert project.build() == [] and len(hashed()) == count
    assert project.hashes() == before


def test_results_without_their_records_stop_the_build(project):
    fill(project, formats=()).build()
    shutil.rmtree(project.results / ".shardmill")
    for name in ("tokenizer", "tokens", "exports", "mixes", "mix-tokens/slices"):
        shutil.rmtree(project.results / name)
    project.config["mixes"]["budget"]["parts"] = 1
    with pytest.raises(ShardmillError, match="no record(.|\n)*budget/train/part-00001.bin"):
        project.build()


@pytest.mark.parametrize(
    "name", ["mixes/slices/README.md", "report.html", "tokenizer/tokenizer.json"]
)
def test_a_users_own_file_is_not_overwritten(project, name):
    mine = fill(project, formats=()).write(f"results/{name}", "mine")
    with pytest.raises(ShardmillError, match=name):
        project.build()
    assert mine.read_text() == "mine"


def test_clean_deletes_what_can_be_built_again_and_keeps_the_only_copy(project):
    for name in "ab":
        project.write(f"data/{name}.jsonl", jsonl(texts(5, name)))
    project.build()
    project.config["sources"]["web"]["files"] = "data/a*"
    project.shardmill("clean", "--delete")
    assert [path.name for path in project.results.glob("tokens/train/web/*.bin")] == ["a.bin"]
    shutil.rmtree(project.folder / "data")
    with pytest.raises(ShardmillError, match="take the source out of the config"):
        project.build()
    project.shardmill("clean", "--delete")
    assert (project.results / "tokens/train/web/a.bin").exists()
