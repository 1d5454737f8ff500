"""The one way to a shard's rows: each with its verdict, and with its text only if it is kept."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.corpus.read import FileReader, Texts, skip
from shardmill.corpus.shard import FileRange
from shardmill.corpus.verdicts import DROPPED, SPLITS, ShardSpec, Verdicts, text_hashes

_MOST_JOINED_BATCHES = 16


class Batch(NamedTuple):
    position: int  # of its first row among all of the shard's
    texts: list[str]  # one per row; empty for a dropped row
    verdicts: Verdicts

    def kept(self) -> list[str]:
        return list(filter(None, self.texts))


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
        self._numbers = {name: number for number, name in enumerate(SPLITS)}
        self._dropped: Counter[str] = Counter()
        self._text_digest = xxh3_128()

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches()
        for first in batches:
            # Each of the encoder's threads needs a batch's worth of text to be kept busy.
            for more in islice(batches, min(self._threads, _MOST_JOINED_BATCHES) - 1):
                first.texts.extend(more.texts)
                first = first._replace(verdicts=np.append(first.verdicts, more.verdicts))
            yield first

    def _batches(self) -> Iterator[Batch]:
        position = 0
        for reader in self._readers:
            elsewhere = None if self._stored else self._held_out_elsewhere(reader.source)
            for batch in reader:
                if elsewhere is None:
                    verdicts = np.fromfile(self._stored, np.uint8, len(batch.texts), "", position)
                else:
                    verdicts = self._judge(batch, elsewhere)
                for index in np.flatnonzero(verdicts >= DROPPED).tolist():
                    batch.texts[index] = ""
                yield Batch(position, batch.texts, verdicts)
                position += len(batch.texts)

    def _judge(self, batch: Texts, elsewhere: NDArray[np.int64]) -> Verdicts:
        hashes = text_hashes(batch.texts)
        self._text_digest.update(hashes.data)
        verdicts = self._spec.validation.holds_out(batch.first_row, hashes).astype(np.uint8)
        first, stop = np.searchsorted(elsewhere, [batch.first_row, batch.first_row + len(hashes)])
        for index in (elsewhere[first:stop] - batch.first_row).tolist():
            # Not moved to val: another row with this text may be in train.
            if not verdicts[index]:
                batch.dropped.setdefault(index, "held_out_elsewhere")
        for index, reason in sorted(batch.dropped.items()):
            verdicts[index] = self._numbers.setdefault(reason, len(self._numbers))
            self._dropped[reason] += 1
        return verdicts

    def _held_out_elsewhere(self, file: FileRange) -> NDArray[np.int64]:
        found = [np.empty(0, np.int64)]
        for other in (other for other in self._spec.other_readings if other.path == file.path):
            for first_row, texts, dropped in FileReader(other, skip):
                held_out = self._spec.validation.holds_out(first_row, text_hashes(texts))
                held_out[list(dropped)] = False
                found.append(first_row + np.flatnonzero(held_out))
        return np.sort(np.concatenate(found))

    @property
    def done(self) -> float:
        return sum(reader.done for reader in self._readers) / len(self._readers)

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
