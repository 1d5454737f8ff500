"""Whatever engine runs, the ids are those of `tokenizers`."""

import json
import random
import re
import string
import unicodedata
from pathlib import Path

import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from corpus import default_tokenizer_json, jsonl, texts, train_tokenizer
from project import ROOT
from shardmill.errors import ShardmillError
from shardmill.tokenizer import agreement, probes

REAL_TEXT = [
    path.read_text()[:20_000]
    for path in [*sorted(ROOT.glob("config/demo/*/*")), ROOT / "LICENSE", Path(json.__file__)]
]
SPLIT = r"[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
HARD = ["4567", "\n\n n", "\r\n\n", " ▁", " \u180e1", "<x>foo", "a$b+c", "Σ", "a  \n  b"]
EDGES = [" a", "▁a", "[INST] a", "a [INST]b", " [INST]", "<s>a", "<0x41>"]


def generated_text():
    draw = random.Random(1)
    blocks = [(1, 0x7F), (0x80, 0x36F), (0x370, 0x33FF), (0x4E00, 0xD7FF), (0x10000, 0x1FAFF)]
    return [
        "".join(chr(draw.randint(*draw.choice(blocks))) + draw.choice(["", " "]) for _ in range(40))
        for _ in range(500)
    ]


def check(project, documents, name="tok.json", **settings):
    """Build the documents, compare every id, and return the engine that ran."""
    project.write("data/x.jsonl", jsonl(documents))
    project.config["tokenizer"] = {"name": name, "bos": False, "eos": False, **settings}
    project.config["validation"] = {"fraction": 0}
    project.build()
    tokenizer = Tokenizer.from_file(str(project.results / "tokenizer/tokenizer.json"))
    tokenizer.encode_special_tokens = True
    expected = tokenizer.encode_batch(documents, add_special_tokens=False)
    assert project.documents("tokens/train/web/x") == [encoding.ids for encoding in expected]
    return project.manifest["tokenizer"]["engine"]


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("openai-community/gpt2", "fastokens"),
        ("EleutherAI/pythia-14m", "fastokens"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "fastokens"),
        ("FacebookAI/roberta-base", "fastokens"),
        ("google-t5/t5-small", "tokenizers"),
        ("google-bert/bert-base-uncased", "tokenizers"),
    ],
)
def test_published_tokenizers(project, name, engine):
    generated = generated_text()
    if "bert-base" in name:  # 1.0 knows the punctuation of later versions of Unicode
        generated = ["".join(filter(_in_unicode_3, text)) for text in generated]
    assert check(project, REAL_TEXT + generated + HARD, name) == engine


def _in_unicode_3(character):
    return unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character) != "Cn"


def test_nfc_leaves_alone_the_marks_that_came_after_unicode_9(project):
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.normalizer = normalizers.NFC()
    project.write("tok.json", tokenizer.to_str())
    marks = [c for c in map(chr, range(0x20000)) if unicodedata.combining(c)]
    documents = [f"a{c}\u0323\u0334 e\u0301{c}\u034f{c}" for c in marks]
    documents += ["\U00011935\U00011930", "\u034f🥲\u034f\u034f🥲e\u0301", "🥲"]
    assert check(project, documents) == "fastokens"
    assert check(project, documents, engine="tokenizers") == "tokenizers"


def tokenizer_of_all_pairs(pattern, split_digits=False):
    tokenizer = train_tokenizer(pattern)
    if split_digits:
        steps = [pre_tokenizers.Digits(individual_digits=True), tokenizer.pre_tokenizer]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return json.dumps(probes.with_all_pairs(json.loads(tokenizer.to_str())))


def sentencepiece_style(metaspace, normalized, alphabet=string.printable[:94], **flags):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=specials, initial_alphabet=[*alphabet], show_progress=False
    )
    tokenizer.train_from_iterator(texts(200), trainer)
    if metaspace:
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_tokens([AddedToken("[INST]", normalized=normalized)])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    definition = json.loads(tokenizer.to_str())
    added = [token for token in definition["added_tokens"] if "0x" not in token["content"]]
    return json.dumps(
        definition | {"added_tokens": [t | {"normalized": normalized, **flags} for t in added]}
    )


@pytest.mark.parametrize("metaspace", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_sentencepiece_style_tokenizers(project, metaspace, normalized):
    project.write("tok.json", sentencepiece_style(metaspace, normalized))
    assert check(project, REAL_TEXT + generated_text() + HARD + EDGES) == "numba"


@pytest.mark.parametrize("metaspace", [False, True])
def test_text_with_an_added_token_that_strips_spaces_goes_to_tokenizers(project, metaspace):
    project.write("tok.json", sentencepiece_style(metaspace, False, rstrip=True))
    assert check(project, ["a b", "a [INST]  b", "<s> a"]) == "numba"
    assert project.manifest["sources"]["web"]["fallback_documents"] == 2


def test_a_vocabulary_in_which_fastokens_finds_byte_pieces_by_name(project):
    definition = json.loads(sentencepiece_style(False, False, alphabet=""))
    project.write("tok.json", json.dumps(definition | {"normalizer": None}))
    assert check(project, ["a", "<0x41>"]) == "tokenizers"


def test_digits_as_added_tokens_agree_on_every_character(project):
    project.write("tok.json", tokenizer_of_all_pairs(None, split_digits=True))
    # Only 1.0 knows the newest cuneiform numerals.
    documents = [re.sub("[\U0001246f-\U00012686]", "", t) for t in probes.every_character()]
    assert check(project, documents + probes.awkward_texts(5000)) == "fastokens"
    assert "digits split off" in project.manifest["tokenizer"]["engine_reason"]


@pytest.mark.parametrize("pattern", [None, *sorted(agreement.SWEPT_PATTERNS)])
def test_the_patterns_that_builds_do_not_sweep_agree_on_every_character(project, pattern):
    documents = probes.every_character() + probes.awkward_texts(5000)
    project.write("tok.json", tokenizer_of_all_pairs(pattern))
    assert check(project, documents) == "fastokens"


def with_pattern(pattern):
    return lambda: train_tokenizer(pattern, extra_text=HARD * 200).to_str()


def with_replace():
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.normalizer = normalizers.Replace(Regex("^ +"), "")
    return tokenizer.to_str()


def with_overlapping_tokens():
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.add_tokens([AddedToken("<x>f", normalized=True), AddedToken("foo", normalized=False)])
    return tokenizer.to_str()


def with_a_gap_in_ids():
    definition = json.loads(default_tokenizer_json())
    token = definition["added_tokens"][0] | {"content": "<x>", "id": 9000, "special": False}
    return json.dumps(definition | {"added_tokens": [*definition["added_tokens"], token]})


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(with_pattern(SPLIT % r"\p{N}{1,3}+"), id="possessive"),
        pytest.param(with_pattern(r"\s+$|\S+|\s"), id="dollar"),
        pytest.param(with_pattern("[[:punct:]]"), id="posix"),
        pytest.param(with_pattern(SPLIT % r"\p{N}{1,2}"), id="nanochat"),
        with_replace,
        with_overlapping_tokens,
        with_a_gap_in_ids,
    ],
)
def test_the_probes_alone_catch_tokenizers_on_which_fastokens_differs(project, make):
    project.write("tok.json", make())
    project.write("data/a.jsonl", jsonl(["mill"]))  # the sample, which shows no difference
    check(project, HARD)


def test_text_that_fastokens_refuses_goes_to_tokenizers(project):
    definition = json.loads(default_tokenizer_json())
    definition["model"]["vocab"]["unused"] = definition["model"]["vocab"].pop("Î")  # a byte of Σ
    project.write("tok.json", json.dumps(definition))
    assert check(project, ["a", "aΣb", "c"]) == "fastokens"
    assert project.manifest["sources"]["web"]["fallback_documents"] == 1


IN_THIS_PROCESS = pytest.mark.parametrize("project", ["0.23"], indirect=True)


@pytest.fixture
def unprobed(project, monkeypatch):
    """A difference that no probe finds."""
    monkeypatch.setattr(probes, "added_token_texts", lambda _: [])
    project.write("tok.json", with_a_gap_in_ids())
    return project


@IN_THIS_PROCESS
def test_the_users_own_documents_can_veto_the_fast_engine(unprobed):
    assert check(unprobed, ["a <x> b"]) == "tokenizers"
    assert "a document in the sources" in unprobed.manifest["tokenizer"]["engine_reason"]


@IN_THIS_PROCESS
def test_a_source_added_later_is_compared_too(unprobed):
    assert check(unprobed, ["a"]) == "fastokens"
    unprobed.write("new/x.jsonl", jsonl(["a <x> b"]))
    unprobed.config["sources"]["new"] = {"files": "new/*"}
    with pytest.raises(ShardmillError, match="new/x.jsonl: .*engine: tokenizers"):
        unprobed.build()
