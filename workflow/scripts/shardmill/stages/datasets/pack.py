"""The jobs of packed formats: each shard's whole blocks, and the blocks that the tails make."""

from shardmill.formats.catalog import FORMATS
from shardmill.jobs.job import digest
from shardmill.jobs.run import Run
from shardmill.stages.datasets.kept import as_blocks, count_kept
from shardmill.stages.datasets.output import Output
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
    parts = {}
    for shard in spec.inputs:
        counts = count_kept(shard, spec.dataset)
        if tokens := _in_whole_blocks(counts.tokens, spec.dataset):
            # A number from the name, since a position would move when another shard is added.
            number = int(digest(shard.key)[:15], 16)
            parts[shard.split, number] = [TokenRange(shard.prefix, 0, tokens)]
    return _write(parts, [], spec.dataset, run)


def pack_tails(spec: ShardsSpec, run: Run) -> Stats:
    """The tails are read from the token shards one by one, so they never pile up in memory."""
    counts = [count_kept(shard, spec.dataset) for shard in spec.inputs]
    parts = {}
    for split in dict.fromkeys(shard.split for shard in counts):
        if spans := _tails([shard for shard in counts if shard.split == split], spec.dataset):
            parts[split, POOLED_PART] = spans
    return _write(parts, counts, spec.dataset, run)


def _in_whole_blocks(tokens: int, dataset: Dataset) -> int:
    assert dataset.context_length
    return tokens - tokens % dataset.context_length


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
    assert dataset.context_length
    output = Output(dataset, run, sum(map(span_tokens, parts.values())))
    settings = {key: getattr(dataset, key) for key in FORMATS[dataset.format].keys}
    written = []
    for (split, number), spans in parts.items():
        blocks = as_blocks(output.read(spans), dataset.context_length)
        files = output.module.write_blocks(output.folder(split), number, blocks, **settings)
        written.append(Part(split, spans, files, pooled=number == POOLED_PART))
    return output.finish(Stats(counts=counts, parts=written))
