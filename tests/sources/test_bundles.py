"""Many small files in one shard."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from corpus import expected_ids, jsonl, texts
from everything import clean_hashes
from project import job_counts
from shardmill.errors import ShardmillError
from shardmill.fetch import bundles

TEXTS = [f"{number} {text}" for number, text in enumerate(texts(60))]


@pytest.fixture
def notes(project, monkeypatch):
    """60 files, in bundles of about eight."""
    monkeypatch.setattr(bundles, "BUNDLE_BYTES", 8 * bundles.FILE_BYTES)
    for number, text in enumerate(TEXTS):
        project.write(f"data/{number // 20}/{number:02}.md", text)
    project.config["validation"] = {"fraction": 0}
    return project


def tokenized(project):
    project.build()
    return [job for job in project.worked if job.startswith("tokenize")]


def trained(project):
    files = (project.results / "tokens/train").rglob("*.bin")
    prefixes = (path.relative_to(project.results).with_suffix("") for path in files)
    return sorted(ids for prefix in prefixes for ids in project.documents(prefix))


def test_3000_markdown_files_take_a_few_jobs(project):
    for number in range(3000):
        project.write(f"data/{number % 30}/{number}.md", f"note {number}")
    project.config["validation"] = {"fraction": 0}
    assert job_counts(project.snakemake())["tokenize"] < 8
    assert trained(project) == sorted(expected_ids([f"note {n}" for n in range(3000)]))
    assert project.manifest["sources"]["web"]["files"] == 3000
    assert "Nothing to be done" in project.snakemake()


def test_a_new_or_edited_file_rebuilds_one_bundle(notes):
    assert len(tokenized(notes)) > 3
    notes.write("data/1/25.md", "edited")
    assert len(tokenized(notes)) == 1
    splits = 0
    for number in range(20):
        before = len(list(notes.results.glob("tokens/train/web/*.bin")))
        notes.write(f"data/{number % 4}/{number * 3:02}b.md", f"new {number}")
        rebuilt = tokenized(notes)
        added = len(list(notes.results.glob("tokens/train/web/*.bin"))) - before
        assert added in (0, 1) and 1 <= len(rebuilt) <= 1 + added  # it may cut its bundle in two
        splits += added
    assert splits and notes.hashes() == clean_hashes(notes)


def test_bundles_that_join_leave_no_text_twice(notes):
    notes.write("data/1/25.md", "long " * 30_000)
    notes.write("data/1/26.md", "long " * 30_001)
    before = len(tokenized(notes))
    notes.write("data/1/25.md", TEXTS[25])
    notes.write("data/1/26.md", TEXTS[26])
    notes.build()
    assert len(list(notes.results.glob("tokens/train/web/*.bin"))) < before
    assert trained(notes) == sorted(expected_ids(TEXTS))
    assert notes.hashes() == clean_hashes(notes)


def test_a_moved_tree_rebuilds_nothing_and_a_lost_file_stops_the_build(notes):
    notes.build()
    shutil.move(notes.folder / "data", notes.folder / "mount")
    notes.config["sources"]["web"]["files"] = f"{notes.folder}/mount/**/*"
    assert tokenized(notes) == []
    (notes.folder / "mount/1/25.md").unlink()
    with pytest.raises(
        ShardmillError, match=r"are gone, or no longer match:\n  \S+/1/25.md\nTheir"
    ):
        notes.build()


def test_clean_removes_the_bundle_of_a_lost_file_only_when_told(project):
    for name in "abc":
        project.write(f"data/{name}.md", name)
    project.build()
    (project.folder / "data/b.md").unlink()
    assert "are kept" in project.shardmill("clean", "--delete")
    assert len(trained(project)) == 3
    project.shardmill("clean", "--delete", "web")
    project.build()
    assert trained(project) == sorted(expected_ids(["a", "c"]))


def test_other_files_are_bundled_when_asked_and_the_plan_suggests_it(project):
    for number in range(200):
        project.write(f"data/{number:03}.jsonl", jsonl([f"row {number}"]))
    assert "`bundle: true` joins them" in project.snakemake("-n")
    project.config["sources"]["web"]["bundle"] = True
    assert "bundle: true" not in project.snakemake("-n")
    assert len(tokenized(project)) < 4 and len(trained(project)) == 200


def test_shards_that_are_now_bundled_must_be_cleaned_first(project):
    for name in "ab":
        project.write(f"data/{name}.jsonl", jsonl(texts(25)))
    project.build()
    apart = trained(project)
    project.config["sources"]["web"]["bundle"] = True
    with pytest.raises(ShardmillError, match="now in bundles.*Run `shardmill clean --delete` with"):
        project.build()
    project.shardmill("clean", "--delete")
    project.build()
    assert trained(project) == apart  # `every` still counts in each file
    project.shardmill("verify")


def test_a_source_tree_with_errors_lists_and_locate_that_name_the_file(project):
    for name in ("f.c", "f.h", "lib/g.py", "notes.rst"):
        project.write(f"data/{name}", f"in {name}")
    project.write("data/logo.h", b"\x89PNG\0\1\2")
    project.config["sources"]["web"] = {"files": "data/**/*.{py,c,h,cpp}"}
    with pytest.raises(ShardmillError, match="data/f.c is of an unknown type. Set `format`"):
        project.build()
    project.config["sources"]["web"]["format"] = "text"
    with pytest.raises(ShardmillError, match="data/logo.h, row 0: it is a binary file.*bad_rows"):
        project.build()
    project.config["bad_rows"] = "skip"
    project.build()
    assert trained(project) == sorted(expected_ids(["in f.c", "in f.h", "in lib/g.py"]))
    assert [row["file"] for row in project.manifest["sources"]["web"]["bad_rows"]] == [
        "data/logo.h"
    ]
    found = json.loads(project.shardmill("locate", "web", "--sample", "2", "--json"))
    assert [(d["file"], d["row"]) for d in found["documents"]] == [("data/lib/g.py", 0)]
    assert "for training" in project.shardmill("locate", "--file", "data/f.h", "--row", "0")


def test_a_bundle_holds_one_subset_and_a_mix_takes_its_texts(project):
    for number, text in enumerate(TEXTS):
        project.write(f"data/{number:02}/{'ab'[number % 2]}.md", text)
    project.config["sources"]["web"]["files"] = "data/*/{subset}.md"
    project.config["mixes"] = {"odd": {"slices": {"web": {"train": {"b": 1.0}}}}}
    project.build()
    table = pq.read_table(project.results / "mixes/odd/train")
    assert sorted(table["text"].to_pylist()) == sorted(TEXTS[1::2])
    project.shardmill("verify")


def test_a_row_that_another_source_holds_out_is_dropped_from_a_bundle(notes):
    notes.config["validation"] = {"fraction": 0.3}
    notes.config["sources"]["quoted"] = {"files": "data/**/*", "template": "> {text}"}
    notes.build()
    web, quoted = (notes.manifest["sources"][name] for name in ("web", "quoted"))
    assert web["train_documents"] == quoted["train_documents"] < 60 - web["val_documents"]
