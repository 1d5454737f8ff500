"""Every command gives the same with `tokenizers` 1.0 as with 0.23."""

import json
import os

import pytest
import tokenizers

from corpus import default_tokenizer_json, expected_ids, jsonl, texts, train_tokenizer
from everything import fill
from project import Project
from shardmill.errors import ShardmillError
from shardmill.tokenizer.definition import with_new_tokens
from shardmill.tokenizer.library import Tokenizer

TEMPLATE = "{% for m in messages %}<|turn|>{{ m.content }}<|endoftext|>{% endfor %}"
SAVE_AGAIN = "__import__('tokenizers').Tokenizer.from_str(content).to_str()"
# They name the release, or hold times.
VARYING = ("manifest.json", "report.html")


def with_chats(folder):
    project = fill(Project(folder), formats=["llmc"])
    project.write("tok.json", train_tokenizer(specials=["<|endoftext|>", "<|turn|>"]).to_str())
    project.write("chat.jinja", TEMPLATE)
    chats = [[{"role": "user", "content": said}] for said in [*texts(9, "chats"), "a <|turn|> b"]]
    project.write("chats/0.jsonl", jsonl(chats, "chat"))
    project.config["tokenizer"] |= {"chat_template": "chat.jinja", "eos": "<|endoftext|>"}
    project.config["sources"]["chats"] = {"files": "chats/*", "messages": "chat"}
    return project


def outcome(project):
    located = json.loads(project.shardmill("locate", "chats", "--sample", "0", "--json"))
    sources = json.loads(project.shardmill("preview", "--json"))["sources"]
    examples = [
        sources[name]["example"][key] for name in ("web", "chats") for key in ("ids", "text")
    ]
    hashes = {path: sha for path, sha in project.hashes().items() if path not in VARYING}
    return located["text"], located["ids"], examples, hashes


def test_a_build_and_the_commands_that_inspect_it(tmp_path, folder_of_1_0, monkeypatch):
    old, new = with_chats(tmp_path / "old"), with_chats(tmp_path / "new")
    old.build()
    expected = outcome(old)
    monkeypatch.setenv("PYTHONPATH", folder_of_1_0, prepend=os.pathsep)
    new.snakemake()
    assert '"tokenizers": "1.' in json.dumps(new.manifest)
    assert outcome(new) == expected
    assert new.shardmill("verify").endswith("The build is sound.\n")


def test_a_file_that_1_0_saved(tmp_path, with_1_0):
    project = Project(tmp_path)
    project.write("tok.json", with_1_0(eval, SAVE_AGAIN, {"content": default_tokenizer_json()}))
    project.write("data/x.jsonl", jsonl(texts(5)))
    project.config["validation"] = {"fraction": 0}
    with pytest.raises(ShardmillError, match=f"tokenizers {tokenizers.__version__} is too old"):
        project.build()
    with_1_0(Project.build, project)
    assert project.documents("tokens/train/web/x") == expected_ids(texts(5))


def test_a_new_token_takes_no_id_of_a_vocabulary_with_gaps():
    model = {"type": "BPE", "vocab": {"a": 0, "b": 2, "c": 4}, "merges": []}
    definition = with_new_tokens({"model": model}, [{"content": "<x>"}, {"content": "<y>"}])
    assert Tokenizer.of(definition).ids("abc<x><y>", False) == [0, 2, 4, 5, 6]
