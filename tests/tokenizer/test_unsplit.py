"""Our own engine, against `tokenizers` on random vocabularies."""

import random

import pytest

from shardmill.tokenizer import bpe
from shardmill.tokenizer.definition import PLAIN_TOKEN
from shardmill.tokenizer.engines import reference_engine, with_fallback
from shardmill.tokenizer.library import Tokenizer
from shardmill.tokenizer.unsplit import as_unsplit

MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPEND = {"type": "Prepend", "prepend": "▁"}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
STEPS = {
    "gemma": {"normalizer": MARK},
    "llama": {"normalizer": {"type": "Sequence", "normalizers": [PREPEND, MARK]}},
    "mistral": {"pre_tokenizer": METASPACE},
}
LETTERS = "▁abc<>\0é中→😀"  # "→" begins with the first byte of "▁", and "Ё" ends with its last
ADDED = {"<a>": True, "a>b": False, "<a": False, "\n": False, "\n\n": False, "▁▁c": False}


def random_definition(draw, style="gemma", normalized=False):
    pieces, merges = [*LETTERS], []
    for _ in range(draw.choice([10, 60, 300])):
        pair = [draw.choice(pieces[: draw.choice([3, 11, 999])]) for _ in range(2)]
        merges.append(pair)
        pieces.append("".join(pair))
    if draw.random() < 0.5:  # as in converted models, a merge may come before its parts'
        draw.shuffle(merges)
    names = dict.fromkeys([*pieces, *ADDED, *(f"<0x{byte:02X}>" for byte in range(256))])
    vocab = {piece: number for number, piece in enumerate(names)}
    added = [
        PLAIN_TOKEN | {"id": vocab[t], "content": t, "special": special, "normalized": normalized}
        for t, special in ADDED.items()
    ]
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": True}
    return {"version": "1.0", "model": model, "added_tokens": added, **STEPS[style]}


def random_texts(draw, count=300):
    parts = [*LETTERS, *ADDED, *"  aabЁz🙂", "a" * 31, " " * 40]
    return ["".join(draw.choices(parts, k=draw.choice([0, 1, 2, 5, 300]))) for _ in range(count)]


def lists(documents):
    return [ids.tolist() for ids in documents.each()]


@pytest.mark.parametrize("slots", [1, 4096])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("style", STEPS)
def test_the_ids_are_exact_whatever_the_cache_holds(monkeypatch, style, normalized, slots):
    monkeypatch.setattr(bpe, "CACHE_SLOTS", slots)
    for seed in range(8):
        draw, parse = random.Random(seed), seed % 2 == 0
        definition = random_definition(draw, style, normalized)
        engine, texts = bpe.unsplit_engine(as_unsplit(definition), parse), random_texts(draw)
        expected = lists(Tokenizer.of(definition).encode(texts, parse))
        assert lists(engine(texts)) == expected
        assert lists(engine(texts[::-1])) == expected[::-1]
        assert lists(engine([])) == []


@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word", "normalized"])
@pytest.mark.parametrize("style", STEPS)
def test_text_is_refused_or_exact_where_one_added_token_has_an_option(style, option):
    draw = random.Random(0)
    definition = random_definition(draw, style)
    definition["added_tokens"][0][option] = True
    engine, tokenizer = bpe.unsplit_engine(as_unsplit(definition), True), Tokenizer.of(definition)
    mended = with_fallback(engine, reference_engine(tokenizer, True))
    texts = random_texts(draw)
    assert lists(mended(texts)) == lists(tokenizer.encode(texts, True))
    assert lists(engine(["a b"])) == [tokenizer.ids("a b", True)]


def test_a_long_text_that_cannot_be_cut():
    draw = random.Random(0)
    definition = random_definition(draw)
    definition["model"]["merges"] += [[a, b] for a in "ab" for b in "ab"]
    for piece in ("aa", "ab", "ba", "bb"):
        definition["model"]["vocab"].setdefault(piece, len(definition["model"]["vocab"]))
    texts = ["a" * 300_000, "a", "".join(draw.choices("ab", k=300_000))]
    engine = bpe.unsplit_engine(as_unsplit(definition), False)
    assert lists(engine(texts)) == lists(Tokenizer.of(definition).encode(texts, False))


def test_a_character_that_the_vocabulary_cannot_spell_is_refused_every_time():
    definition = random_definition(random.Random(0))
    definition["model"]["byte_fallback"] = False
    engine = bpe.unsplit_engine(as_unsplit(definition), False)
    for _ in range(2):
        with pytest.raises(ValueError, match="character with no id"):
            engine(["a z"])


def test_a_vocabulary_that_merges_byte_pieces_is_left_to_other_engines():
    definition = random_definition(random.Random(0))
    model = definition["model"]
    model["vocab"]["a<0x7A>"] = len(model["vocab"])
    model["merges"].append(["a", "<0x7A>"])
    assert as_unsplit(definition) is None
