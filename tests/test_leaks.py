"""No row is on both sides of any split, however many sources name its file, and in whatever way."""

import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from corpus import default_tokenizer_json, jsonl
from project import Project
from shardmill.errors import ShardmillError

ROWS = 60
SPELLINGS = [
    "data/x.jsonl",
    "./data/../data/x.jsonl",
    "link/x.jsonl",
    "hard.jsonl",
    "{}/data/x.jsonl",
]
readings = st.tuples(
    st.sampled_from(SPELLINGS),
    st.sampled_from(
        ["", "train", "train[:20]", "train[5:]", "train[13:47]", "train[:9]+train[4:]"]
    ),
    st.sampled_from([None, "Q: {text}", "{text}!"]),
)


def source(folder, spelling, split, template):
    path = spelling.format(folder)
    files = {"dataset": {"path": "json", "data_files": path, "split": split}}
    return (files if split else {"files": path}) | ({"template": template} if template else {})


def rows_in(project, pattern):
    """The oracle: each text holds its row's number, which is read back from the tokens."""
    decode = Tokenizer.from_str(default_tokenizer_json()).decode
    prefixes = (path.with_suffix("") for path in project.results.glob(pattern))
    documents = (ids for prefix in prefixes for ids in project.documents(prefix))
    return {int(re.search(r"row (\d+)", decode(ids))[1]) for ids in documents}


@settings(max_examples=25)
@given(
    st.lists(readings, min_size=2, max_size=3),
    st.sampled_from([{"fraction": 0}, {"fraction": 0.3}, {"every": 4}, {"every": 7}]),
    st.booleans(),
)
@example([(SPELLINGS[0], "train", None), (SPELLINGS[0], "train[:20]", None)], {"fraction": 0}, True)
@example([(SPELLINGS[0], "", None), (SPELLINGS[0], "", "Q: {text}")], {"fraction": 0.3}, True)
@example([(SPELLINGS[0], "train", None), (SPELLINGS[0], "train[5:]", None)], {"every": 10}, True)
def test_no_row_is_on_both_sides(drawn, validation, tokenize_first):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        file = project.write("data/x.jsonl", jsonl([f"row {n} of the mill" for n in range(ROWS)]))
        (project.folder / "link").symlink_to("data")
        (project.folder / "hard.jsonl").hardlink_to(file)
        sources = {f"s{n}": source(folder, *reading) for n, reading in enumerate(drawn)}
        sources["s0"]["tokenize"] = tokenize_first
        slices = {name: {"train": 1} for name in sources} | {"s1": {"test": 0.25}}
        project.config |= {"validation": validation, "sources": sources}
        project.config["mixes"] = {"m": {"slices": slices}}
        project.build()

        train, val = (rows_in(project, f"tokens/{split}/**/*.bin") for split in ("train", "val"))
        mixed, test = (rows_in(project, f"mix-tokens/m/{s}/*.bin") for s in ("train", "test"))
        assert train and mixed and test and bool(val) == any(validation.values())
        assert not (train | mixed) & val and not mixed & test
        if every := validation.get("every"):
            assert all((row + 1) % every == 0 for row in val)


def test_sources_that_cut_one_file_into_other_rows_are_refused(project):
    project.write("data/x.txt", "one\ntwo\n")
    project.config["sources"]["lines"] = {"files": "data/x.txt", "per_line": True}
    with pytest.raises(ShardmillError, match="web and lines cut data/x.txt into different rows"):
        project.build()
    project.config["validation"] = {"fraction": 0}
    project.build()


@pytest.mark.parametrize("pattern", ["results/mixes/m/train/*", "./results/*/m/train/*.parquet"])
def test_a_source_of_the_builds_own_results_is_refused(project, pattern):
    project.write("data/x.jsonl", jsonl(["a", "b"]))
    project.config["mixes"] = {"m": {"slices": {"web": {"train": 1}}}}
    project.build()
    project.config["sources"]["again"] = {"files": pattern}
    with pytest.raises(ShardmillError, match="sources.again reads .*, which this build writes"):
        project.build()
    del project.config["mixes"]
    project.build()
    assert project.manifest["sources"]["again"]["documents"] == 2
