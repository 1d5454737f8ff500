"""The jobs of packed formats: each shard's whole blocks, and the blocks that the tails make."""

from collections.abc import Iterator

from shardmill.formats.catalog import FORMATS
from shardmill.formats.dataset_files import Columns
from shardmill.formats.documents import Documents
from shardmill.jobs.job import digest
from shardmill.jobs.run import Run
from shardmill.stages.datasets.kept import as_blocks, count_kept, read_span
from shardmill.stages.datasets.output import Output
from shardmill.stages.datasets.rows import read_rows
from shardmill.stages.datasets.spec import (
    Counts,
    Dataset,
    Part,
    ShardsSpec,
    Stats,
    TokenRange,
    span_tokens,
)

POOLED_PART = 0


def pack(spec: ShardsSpec, run: Run) -> Stats:
    parts, counts = {}, [count_kept(shard, spec.dataset) for shard in spec.inputs]
    for shard, own in zip(spec.inputs, counts, strict=True):
        if tokens := _in_whole_blocks(own.tokens, spec.dataset):
            # A number from the name, since a position would move when another shard is added.
            number = int(digest(shard.key)[:15], 16)
            parts[shard.split, number] = [TokenRange(shard.prefix, 0, tokens)]
    return _write(parts, counts if spec.dataset.packing else [], spec.dataset, run)


def pack_tails(spec: ShardsSpec, run: Run) -> Stats:
    """The tails are read from the token shards one by one, so they never pile up in memory."""
    counts = [count_kept(shard, spec.dataset) for shard in spec.inputs]
    parts = {}
    for split in dict.fromkeys(shard.split for shard in counts):
        if spans := _tails([shard for shard in counts if shard.split == split], spec.dataset):
            parts[split, POOLED_PART] = spans
    return _write(parts, counts, spec.dataset, run)


def packed(spans: list[TokenRange], dataset: Dataset) -> Iterator[Columns]:
    """The rows that a part holds."""
    if not (block := dataset.block):
        return read_rows(spans[0].prefix, dataset)

    def column(name: str) -> Iterator[Documents]:
        batches = (own for span in spans for own in read_span(span, dataset, name == "labels"))
        return as_blocks(batches, block)

    names = ["input_ids", "labels"] if dataset.labels else ["input_ids"]
    return (dict(zip(names, own, strict=True)) for own in zip(*map(column, names), strict=True))


def _in_whole_blocks(tokens: int, dataset: Dataset) -> int:
    return tokens - tokens % (dataset.block or 1)


def _tails(shards: list[Counts], dataset: Dataset) -> list[TokenRange]:
    """What each shard has after its last whole block, up to the last block that these fill."""
    tails = [TokenRange(s.prefix, _in_whole_blocks(s.tokens, dataset), s.tokens) for s in shards]
    wanted = _in_whole_blocks(span_tokens(tails), dataset)
    for tail in tails:
        tail.stop = min(tail.stop, tail.start + wanted)
        wanted -= tail.stop - tail.start
    return [tail for tail in tails if tail.stop > tail.start]


def _write(
    parts: dict[tuple[str, int], list[TokenRange]], counts: list[Counts], dataset: Dataset, run: Run
) -> Stats:
    output = Output(dataset, run, sum(map(span_tokens, parts.values())))
    keys = FORMATS[dataset.format].keys if dataset.blocks_per_chunk else ()
    settings = {key: getattr(dataset, key) for key in keys}
    written = []
    for (split, number), spans in parts.items():
        blocks = output.watched(packed(spans, dataset))
        files = output.module.write_blocks(output.folder(split), number, blocks, **settings)
        written.append(Part(split, spans, files, pooled=number == POOLED_PART))
    return output.finish(Stats(counts=counts, parts=written))
