"""How a dataset counts its samples: as whole documents, or as blocks cut from a stream of them."""

from collections.abc import Iterator

import numpy as np

from shardmill.formats.documents import Ranges
from shardmill.jobs.built import Built
from shardmill.stages.datasets.kept import REASONS, Integers, documents_of
from shardmill.stages.datasets.layout import Layout, layouts
from shardmill.stages.datasets.rows import windows
from shardmill.stages.datasets.text import samples as text
from shardmill.stages.mixes import samples as mixes
from shardmill.stages.tokens import samples as sources
from shardmill.stages.tokens.samples import Piece, Sample, Samples, Stored


def samples(built: Built, length: int) -> dict[str, dict[str, Samples]]:
    inputs = sources.samples(built, 0) | mixes.samples(built, 0)
    stored = {
        s.prefix: s for own in inputs.values() for split in own.values() for s in split.shards
    }
    return text.samples(built) | {
        f"datasets/{name}": {
            key: (RowSamples if own.dataset.packing else DatasetSamples)(own, stored, length)
            for key, own in splits.items()
        }
        for name, splits in layouts(built).items()
    }


class DatasetSamples(Samples):
    """With a block's length, samples are blocks, and each file starts a new one."""

    def __init__(self, layout: Layout, stored: dict[str, Stored], length: int) -> None:
        self._layout, self._stored = layout, stored
        self._length = length = layout.dataset.context_length or length
        self.made_from, self.takes_length = layout.spec.sources, not layout.dataset.context_length
        self.shards = [stored[shard.prefix] for shard in layout.shards if shard.prefix in stored]
        documents = [shard.documents for shard in layout.shards]
        self.ranges = Ranges([f.tokens // length for f in layout.files] if length else documents)

    def sample(self, number: int) -> Sample:
        layout, (index, within) = self._layout, self.ranges.find(number)
        if self._length:
            start = layout.written.starts[index] + within * self._length
            stop = start + self._length
        else:
            shard = self.shards[index]
            places = self._in_stream(shard, int(np.flatnonzero(self._kept(shard))[within]))
            start, stop = places[0].start, places[-1].stop
        file, token = layout.written.find(start)
        path, pieces = f"{layout.folder}/{layout.files[file].name}", self._pieces(start, stop)
        return Sample(path, token, pieces, has_labels=bool(layout.dataset.labels))

    def holding(self, shard: Stored, document: int) -> list[int] | str:
        if not (kept := self._kept(shard))[document]:
            return self._why_dropped(shard, document)
        if not self._length:
            return super().holding(shard, int(np.count_nonzero(kept[:document])))
        blocks = {b for piece in self._in_stream(shard, document) for b in self._blocks(piece)}
        return sorted(blocks) or "in the tail, after the last whole block"

    def _kept(self, shard: Stored) -> Integers:
        """The length of each document, or 0 if the dataset drops it."""
        shard.require_whole()
        return np.concatenate(
            [own.kept for own in documents_of(shard.prefix, self._layout.dataset)]
        )

    def _why_dropped(self, shard: Stored, document: int) -> str:
        dataset = self._layout.dataset
        reasons = np.concatenate([own.reasons for own in documents_of(shard.prefix, dataset)])
        if REASONS[reasons[document]] == "no_loss":
            return "dropped: none of its tokens has loss"
        limit = ", or over `context_length`" if dataset.packing else ""
        return f"dropped: its length is outside `min_tokens` and `max_tokens`{limit}"

    def _pieces(self, start: int, stop: int) -> list[Piece]:
        pieces: list[Piece] = []
        for span in self._layout.spans_of(start, stop):
            ends = np.cumsum(kept := self._kept(shard := self._stored[span.prefix]))
            inside = (kept > 0) & (ends > span.start) & (ends - kept < span.stop)
            for document in np.flatnonzero(inside).tolist():
                length, at = int(kept[document]), int(ends[document] - kept[document])
                first = max(span.start - at, 0)
                if pieces and pieces[-1][:2] == (shard, document) and pieces[-1].stop == first:
                    first = pieces.pop().start  # two parts share it, but it is one document
                pieces.append(Piece(shard, document, first, min(span.stop - at, length), length))
        return pieces

    def _in_stream(self, shard: Stored, document: int) -> list[range]:
        kept = self._kept(shard)
        start, stop = int(kept[:document].sum()), int(kept[: document + 1].sum())
        spans = zip(self._layout.spans, self._layout.read.starts, strict=False)
        own = ((span, at - span.start) for span, at in spans if span.prefix == shard.prefix)
        pieces = (range(at + max(start, s.start), at + min(stop, s.stop)) for s, at in own)
        return list(filter(None, pieces))

    def _blocks(self, piece: range) -> Iterator[int]:
        written = self._layout.written
        for file in range(written.find(piece[0])[0], written.find(piece[-1])[0] + 1):
            blocks, start = range(*self.ranges.starts[file : file + 2]), written.starts[file]
            first = max(piece[0] - start, 0) // self._length
            yield from blocks[first : (piece[-1] - start) // self._length + 1]


class RowSamples(DatasetSamples):
    """The rows of `best_fit` and `none`. Each shard that keeps a document has one file."""

    def __init__(self, layout: Layout, stored: dict[str, Stored], length: int) -> None:
        super().__init__(layout, stored, 0)
        self.takes_length = False
        self.ranges = Ranges([file.details["rows"] for file in layout.files])

    def sample(self, number: int) -> Sample:
        layout, (index, row) = self._layout, self.ranges.find(number)
        shard, token = self._stored[layout.spans[index].prefix], 0
        lengths = self._kept(shard)
        for window in windows(shard.prefix, layout.dataset):
            if row < len(window.counts):
                break
            row, token = row - len(window.counts), token + int(window.sizes.sum())
        first = int(window.counts[:row].sum())
        own = np.stack(window[:4])[:, first : first + window.counts[row]].T.tolist()
        pieces = [Piece(shard, n, at, at + size, int(lengths[n])) for n, at, _, size in own]
        path = f"{layout.folder}/{layout.files[index].name}"
        return Sample(path, token + int(window.sizes[:first].sum()), pieces, has_labels=True)

    def holding(self, shard: Stored, document: int) -> list[int] | str:
        if not self._kept(shard)[document]:
            return self._why_dropped(shard, document)
        prefixes, found = [span.prefix for span in self._layout.spans], []
        first = self.ranges.starts[prefixes.index(shard.prefix)]
        for window in windows(shard.prefix, self._layout.dataset):
            rows = np.repeat(first + np.arange(len(window.counts)), window.counts)
            found += rows[window.documents == document].tolist()
            first += len(window.counts)
        return found
