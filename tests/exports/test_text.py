import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models

from corpus import default_tokenizer_json

PIECES = [
    "<unk>",
    "▁",
    "▁▁",
    "▁a",
    "a",
    "b▁c",
    "##s",
    ".",
    "'",
    "n't",
    '"',
    "\\",
    "\n",
    "é",
    "\ufffd",
]
# Enough to spell "é", "水" and "😀", and to break them.
BYTES = [f"<0x{byte:02X}>" for byte in {*'é水😀 \n\0"'.encode(), 0xFF, 0xED, 0xA0}]
SPACES = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


def with_decoder(decoder, extra=()):
    pieces = [*PIECES, *sorted(BYTES), *extra]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.decoder = decoder
    return tokenizer


def unigram():
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], 0))
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def llama(*last, extra=()):
    return with_decoder(decoders.Sequence([*SPACES, *last]), extra)


@pytest.mark.parametrize(
    ("tokenizer", "engine"),
    [
        pytest.param(Tokenizer.from_str(default_tokenizer_json()), "tables", id="byte-level"),
        pytest.param(llama(decoders.Strip(" ", 1, 0)), "tables", id="llama"),
        pytest.param(llama(), "tables", id="gemma"),
        pytest.param(unigram(), "tables", id="t5"),
        pytest.param(with_decoder(decoders.WordPiece()), "tables", id="bert"),
        pytest.param(with_decoder(None), "tables", id="no decoder"),
        pytest.param(llama(decoders.Strip(" ", 2, 0)), "tokenizers", id="long strip"),
        pytest.param(llama(decoders.Replace("a.", "!")), "tokenizers", id="across tokens"),
        pytest.param(llama(extra=[""]), "tokenizers", id="empty token"),
        pytest.param(with_decoder(decoders.CTC()), "tokenizers", id="ctc"),
    ],
)
def test_text_is_the_tokenizers_own_decode(exporter, project, tokenizer, engine):
    tokenizer.add_special_tokens(["<|é 水|>"])
    tokenizer.add_tokens([AddedToken("   ", normalized=True), "Ġé", "\u2028\t\x7f"])
    project.write("tok.json", tokenizer.to_str())
    rows = exporter.random_rows([*range(8)] * 400 + [3000], seed=1)
    spelled = [tokenizer.token_to_id(f"<0x{byte:02X}>") for byte in " 水😀é".encode()]
    rows += [spelled, spelled[:-1], spelled[2:]] if None not in spelled else []
    exporter.write(rows)
    exporter.entry["batch_size"] = 10_000
    project.build()
    assert exporter.content() == exporter.expected(rows)
    assert exporter.ledger["tokenizer"]["engine"] == engine


def test_tables_that_disagree_are_not_used(exporter, project, monkeypatch):
    monkeypatch.setattr("shardmill.stages.exports.freeze._raw_bytes", lambda *_: b"\xff")
    exporter.write(rows := exporter.random_rows([500] * 4))
    project.build()
    assert exporter.content() == exporter.expected(rows)
    assert "another text" in exporter.ledger["tokenizer"]["engine_reason"]


def test_clean_up_spaces_is_that_of_transformers(exporter, project):
    from transformers import PreTrainedTokenizerBase

    draw = random.Random(0)
    parts = [" ", " ", " ", "'", *'.?!,smx\n\\"', "n't", "'t", "'ve", "'re", "'s", "'m"]
    texts = ["".join(draw.choices(parts, k=12)) for _ in range(3000)]
    exporter.write(rows := [encoding.ids for encoding in exporter.tokenizer.encode_batch(texts)])
    exporter.entry |= {"batch_size": 10_000, "clean_up_spaces": True}
    project.build()
    cleaned = exporter.expected(
        rows, edit=lambda text: PreTrainedTokenizerBase.clean_up_tokenization(None, text)
    )
    assert exporter.content() == cleaned != exporter.expected(rows)
