"""The job that freezes an export's tokenizer, and makes and proves its per-token tables."""

import hashlib
import re
from functools import partial
from importlib import import_module
from typing import Any

import msgspec
import numpy as np

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.jobs.run import Run
from shardmill.stages.exports.decoder import Table, Tables, decode_exactly, escaped
from shardmill.stages.exports.spec import DecoderSpec, tables_path, tokenizer_path
from shardmill.tokenizer.definition import BYTE_OF, Definition
from shardmill.tokenizer.files import MAIN, get_published
from shardmill.tokenizer.freeze import load_whole, pinned_revision
from shardmill.tokenizer.library import VERSION, Tokenizer

# The decoders under which a token's text depends only on whether it comes first, and on whether its
# bytes join their neighbours' into UTF-8. No sample could show that of, say, a Replace after Fuse.
_TOKEN_BY_TOKEN = re.compile(
    r"ByteLevel |Metaspace |WordPiece |(Replace )*(ByteFallback )?(Fuse (Strip )?)?"
)


def freeze_decoder(spec: DecoderSpec, run: Run) -> dict[str, Any]:
    run.warm_up_others(partial(import_module, f"{__package__}.export"), run.job.waiting)
    revision = pinned_revision(run.job.id, spec.name, spec.revision)
    files, commit = get_published(spec, revision)
    content, definition, tokenizer = load_whole(spec.name, files[MAIN])
    tables, reason = make_tables(spec.name, definition, tokenizer)
    run.write(tokenizer_path(spec.export), content)
    run.write(tables_path(spec.export), msgspec.msgpack.encode(tables))
    run.notes = {"commit": commit}
    run.versions = {"tokenizers": VERSION}
    return {
        "name": spec.name,
        "commit": commit,
        "sha256": hashlib.sha256(content).hexdigest(),
        "vocab_size": len(tables.known),
        "engine": "tables" if tables.texts else "tokenizers",
        "engine_reason": reason,
    }


def make_tables(name: str, definition: Definition, tokenizer: Tokenizer) -> tuple[Tables, str]:
    """The tables, which have texts only if those agree with `tokenizers`, and why or why not."""
    vocab = definition["model"]["vocab"]
    model_ids = range(len(vocab)) if isinstance(vocab, list) else vocab.values()
    ids = sorted({*model_ids, *tokenizer.added_tokens})
    if not ids:
        raise ShardmillError(f"the tokenizer {name} has no vocabulary.")
    known = np.zeros(ids[-1] + 1, bool)
    known[ids] = True
    digits = [b"%d" % number for number in range(len(known))]
    numbers = Table.of([b", " + number for number in digits], digits)
    plain = Tables(name, known.tobytes(), numbers, None, "tokenizers")

    steps = _decoder_steps(definition.get("decoder"))
    kinds = "".join(f"{step['type']} " for step in steps)
    strips_more = any(s["type"] == "Strip" and (s["start"] > 1 or s["stop"]) for s in steps)
    if strips_more or not _TOKEN_BY_TOKEN.fullmatch(kinds):
        return plain, f"its decoder ({kinds.strip()}) does not work token by token"

    byte_level = kinds == "ByteLevel "
    inside, first, partial = _token_texts(tokenizer, ids, byte_level)
    # Such a token would hide the start of a row, or the border between two runs of bytes.
    if ("Strip" in kinds or "ByteFallback" in kinds) and not all(inside[i] for i in ids):
        return plain, "one of its tokens decodes to nothing"
    tables = msgspec.structs.replace(
        plain, texts=Table.of(inside, first), broken_rows="replace" if byte_level else "tokenizers"
    )
    rows = _probe_rows(ids, partial)
    if tables.decode(rows, tokenizer) != decode_exactly(rows, tokenizer):
        return plain, "per-token tables gave another text than tokenizers"
    return tables, "they agree with tokenizers on every token, and on broken UTF-8"


def _decoder_steps(decoder: Definition | None) -> list[Definition]:
    if decoder and decoder["type"] == "Sequence":
        return [step for part in decoder["decoders"] for step in _decoder_steps(part)]
    return [decoder] if decoder else []


def _token_texts(
    tokenizer: Tokenizer, ids: list[int], byte_level: bool
) -> tuple[list[bytes], list[bytes], list[int]]:
    """By id, the escaped text inside a row and at its start; and the ids of parts of characters."""
    alone = later = tokenizer.decode_batch([[i] for i in ids])
    if not byte_level:
        anchor, lead = next(
            ((i, text) for i, text in zip(ids, alone, strict=True) if text.isalpha()), (ids[0], "")
        )
        pairs = tokenizer.decode_batch([[anchor, i] for i in ids])
        later = [text[len(lead) :] for text in pairs]
    inside, first, partial = [b""] * (ids[-1] + 1), [b""] * (ids[-1] + 1), []
    for i, at_start, text in zip(ids, alone, later, strict=True):
        if "\ufffd" in at_start and (raw := _raw_bytes(tokenizer.id_to_token(i) or "", byte_level)):
            at_start = text = raw.decode("utf-8", "surrogateescape")
            partial.append(i)
        inside[i] = escaped(text)
        first[i] = inside[i] if at_start == text else escaped(at_start)
    return inside, first, partial


def _raw_bytes(token: str, byte_level: bool) -> bytes | None:
    if byte_level:
        return bytes(map(BYTE_OF.__getitem__, token)) if BYTE_OF.keys() >= set(token) else None
    match = re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", token)
    return bytes.fromhex(match[1]) if match else None


def _probe_rows(ids: list[int], partial: list[int]) -> Documents:
    """Every token among others, then short rows in which parts of characters meet."""
    draw = np.random.default_rng(0)
    whole = draw.permutation(np.setdiff1d(ids, partial, assume_unique=True))
    every = np.append(whole, partial).astype(np.int64)
    every_lengths = np.diff([*range(0, len(every), 8), len(every)])
    mixed_lengths = draw.integers(0, 6, 8000)
    count = mixed_lengths.sum()
    mixed = np.where(
        draw.random(count) < 0.8, draw.choice(partial or ids, count), draw.choice(ids, count)
    )
    return Documents(np.append(every, mixed), np.append(every_lengths, mixed_lengths))
