"""The one way to a shard's rows: each with its verdict, and with its text only if it is kept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.corpus.compose import Composer
from shardmill.corpus.read import FileReader, skip
from shardmill.corpus.readers import BATCH_BYTES
from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import CURATED, DROPPED, SPLITS, ShardSpec, Verdicts, text_hashes

_MOST_JOINED_BATCHES = 16


class Batch(NamedTuple):
    position: int  # of its first row among all of the shard's
    texts: list[str]  # one per row; empty for a dropped row
    verdicts: Verdicts
    members: list[tuple[int, str]]  # from which index on the rows are of which archive's member

    def kept(self) -> list[str]:
        return list(filter(None, self.texts))


class _Joined(msgspec.Struct):
    """Rows of one file or many, before they are judged."""

    texts: list[str] = []
    numbers: list[int] = []  # of each row in its file
    members: list[tuple[int, str]] = []
    # By index in `texts`.
    dropped: dict[int, str] = {}
    elsewhere: list[int] = []  # held out by another source


class KeptRows:
    """Iterate once for the batches. `stats` and `file_hashes` are complete after that.

    Rows are judged as they come, unless there is a file of `stored` verdicts to apply.
    """

    def __init__(
        self,
        spec: ShardSpec,
        on_bad_row: Callable[[dict[str, Any]], None] | None = skip,
        threads: int = 1,
        stored: str = "",
    ) -> None:
        self._spec, self._threads, self._stored = spec, threads, stored
        self._readers = [FileReader(file, on_bad_row, threads) for file in spec.shard.files]
        self._at, self._others = 0, defaultdict[str, list[FileRange]](list)
        for other in spec.other_readings:
            self._others[other.path].append(other)
        self._numbers = {name: number for number, name in enumerate(SPLITS)}
        self._dropped: Counter[str] = Counter()
        self._text_digest = xxh3_128()

    def __iter__(self) -> Iterator[Batch]:
        position = 0
        for joined in self._joined():
            if self._stored:
                verdicts = np.fromfile(self._stored, np.uint8, len(joined.texts), "", position)
            else:
                verdicts = self._judge(joined, position)
            for index in np.flatnonzero(verdicts >= DROPPED).tolist():
                joined.texts[index] = ""
            yield Batch(position, joined.texts, verdicts, joined.members)
            position += len(joined.texts)

    def _joined(self) -> Iterator[_Joined]:
        # Each of the encoder's threads needs a batch's worth of text to be kept busy.
        wanted = BATCH_BYTES * min(self._threads, _MOST_JOINED_BATCHES) - BATCH_BYTES * 3 // 4
        joined, size, first = _Joined(), 0, self._spec.shard.files[0]
        composer = Composer(first) if first.whole_rows else None
        for self._at, reader in enumerate(self._readers):  # noqa: B020
            elsewhere = self._held_out_elsewhere(reader.source)
            for first_row, texts, dropped, member in reader.texts(composer):
                offset, stop = len(joined.texts), first_row + len(texts)
                joined.texts += texts
                joined.numbers += range(first_row, stop)
                joined.dropped |= {offset + index: reason for index, reason in dropped.items()}
                if member:
                    joined.members.append((offset, member))
                if elsewhere is not None:
                    own = elsewhere[slice(*np.searchsorted(elsewhere, [first_row, stop]))]
                    joined.elsewhere += (own - first_row + offset).tolist()
                if (size := size + sum(map(len, texts)) + 32 * len(texts)) >= wanted:
                    yield joined
                    joined, size = _Joined(), 0
        if joined.texts:
            yield joined

    def _judge(self, batch: _Joined, position: int) -> Verdicts:
        hashes = text_hashes(batch.texts)
        self._text_digest.update(hashes.data)
        verdicts = self._spec.validation.holds_out(batch.numbers, hashes).astype(np.uint8)
        for path in self._spec.curated:
            reasons = np.fromfile(path, np.uint8, len(hashes), "", position)
            for index in np.flatnonzero(reasons).tolist():
                batch.dropped.setdefault(index, CURATED[reasons[index]])
        for index in batch.elsewhere:
            # Not moved to val: another row with this text may be in train.
            if not verdicts[index]:
                batch.dropped.setdefault(index, "held_out_elsewhere")
        for index, reason in sorted(batch.dropped.items()):
            verdicts[index] = self._numbers.setdefault(reason, len(self._numbers))
            self._dropped[reason] += 1
        return verdicts

    def _held_out_elsewhere(self, file: FileRange) -> NDArray[np.int64] | None:
        if self._stored or file.path not in self._others:
            return None
        found = [np.empty(0, np.int64)]
        for other in self._others[file.path]:
            for first_row, texts, dropped, _ in FileReader(other, skip):
                numbers = range(first_row, first_row + len(texts))
                held_out = self._spec.validation.holds_out(numbers, text_hashes(texts))
                held_out[list(dropped)] = False
                found.append(first_row + np.flatnonzero(held_out))
        return np.sort(np.concatenate(found))

    @property
    def done(self) -> float:
        return (self._at + self._readers[self._at].done) / len(self._readers)

    def file_hashes(self) -> dict[str, str]:
        return {reader.source.path: reader.sha256 for reader in self._readers}

    def stats(self) -> dict[str, Any]:
        return {
            "rows": sum(reader.rows for reader in self._readers),
            "dropped": dict(self._dropped),
            "repaired": sum(reader.repaired for reader in self._readers),
            "verdicts": list(self._numbers),
            "text_digest": self._text_digest.hexdigest(),
            # A file is known by its bytes, so no path, link or mount makes another of it. The
            # user's own reader numbers rows of its own.
            "ranges": [
                [r.sha256 + r.source.reader.rpartition(":")[2], r.source.start, r.rows]
                for r in self._readers
            ],
        }
