"""How a split counts its samples: as whole documents, or as blocks cut from a stream of them."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from shardmill.formats.token_shard import read_index
from shardmill.stages.datasets.kept import Integers, is_kept
from shardmill.stages.datasets.spec import Counts, Dataset, Part, TokenRange
from shardmill.stages.tokens.samples import Stored, damaged


class Piece(NamedTuple):
    """The tokens that a sample has of one document."""

    prefix: str
    document: int
    start: int
    stop: int
    length: int  # of the whole document


class Sample(NamedTuple):
    file: str
    token: int  # where it starts among the file's tokens
    pieces: list[Piece]


class _Ranges:
    """Things of known sizes, end to end."""

    def __init__(self, sizes: list[int]) -> None:
        self.starts = list(accumulate(sizes, initial=0))
        self.total = self.starts[-1]

    def find(self, position: int) -> tuple[int, int]:
        """The thing that holds a position, and the position within it."""
        index = bisect_right(self.starts, position) - 1
        return index, position - self.starts[index]


class StoredDocuments:
    """A source or mix: each document of its token shards is a sample."""

    def __init__(self, shards: list[Stored]) -> None:
        self.prefixes = [shard.prefix for shard in shards]
        self._documents = _Ranges([shard.documents for shard in shards])
        self.count = self._documents.total

    def sample(self, number: int) -> Sample:
        shard, document = self._documents.find(number)
        prefix = self.prefixes[shard]
        index = read_index(f"{prefix}.idx")
        length = int(index.lengths(document, document + 1)[0])
        token = int(index.byte_offsets(document, document + 1)[0]) // np.dtype(index.dtype).itemsize
        return Sample(f"{prefix}.bin", token, [Piece(prefix, document, 0, length, length)])

    def holding(self, prefix: str, document: int) -> list[int] | str:
        """The samples that have a part of the document, or why there is none."""
        return [self._documents.starts[self.prefixes.index(prefix)] + document]


class DatasetSamples:
    """A dataset's split. With a `length`, samples are blocks, and each file starts a new one."""

    def __init__(
        self, dataset: Dataset, split: str, shards: list[Counts], parts: list[Part], length: int
    ) -> None:
        self._dataset, self._length = dataset, length
        self.prefixes = [shard.prefix for shard in shards]
        self._spans = [span for part in parts for span in part.spans]
        files = [file for part in parts for file in part.files]
        self._paths = [f"{dataset.folder(split)}/{file.name}" for file in files]
        # The split's one stream of tokens, as it was read and as it was written.
        self._read = _Ranges([span.stop - span.start for span in self._spans])
        self._written = _Ranges([file.tokens for file in files])
        self._samples = _Ranges(
            [file.tokens // length for file in files] if length else [s.documents for s in shards]
        )
        self.count = self._samples.total

    def sample(self, number: int) -> Sample:
        index, within = self._samples.find(number)
        if self._length:
            start = self._written.starts[index] + within * self._length
            stop = start + self._length
        else:
            pieces = self._in_stream(self._kept_document(self.prefixes[index], within))
            start, stop = pieces[0].start, pieces[-1].stop
        file, token = self._written.find(start)
        found = [piece for span in self._spans_of(start, stop) for piece in self._pieces(span)]
        return Sample(self._paths[file], token, _joined(found))

    def holding(self, prefix: str, document: int) -> list[int] | str:
        kept_before = 0
        for first, lengths, kept, ends in self._positions(prefix):
            kept_before += int(np.count_nonzero(kept[: document - first]))
            if (index := document - first) < len(lengths):
                length, end = int(lengths[index]), int(ends[index])
                break
        else:
            raise damaged(f"{prefix}.idx")
        if not kept[index]:
            return f"dropped: its {length:,} tokens are outside `min_tokens` and `max_tokens`"
        if not self._length:
            return [self._samples.starts[self.prefixes.index(prefix)] + kept_before]
        pieces = self._in_stream(TokenRange(prefix, end - length, end))
        blocks = sorted({block for piece in pieces for block in self._blocks(piece)})
        return blocks or "in the tail, after the last whole block"

    def _positions(self, prefix: str) -> Iterator[tuple[int, Integers, Integers, Integers]]:
        """By block: its first document's number, the lengths, those that are kept, and the ends."""
        first = before = 0
        for lengths in read_index(f"{prefix}.idx").length_blocks():
            kept = lengths * is_kept(lengths, self._dataset)
            yield first, lengths, kept, before + np.cumsum(kept)
            first, before = first + len(lengths), before + int(kept.sum())

    def _kept_document(self, prefix: str, number: int) -> TokenRange:
        for _, _, kept, ends in self._positions(prefix):
            if number < len(indices := np.flatnonzero(kept)):
                index = indices[number]
                return TokenRange(prefix, int(ends[index] - kept[index]), int(ends[index]))
            number -= len(indices)
        raise damaged(f"{prefix}.idx")

    def _pieces(self, span: TokenRange) -> Iterator[Piece]:
        for first, _, kept, ends in self._positions(span.prefix):
            inside = (kept > 0) & (ends > span.start) & (ends - kept < span.stop)
            for index in np.flatnonzero(inside).tolist():
                length, start = int(kept[index]), int(ends[index] - kept[index])
                taken = max(span.start - start, 0), min(span.stop - start, length)
                yield Piece(span.prefix, first + index, *taken, length)
            if ends[-1] >= span.stop:
                return
        raise damaged(f"{span.prefix}.idx")

    def _spans_of(self, start: int, stop: int) -> Iterator[TokenRange]:
        while start < stop:
            index, within = self._read.find(start)
            span = self._spans[index]
            size = min(stop - start, span.stop - span.start - within)
            yield TokenRange(span.prefix, span.start + within, span.start + within + size)
            start += size

    def _in_stream(self, wanted: TokenRange) -> list[range]:
        pieces = [
            range(
                at + max(wanted.start, span.start) - span.start,
                at + min(wanted.stop, span.stop) - span.start,
            )
            for span, at in zip(self._spans, self._read.starts, strict=False)
            if span.prefix == wanted.prefix
        ]
        return list(filter(None, pieces))

    def _blocks(self, piece: range) -> Iterator[int]:
        first_file, last_file = (self._written.find(piece[end])[0] for end in (0, -1))
        for file in range(first_file, last_file + 1):
            start = self._written.starts[file]
            blocks = range(*self._samples.starts[file : file + 2])
            first = max(piece[0] - start, 0) // self._length
            yield from blocks[first : (piece[-1] - start) // self._length + 1]


def _joined(pieces: list[Piece]) -> list[Piece]:
    """A document that two files or parts share is still one document."""
    joined: list[Piece] = []
    for piece in pieces:
        if joined and joined[-1][:2] == piece[:2] and joined[-1].stop == piece.start:
            joined[-1] = joined[-1]._replace(stop=piece.stop)
        else:
            joined.append(piece)
    return joined
