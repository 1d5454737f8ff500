"""Read the rows that a mix takes from one shard, with their tokens and, if wanted, their text."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import SPLITS
from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.jsonl import line_of
from shardmill.formats.token_shard import MASK, read_index
from shardmill.overlap import ahead
from shardmill.stages.mixes.picks import Picks
from shardmill.stages.mixes.runs import ENTRY, WINDOW_BYTES, Records, cut_up
from shardmill.stages.mixes.spec import Member, ScatterSpec
from shardmill.stages.tokens.rereading import TextRow, rows_again
from shardmill.tokenizer.encoder import Encoder

_BLOCK_ROWS = 1 << 15
Array = NDArray[Any]
# Picks, their rows (None if not read), and each one's framed ids as bytes, before any mask.
Extract = tuple[Array, list[TextRow] | None, list[bytes]]


def extract(
    member: Member, picks: Picks, spec: ScatterSpec, encoder: Encoder, threads: int
) -> Iterator[Records]:
    if not picks:
        return
    with_text, blocks = spec.with_text or spec.with_fields, _row_blocks(member)
    if with_text or not member.tokenized:
        again = rows_again(member.job, threads, spec.with_fields, with_source=True)
        blocks = ((block, rows) for block, _, rows in again)
    chosen = ahead(_choose(blocks, picks), threads)
    if member.tokenized:
        found = _stored(member, chosen, spec.with_loss)
    else:
        found = _encoded(member, chosen, encoder, spec.with_loss)
    width = np.dtype(encoder.frozen.dtype).itemsize + spec.with_loss
    for some, rows, bodies in found:
        entries = np.zeros(len(some), ENTRY)
        entries["position"], entries["row"] = some["position"], some["row"]
        entries["label"] = member.label
        entries["token_bytes"] = list(map(len, bodies))
        if with_text and rows:
            texts = [row["text"] for row in rows]
            entries["own_length"] = encoder.own_lengths(texts, entries["token_bytes"] // width)
            encoded = list(map(line_of, rows) if spec.with_fields else map(str.encode, texts))
            entries["text_bytes"] = list(map(len, encoded))
            bodies = list(map(bytes.__add__, encoded, bodies))
        yield Records(entries, bodies)


RowRange = tuple[range, list[TextRow] | None]
Chosen = tuple[range, Array, list[TextRow] | None]


def _row_blocks(member: Member) -> Iterator[RowRange]:
    rows = range(os.path.getsize(member.verdicts))
    return ((rows[start : start + _BLOCK_ROWS], None) for start in rows[::_BLOCK_ROWS])


def _choose(blocks: Iterator[RowRange], picks: Picks) -> Iterator[Chosen]:
    for block, texts in blocks:
        for rows, some in picks.within(block):
            yield rows, some, texts and [texts[i] for i in (some["row"] - block.start).tolist()]


def _encoded(
    member: Member, chosen: Iterator[Chosen], encoder: Encoder, with_loss: bool
) -> Iterator[Extract]:
    for _, some, rows in chosen:
        if rows:
            texts = [row["text"] for row in rows]
            documents = encoder.encode_checked(texts, member.job.split("/")[1], member.job)
            bodies = _each_as_bytes(documents)
            if with_loss:
                masks = _each_as_bytes(encoder.loss_of(texts, documents))
                bodies = list(map(bytes.__add__, bodies, masks))
            yield some, rows, bodies


def _each_as_bytes(documents: Documents) -> list[bytes]:
    return cut_up(documents.ids.tobytes(), documents.lengths * documents.ids.itemsize)


def _stored(member: Member, chosen: Iterator[Chosen], with_loss: bool) -> Iterator[Extract]:
    """Look the rows up in the shard's train and val token files."""
    prefixes = [member.token_prefix(split) for split in SPLITS]
    indexes = [read_index(f"{prefix}.idx") for prefix in prefixes]
    passed = [0] * len(SPLITS)
    with ExitStack() as stack:
        verdict_file = stack.enter_context(open(member.verdicts, "rb"))
        files = [stack.enter_context(open(f"{prefix}.bin", "rb")).fileno() for prefix in prefixes]
        masks = {
            file: stack.enter_context(open(prefix + MASK, "rb")).fileno()
            for file, prefix in zip(files, prefixes, strict=True)
            if with_loss and os.path.exists(prefix + MASK)
        }
        width = np.dtype(indexes[0].dtype).itemsize
        for rows, some, texts in chosen:
            verdicts = np.frombuffer(verdict_file.read(len(rows)), np.uint8)
            places = np.zeros((len(verdicts), 3), np.int64)  # os.pread's arguments for each row
            for verdict, index in enumerate(indexes):
                own = verdicts == verdict
                start, passed[verdict] = passed[verdict], passed[verdict] + int(own.sum())
                places[own, 0] = files[verdict]
                places[own, 1] = index.lengths(start, passed[verdict]) * width
                places[own, 2] = index.byte_offsets(start, passed[verdict])
            places = places[some["row"] - rows.start]
            cuts = np.flatnonzero(np.diff(np.cumsum(places[:, 1]) // (WINDOW_BYTES // 8))) + 1
            for a, b in zip([0, *cuts], [*cuts, len(some)], strict=True):
                bodies = list(map(os.pread, *places[a:b].T.tolist()))
                if sum(map(len, bodies)) != places[a:b, 1].sum():
                    raise ShardmillError(f"the tokens of {member.job} are cut short. Run again.")
                masked = places[a:b].tolist() if with_loss else ()
                for at, (file, size, offset) in enumerate(masked):
                    count = size // width
                    mask = os.pread(masks[file], count, offset // width) if masks else b"\1" * count
                    bodies[at] += mask
                yield some[a:b], texts and texts[a:b], bodies
