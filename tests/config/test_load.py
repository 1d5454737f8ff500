import re
import sys

import pytest

from project import ROOT, run
from shardmill.config.load import check_config, read_config_files
from shardmill.config.model import Config
from shardmill.errors import ShardmillError

GOOD = {"tokenizer": {"name": "gpt2"}, "sources": {"web": {"files": "*.jsonl"}}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"sources": {"web": {"file": "x"}}},
            "sources.web: unknown key `file`. Did you mean `files`?",
        ),
        ({"sources": {"a/b": {"files": "x"}}}, "`a/b` cannot name a folder"),
        ({"sources": {"web": "x"}}, "sources.web: expected keys and values"),
        ({"tokenizer": None}, "need a `tokenizer`"),
        ({"tokenizer": {}}, "tokenizer.name: this key is required"),
        ({"validation": {"every": 2, "fraction": 0.1}}, "not both"),
        ({"validation": {"fraction": 5}}, "validation.fraction: should be less than 1, not 5"),
        ({"bad_rows": "ignore"}, "bad_rows: should be 'fail' or 'skip'"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(ShardmillError, match=re.escape(message)):
        check_config(GOOD | change, "test")


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("sources:\n  web: {files: a}\n  web: {files: b}\n")
    with pytest.raises(ShardmillError, match="(?s)`web` is given twice.*line 3"):
        read_config_files([tmp_path / "c.yaml"])


def test_the_schema_file_is_current():
    command = ["env", "SHARDMILL_SCHEMA=1", sys.executable, "-m", "shardmill.config.model"]
    assert (ROOT / "workflow/schemas/config.schema.json").read_text() == run(command, ROOT)


def test_every_key_is_documented():
    schema, manual = Config.model_json_schema(), (ROOT / "config/README.md").read_text()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    assert {key for key in keys if not re.search(rf"`([\w.]+\.)?{key}`", manual)} == set()


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/**/*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    values = read_config_files([path])
    assert check_config(values, path.name).model_fields_set == set(values)
