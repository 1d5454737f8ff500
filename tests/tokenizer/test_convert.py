"""Tokenizers with no tokenizer.json, against the libraries that they were made for."""

import base64
import io
import json
import sys

import pytest
import sentencepiece
import tiktoken
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from corpus import EOS, default_tokenizer_json, expected_ids, jsonl, texts
from shardmill.errors import ShardmillError
from shardmill.tokenizer.definition import BYTE_OF

pytestmark = pytest.mark.parametrize("project", ["0.23"], indirect=True)  # transformers needs it

DOCUMENTS = [*texts(20), "  12345678 it's\t\n x.y  \n\n", "Ünï 漢字 🙂 </s> <|endoftext|> \n"]
CODE = [f"self.value{n}.get(item_{n}).append({n * 7919});\n" for n in range(300)]
CODE += [f"x.{word}({word})" for text in texts(100) for word in text.split()]
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)


def build(project, **settings):
    project.write("data/x.jsonl", jsonl(DOCUMENTS))
    project.config |= {"tokenizer": settings, "validation": {"fraction": 0}}
    project.build()
    return project.documents("tokens/train/web/x")


def code_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(CL100K.replace("}+|", "}|")), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=as_bytes.alphabet())
    tokenizer.train_from_iterator(CODE, trainer)
    return tokenizer


def write_tiktoken(project, name):
    vocab = code_tokenizer().get_vocab()
    ranks = {bytes(map(BYTE_OF.get, token)): rank for token, rank in vocab.items()}
    project.write(name, b"".join(b"%s %d\n" % (base64.b64encode(t), r) for t, r in ranks.items()))
    return ranks


LLAMA = {"model_type": "bpe", "byte_fallback": True, "remove_extra_whitespaces": False}
LLAMA |= {"normalization_rule_name": "identity", "vocab_size": 380}


@pytest.mark.parametrize(
    ("options", "name", "engine"),
    [(LLAMA, "sp/tokenizer.model", "numba"), ({"vocab_size": 60}, "sp", "tokenizers")],
)
def test_a_sentencepiece_model(project, options, name, engine):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts(300)),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    project.write("sp/tokenizer.model", model.getvalue())
    own = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    assert build(project, name=name, bos=True) == own.encode(DOCUMENTS, add_bos=True, add_eos=True)
    assert project.manifest["tokenizer"]["engine"] == engine


@pytest.mark.parametrize("name", ["code.tiktoken", "tokenizer.model"])
def test_a_tiktoken_file(project, name):
    ranks = write_tiktoken(project, name)
    own = tiktoken.Encoding("", pat_str=CL100K, mergeable_ranks=ranks, special_tokens={})
    built = build(project, name=name, pattern=CL100K, special_tokens={EOS: 1000})
    assert built == [[*own.encode_ordinary(text), 1000] for text in DOCUMENTS]
    assert project.manifest["tokenizer"]["engine"] == "fastokens"


@pytest.mark.parametrize("name", ["old", "old/vocab.json", "old/merges.txt"])
def test_a_vocabulary_with_its_merges(project, name):
    (project.folder / "old").mkdir()
    Tokenizer.from_str(default_tokenizer_json()).model.save(str(project.folder / "old"))
    assert build(project, name=name) == expected_ids(DOCUMENTS)


def test_a_vocabulary_of_another_regex_is_refused_until_that_is_given(project):
    tokenizer = code_tokenizer()
    tokenizer.model.save(str(project.folder))
    with pytest.raises(ShardmillError, match="trained with another.*`tokenizer.pattern`"):
        build(project, name="vocab.json", eos=False)
    built = build(project, name="vocab.json", eos=False, pattern=CL100K)
    assert built[:20] == [tokenizer.encode(text).ids for text in DOCUMENTS[:20]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "a.tiktoken"}, "Give its `pat_str` as `tokenizer.pattern`"),
        ({"name": "a.tiktoken", "pattern": CL100K, "special_tokens": {EOS: 5}}, "has the id 5"),
        ({"name": "vocab.json"}, "needs its merges.txt"),
        ({"name": "junk.model"}, "neither a SentencePiece model nor a tiktoken file"),
        ({"name": "tok.json", "pattern": "a"}, "has its own `pattern`"),
    ],
)
def test_what_is_missing_is_named(project, settings, message):
    write_tiktoken(project, "a.tiktoken")
    project.write("vocab.json", json.dumps({"a": 0}))
    project.write("junk.model", "junk")
    with pytest.raises(ShardmillError, match=message):
        build(project, **settings)


def test_a_missing_library_is_named(project, monkeypatch):
    write_tiktoken(project, "a.tiktoken")
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    with pytest.raises(ShardmillError, match="pip install transformers sentencepiece protobuf tik"):
        build(project, name="a.tiktoken", pattern=CL100K)
