"""Check what was made from token shards: a dataset's files, and a mix's parquet."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.corpus.read import Batch
from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.dataset_files import DataFile
from shardmill.formats.token_shard import read_document
from shardmill.jobs.audit import Audit
from shardmill.jobs.built import key_of
from shardmill.jobs.receipt import Receipt
from shardmill.stages.datasets.kept import read_span
from shardmill.stages.datasets.spec import Dataset, Part, TokenRange
from shardmill.stages.mixes.spec import parquet_path
from shardmill.stages.tokens.retokenize import LONGEST_CHARACTERS
from shardmill.stages.tokens.samples import Stored
from shardmill.stages.tokens.spec import VAL, Validation
from shardmill.stages.tokens.split import row_fates
from shardmill.stages.tokens.structure import Rules, check_shard

PARQUET_BATCH_ROWS = 1024


class DatasetFile(NamedTuple):
    """One file of a dataset, and the tokens that it should hold."""

    dataset: Dataset
    split: str
    file: DataFile
    spans: list[TokenRange]


def dataset_files(audit: Audit, closing: Receipt) -> Iterator[DatasetFile]:
    """Also checks that each split's index lists just these files, in this order."""
    dataset = msgspec.convert(closing.spec["dataset"], Dataset)
    module = format_module(dataset.format)
    for split in closing.spec["splits"]:
        parts = audit.built.layout(closing, split)[1]
        files = [DatasetFile(dataset, split, *pair) for part in parts for pair in _by_file(part)]
        index = f"{dataset.folder(split)}/{getattr(module, 'INDEX', '')}"
        if audit.sound(index):
            with audit.reading(index):
                if module.listed_files(Path(index).read_text()) != [f.file.name for f in files]:
                    raise ValueError("it does not list the split's files in their order")
        yield from files


def _by_file(part: Part) -> Iterator[tuple[DataFile, list[TokenRange]]]:
    waiting = deque(part.spans)
    for file in part.files:
        spans, missing = [], file.tokens
        while missing and waiting:
            span = waiting.popleft()
            if (stop := span.start + missing) < span.stop:
                waiting.appendleft(TokenRange(span.prefix, stop, span.stop))
            spans.append(TokenRange(span.prefix, span.start, min(stop, span.stop)))
            missing -= spans[-1].stop - span.start
        yield file, spans


def check_dataset_file(
    audit: Audit, rules: Rules, shards: dict[str, Stored], chats: set[str], written: DatasetFile
) -> None:
    """It must equal token shards of its own split, so what holds for them holds for it."""
    dataset, split, file, spans = written
    path = f"{dataset.folder(split)}/{file.name}"
    inputs = [shards.get(span.prefix) for span in spans]
    if FORMATS[dataset.format].blended:
        has_chats = any(shard is None or shard.receipt.entry in chats for shard in inputs)
        deque(check_shard(audit, rules, path.removesuffix(".bin"), None, has_chats), maxlen=0)
        if not audit.sound(f"{path.removesuffix('.bin')}.idx"):
            return
    if not audit.sound(path):
        return
    with audit.reading(path):
        if foreign := next((shard for shard in inputs if shard and shard.split != split), None):
            raise ValueError(f"it was made from {foreign.prefix}.bin, which is not {split}")
        read = format_module(dataset.format).read_ids
        found = _digest(read(path, file.tokens, dataset.context_length, rules.frozen.dtype))
        if not audit.sound(*(f"{span.prefix}.{end}" for span in spans for end in ("bin", "idx"))):
            audit.count(uncompared=1)
        elif found != _digest(ids for span in spans for ids, _ in read_span(span, dataset)):
            raise ValueError("it does not hold the tokens of the shards that it was made from")


def _digest(batches: Iterable[NDArray[Any]]) -> bytes:
    content = xxh3_128()
    for ids in batches:
        content.update(ids.astype("<i4", copy=False).data)
    return content.digest()


def check_parquet(
    audit: Audit,
    part: Stored,
    fraction: float | None,
    encode: Callable[[str], list[int]] | None,
    samples: int,
) -> None:
    """It must have the rows of its token shard, of which `samples` are compared with `encode`."""
    if not audit.sound(path := parquet_path(key_of(part.receipt))):
        return
    import pyarrow.parquet as pq

    if not audit.sound(f"{part.prefix}.bin", f"{part.prefix}.idx"):
        samples = 0
    with audit.reading(path), pq.ParquetFile(path, pre_buffer=False) as file:
        if (rows := file.metadata.num_rows) != part.documents:
            raise ValueError(f"it has {rows:,} rows, and its token shard {part.documents:,}")
        drawn = random.Random(path).sample(range(rows), min(rows, samples)) if encode else []
        chosen, first = sorted(drawn, reverse=True), 0
        by_text = fraction and part.split == "train"
        for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=["text"], use_threads=False):
            if not (by_text or chosen):
                return
            texts = batch.column(0).to_pylist()
            if by_text and (held := row_fates(Batch(0, texts), Validation(fraction)) == VAL).any():
                raise ValueError(f"row {first + int(held.argmax()):,} is a validation text")
            while encode and chosen and chosen[-1] < first + len(texts):
                text = texts[(row := chosen.pop()) - first]
                if len(text) <= LONGEST_CHARACTERS and (
                    encode(text) != read_document(part.prefix, row).tolist()
                ):
                    raise ValueError(f"row {row:,} is not the text of that document's tokens")
            first += len(texts)
