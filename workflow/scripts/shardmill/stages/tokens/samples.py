"""Between the rows of the sources, the documents of token shards, and the samples made of them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import SPLITS, blocks_of
from shardmill.errors import ShardmillError, some
from shardmill.formats.documents import Ranges
from shardmill.formats.token_shard import MASK, endings, read_document, read_index
from shardmill.jobs.built import Built
from shardmill.jobs.receipt import Receipt
from shardmill.stages.tokens.judged import Judged, Row, judged_shards
from shardmill.stages.tokens.spec import token_prefix
from shardmill.urls import redact


class Stored(ABC):
    """One token shard. `rows_path` is the file that ties its documents to rows."""

    def __init__(self, receipt: Receipt, split: str, prefix: str, rows_path: str) -> None:
        self.receipt, self.split, self.prefix, self.rows_path = receipt, split, prefix, rows_path
        self.documents: int = receipt.stats.get(split, {}).get("documents", 0)

    @abstractmethod
    def rows_of(self, documents: list[int]) -> list[Row]:
        """The row of each of these documents, which are in rising order."""

    @abstractmethod
    def documents_of(self, row: Row) -> list[int]:
        """The row's copies here."""

    def ids_of(self, document: int) -> NDArray[Any]:
        return read_document(self.prefix, document)

    def paths(self) -> list[str]:
        ends = endings(self.prefix + MASK in self.receipt.files)
        return [*(self.prefix + end for end in ends), self.rows_path]

    def require_whole(self) -> None:
        """By size only: hashing is for `shardmill verify`."""
        for path in (own for own in self.paths() if own not in self.receipt.freed):
            if not os.path.isfile(path) or os.path.getsize(path) != self.receipt.files[path].bytes:
                raise damaged(path)


class SourceTokens(Stored):
    def __init__(self, shard: Judged, split: str) -> None:
        prefix = token_prefix(split, shard.receipt.key)
        super().__init__(shard.receipt, split, prefix, shard.verdicts)
        self.shard = shard

    def rows_of(self, documents: list[int]) -> list[Row]:
        wanted, rows = np.array(documents, np.int64), list[Row]()
        for first, verdicts in blocks_of(self.rows_path):
            own = first + np.flatnonzero(verdicts == SPLITS.index(self.split))
            rows += [Row(self.shard, row) for row in own[wanted[wanted < len(own)]].tolist()]
            if not len(wanted := wanted[wanted >= len(own)] - len(own)):
                return rows
        raise damaged(self.rows_path)

    def documents_of(self, row: Row) -> list[int]:
        if row.shard.receipt is not self.receipt:
            return []
        self.require_whole()
        own = np.fromfile(self.rows_path, np.uint8, row.position + 1) == SPLITS.index(self.split)
        return [int(own[:-1].sum())] if own[-1] else []


class SourceRows(SourceTokens):
    """The same documents, whether or not they were tokenized."""

    def paths(self) -> list[str]:
        return [self.rows_path]


class Piece(NamedTuple):
    """The tokens that a sample has of one document."""

    shard: Stored
    document: int
    start: int
    stop: int
    length: int  # of the whole document


class Sample(NamedTuple):
    file: str
    token: int  # where it starts among the file's tokens
    pieces: list[Piece]
    text: str = ""  # of a dataset of text, which has no tokens
    has_labels: bool = False


class Samples:
    """How one split counts its samples. Here, each document of its token shards is one."""

    made_from: Sequence[str] = ()  # the names of other entries
    takes_length = False

    def __init__(self, shards: list[Stored]) -> None:
        self.shards, self.ranges = shards, Ranges([shard.documents for shard in shards])

    def sample(self, number: int) -> Sample:
        which, document = self.ranges.find(number)
        (shard := self.shards[which]).require_whole()
        lengths = read_index(f"{shard.prefix}.idx").lengths(0, document + 1)
        whole = Piece(shard, document, 0, int(lengths[-1]), int(lengths[-1]))
        return Sample(f"{shard.prefix}.bin", int(lengths[:-1].sum()), [whole])

    def holding(self, shard: Stored, document: int) -> list[int] | str:
        """The samples that have a part of the document, or the reason why there is none."""
        return [self.ranges.starts[self.shards.index(shard)] + document]


def by_entry(shards: Iterable[Stored]) -> dict[str, dict[str, Samples]]:
    grouped: dict[str, dict[str, list[Stored]]] = {}
    for shard in shards:
        grouped.setdefault(shard.receipt.entry, {}).setdefault(shard.split, []).append(shard)
    return {entry: {key: Samples(own[key]) for key in own} for entry, own in grouped.items()}


def samples(built: Built, length: int) -> dict[str, dict[str, Samples]]:
    return by_entry(SourceTokens(Judged(r), s) for r in built.of_rule("tokenize") for s in SPLITS)


def rows_named(built: Built, file: str, number: int) -> Iterator[tuple[Row, str]]:
    """The row in each shard that has it, with its verdict there."""
    origins, held, wanted, real = [], [], redact(file), os.path.realpath(file)
    for shard in judged_shards(built):
        position = 0
        for own, rows in shard.files():
            origins.append(own.origin)
            if own.origin == wanted or os.path.realpath(own.path) == real:
                held.append(rows)
                if number in rows:
                    row = Row(shard, position + rows.index(number))
                    if not len(found := np.fromfile(shard.verdicts, np.uint8, 1, "", row.position)):
                        raise damaged(shard.verdicts)
                    yield row, shard.stats["verdicts"][found[0]]
            position += len(rows)
    if not held:
        read = some(list(dict.fromkeys(origins)), 5)
        raise ShardmillError(f"the build did not read {redact(file)}. It read {read}")
    if not any(number in rows for rows in held):
        ranges = some([f"{rows[0]} to {rows[-1]}" for rows in dict.fromkeys(held) if rows])
        raise ShardmillError(
            f"the build read no row {number} of {redact(file)}. Its rows are: {ranges or 'none'}."
        )


def damaged(path: str) -> ShardmillError:
    return ShardmillError(
        f"{path} is missing or damaged. Run `shardmill verify --repair`, and build again."
    )
