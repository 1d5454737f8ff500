import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from corpus import EOS, default_tokenizer_json, expected_ids, jsonl, texts, train_tokenizer
from shardmill.errors import ShardmillError


def build(project, tokenizer, documents, **settings):
    if tokenizer:
        project.write("tok.json", tokenizer if isinstance(tokenizer, str) else tokenizer.to_str())
    project.write("data/x.jsonl", jsonl(documents))
    project.config["tokenizer"] |= settings
    project.config["validation"] = {"fraction": 0}
    project.build()
    return project.documents("tokens/train/web/x")


def test_saved_truncation_padding_and_dropout_are_off(project):
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=500)
    tokenizer.model.dropout = 0.5
    assert build(project, tokenizer, texts(20)) == expected_ids(texts(20))


@pytest.mark.parametrize(("words", "dtype"), [(65_535, "uint16"), (65_536, "int32")])
def test_an_added_token_counts_towards_the_dtype(project, words, dtype):
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens([EOS])
    assert build(project, tokenizer, ["w65534 w1"]) == [[65_534, 1, words]]
    assert project.manifest["tokenizer"]["dtype"] == dtype


@pytest.mark.parametrize(
    ("template", "settings", "before", "after"),
    [
        ("<s> $A", {}, [0], [1]),
        ("<s> $A </s>", {"bos": True}, [0], [1]),
        ("$A </s>", {}, [], [1]),
        ("$A", {"bos": True}, [0], [1]),
        ("<s> $A </s>", {"bos": False, "eos": False}, [], []),
        ("<s> $A </s>", {"bos": "</s>", "eos": "<s>"}, [1], [0]),
    ],
)
def test_bos_and_eos_stand_exactly_once(project, template, settings, before, after):
    tokenizer = train_tokenizer(specials=["<s>", "</s>"])
    body = tokenizer.encode("the mill").ids
    specials = [("<s>", 0), ("</s>", 1)]
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=specials)
    assert build(project, tokenizer, ["the mill"], **settings) == [before + body + after]


def test_an_eos_that_cannot_be_told_is_an_error_that_lists_the_candidates(project):
    tokenizer = train_tokenizer(specials=["<stop>", "<halt>"])
    with pytest.raises(ShardmillError, match="tokenizer.eos.*<stop>, <halt>"):
        build(project, tokenizer, ["a"])
    project.write("folder/tokenizer.json", tokenizer.to_str())
    project.write("folder/tokenizer_config.json", json.dumps({"eos_token": {"content": "<halt>"}}))
    assert build(project, None, ["a"], name="folder")[0][-1] == 1


@pytest.mark.parametrize("engine", ["auto", "tokenizers"])
@pytest.mark.parametrize("marked_special", [True, False])
@pytest.mark.parametrize(("parse", "count"), [(False, 1), (True, 2)])
def test_eos_inside_a_document(project, engine, marked_special, parse, count):
    tokenizer = train_tokenizer(specials=[])
    (tokenizer.add_special_tokens if marked_special else tokenizer.add_tokens)([EOS])
    settings = {"eos": EOS, "engine": engine, "parse_special_tokens": parse}
    (ids,) = build(project, tokenizer, [f"a{EOS}b"], **settings)
    assert ids.count(tokenizer.token_to_id(EOS)) == count


def test_a_model_that_can_spell_its_eos_does_not(project):
    (ids,) = build(project, None, ["a </s> b</s>"], name="google-t5/t5-small")
    assert ids.count(1) == 1 and ids[-1] == 1


@pytest.mark.parametrize("project", ["0.23"], indirect=True)  # transformers needs it
def test_transformers_converts_a_model_without_a_tokenizer_json(project):
    (project.folder / "old").mkdir()
    Tokenizer.from_str(default_tokenizer_json()).model.save(str(project.folder / "old"))
    project.write("old/tokenizer_config.json", json.dumps({"tokenizer_class": "GPT2Tokenizer"}))
    assert build(project, None, texts(5), name="old") == expected_ids(texts(5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "nope.json"}, "nope.json does not exist"),
        ({"name": "data"}, "holds no tokenizer"),
        ({"name": "data/x.jsonl"}, "not a valid tokenizer.json"),
        ({"eos": "<nope>"}, "not a token"),
    ],
)
def test_mistakes_are_named(project, settings, message):
    with pytest.raises(ShardmillError, match=message):
        build(project, None, ["a"], **settings)
