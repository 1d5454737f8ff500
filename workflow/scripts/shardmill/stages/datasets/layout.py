"""Which tokens of which shards each file of a dataset holds, as the jobs' receipts tell it."""

from collections.abc import Iterator

import msgspec

from shardmill.formats.documents import Ranges
from shardmill.jobs.built import Built
from shardmill.jobs.receipt import Receipt
from shardmill.stages.datasets.spec import IndexSpec, Stats, TokenRange


class Layout:
    """One split, in the order in which its loader reads it, whichever jobs wrote it."""

    def __init__(self, spec: IndexSpec, split: str, jobs: dict[str, Stats]) -> None:
        self.spec, self.dataset, self.split, self.jobs = spec, spec.dataset, split, list(jobs)
        self.folder = spec.dataset.folder(split)
        self.shards = [s for stats in jobs.values() for s in stats.counts if s.split == split]
        self.parts = [p for stats in jobs.values() for p in stats.parts if p.split == split]
        rank = {shard.prefix: number for number, shard in enumerate(self.shards)}
        self.parts.sort(key=lambda p: (p.pooled, rank[p.spans[0].prefix], p.spans[0].start))
        self.spans = [span for part in self.parts for span in part.spans]
        self.files = [file for part in self.parts for file in part.files]
        # The split's one stream of tokens, as it was read and as it was written.
        self.read = Ranges([span.stop - span.start for span in self.spans])
        self.written = Ranges([file.tokens for file in self.files])

    def spans_of(self, start: int, stop: int) -> Iterator[TokenRange]:
        while start < min(stop, self.read.total):
            index, within = self.read.find(start)
            span = self.spans[index]
            size = min(stop - start, span.stop - span.start - within)
            yield TokenRange(span.prefix, span.start + within, span.start + within + size)
            start += size


def layouts_of(spec: IndexSpec, receipts: list[Receipt]) -> dict[str, Layout]:
    jobs = {receipt.job: msgspec.convert(receipt.stats, Stats) for receipt in receipts}
    return {split: Layout(spec, split, jobs) for split in spec.splits}


def layouts(built: Built) -> dict[str, dict[str, Layout]]:
    """By name and split, of the datasets whose jobs all have their receipts."""
    return {
        r.key: layouts_of(msgspec.convert(r.spec, IndexSpec), [built.receipts[n] for n in r.needs])
        for r in built.of_rule("index_dataset")
        if built.missing.isdisjoint(r.needs)
    }
