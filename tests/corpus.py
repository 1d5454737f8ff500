"""Text and tokenizers that the tests make for themselves."""

import gzip
import json
import random
from functools import cache

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

EOS = "<|endoftext|>"
WORDS = [
    "the",
    "a",
    "mill",
    "stone",
    "grain",
    "water",
    "wheel",
    "turns",
    "flour",
    "é",
    "größe",
    "水車",
    "1984",
    "3.14",
    "😀",
    ",",
    ".",
    "\n",
    "it's",
]


def texts(count, seed=0, words=(3, 40)):
    """Documents that all differ, also between seeds."""
    draw = random.Random(seed)
    return [
        f"{seed}-{row} " + " ".join(draw.choices(WORDS, k=draw.randint(*words)))
        for row in range(count)
    ]


def jsonl(documents, field="text"):
    return "".join(json.dumps({field: d}, ensure_ascii=False) + "\n" for d in documents).encode()


def jsonl_gz(documents):
    return gzip.compress(jsonl(documents), mtime=0)


def train_tokenizer(pattern=None, specials=(EOS,), extra_text=()):
    """A small byte-level BPE, split like GPT-2 or by `pattern`."""
    from tokenizers import trainers  # 1.0 has none, and a process with it imports this file

    tokenizer = Tokenizer(models.BPE())
    bytes_step = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pattern is None)
    tokenizer.pre_tokenizer = bytes_step
    if pattern:
        split = pre_tokenizers.Split(Regex(pattern), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, bytes_step])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=list(specials),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*texts(200), *extra_text], trainer)
    return tokenizer


@cache
def default_tokenizer_json():
    return train_tokenizer().to_str()


def expected_ids(documents):
    """What the default tokenizer's token shards should hold."""
    tokenizer = Tokenizer.from_str(default_tokenizer_json())
    tokenizer.encode_special_tokens = True
    return [e.ids + [tokenizer.token_to_id(EOS)] for e in tokenizer.encode_batch(documents)]


def record(kind, content, number=0):
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: http://example.org/{number}\r\n"
    head += f"WARC-Date: 2024-05-06T07:08:09Z\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content + b"\r\n\r\n"


def wet(documents):
    pages = (record("conversion", own.encode(), n) for n, own in enumerate(documents))
    return [record("warcinfo", b"isPartOf: test\r\n"), *pages]


def prose(seed, sentences=8):
    """English enough for every filter, a sentence to a line."""
    draw, syllables = random.Random(seed), ["ba", "cor", "den", "fi", "gal", "mo", "nu", "ter"]

    def words():
        return " ".join("".join(draw.choices(syllables, k=3)) for _ in range(3))

    return "\n".join(f"So the {words()} and {words()} of {words()}." for _ in range(sentences))


def rows_as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
