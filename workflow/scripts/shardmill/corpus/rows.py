"""The one way to a shard's rows: each with its verdict, and with its text only if it is kept."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.corpus.compose import Composer
from shardmill.corpus.filters import Filter, Filters, editors
from shardmill.corpus.filters.pages import RowError
from shardmill.corpus.read import FileReader, skip
from shardmill.corpus.readers import BATCH_BYTES, Bad, pick
from shardmill.corpus.shard import ALL_FIELDS, FileRange
from shardmill.corpus.verdicts import CURATED, DROPPED, SPLITS, ShardSpec, Verdicts, text_hashes
from shardmill.errors import ShardmillError
from shardmill.jobs.receipt import load_receipt

_MOST_JOINED_BATCHES = 16
MOST_REASONS = 200
EXAMPLES, EXCERPT_CHARACTERS = 2, 320  # for each reason


def excerpt(text: str) -> str:
    return text[:EXCERPT_CHARACTERS] + ("…" if len(text) > EXCERPT_CHARACTERS else "")


class Batch(NamedTuple):
    position: int  # of its first row among all of the shard's
    texts: list[str]  # one per row; empty for a dropped row
    verdicts: Verdicts
    members: list[tuple[int, str]]  # from which index on the rows are of which archive's member
    fields: list[dict[str, Any]]  # of each row, if they were asked for

    def is_kept(self) -> NDArray[np.bool_]:
        return self.verdicts < DROPPED

    def kept(self) -> list[str]:
        return list(filter(None, self.texts))


class _Joined(msgspec.Struct):
    """Rows of one file or many, before they are judged."""

    texts: list[str] = []
    numbers: list[int] = []  # of each row in its file
    members: list[tuple[int, str]] = []
    fields: list[dict[str, Any]] = []
    files: list[tuple[int, str]] = []  # from which index on the rows are of which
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
        with_fields: bool = False,
    ) -> None:
        self._spec, self._threads, self._stored = spec, threads, stored
        self._filters = Filters(editors(spec.filters) if stored else spec.filters)
        self._with_fields, self._unseen = with_fields, dict.fromkeys(self._filters.fields, "")
        self._unseen.pop(ALL_FIELDS[0], None)
        carried = ALL_FIELDS if with_fields else self._filters.fields
        files = (replace(file, carried=carried) for file in spec.shard.files)
        self._readers = [FileReader(file, on_bad_row, threads) for file in files]
        self._curated = list(CURATED)
        if spec.screened and not stored:
            self._curated += load_receipt(spec.screened).stats["verdicts"]
        self.examples: dict[str, list[tuple[int, str]]] = {}  # by reason: positions and excerpts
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
            if self._stored:
                self._filter(joined, position)
            rows = zip(joined.texts, joined.fields if self._with_fields else [], strict=False)
            fields: list[Any] = [self._filters.masked(own) if text else {} for text, own in rows]
            yield Batch(position, joined.texts, verdicts, joined.members, fields)
            position += len(joined.texts)
        for cause in filter(None, self._unseen.values()):
            raise ShardmillError(
                f"{self._spec.shard.title}: {cause}. Name the right one in the `field` filter. If "
                "some files rightly lack it, use a `python` filter."
            )

    def _joined(self) -> Iterator[_Joined]:
        # Each of the encoder's threads needs a batch's worth of text to be kept busy.
        wanted = BATCH_BYTES * min(self._threads, _MOST_JOINED_BATCHES) - BATCH_BYTES * 3 // 4
        joined, size, first = _Joined(), 0, self._readers[0].source
        composer = Composer(first, self._filters.masked) if first.whole_rows else None
        for self._at, reader in enumerate(self._readers):  # noqa: B020
            elsewhere = self._held_out_elsewhere(reader.source)
            for first_row, texts, dropped, member, fields in reader.texts(composer):
                offset, stop = len(joined.texts), first_row + len(texts)
                joined.texts += texts
                joined.fields += fields
                joined.files.append((offset, reader.source.origin))
                joined.numbers += range(first_row, stop)
                joined.dropped |= {offset + index: reason for index, reason in dropped.items()}
                if member:
                    joined.members.append((offset, member))
                if elsewhere is not None:
                    own = elsewhere[slice(*np.searchsorted(elsewhere, [first_row, stop]))]
                    joined.elsewhere += (own - first_row + offset).tolist()
                size += sum(map(len, texts)) + 32 * len(texts)
                # Other fields may be far larger than the text, so their batches are not joined.
                if size >= wanted or (fields and not first.is_one_document):
                    yield joined
                    joined, size = _Joined(), 0
        if joined.texts:
            yield joined

    def _judge(self, batch: _Joined, position: int) -> Verdicts:
        for path in self._spec.curated:
            reasons = np.fromfile(path, np.uint8, len(batch.texts), "", position).tolist()
            for index in np.flatnonzero(reasons).tolist():
                reason = batch.dropped.setdefault(index, self._curated[reasons[index]])
                self._keep_example(reason, position + index, batch.texts[index])
                if reasons[index] >= len(CURATED):
                    batch.texts[index] = ""
        self._filter(batch, position)
        hashes = text_hashes(batch.texts)
        self._text_digest.update(hashes.data)
        verdicts = self._spec.validation.holds_out(batch.numbers, hashes).astype(np.uint8)
        for index in batch.elsewhere:
            # Not moved to val: another row with this text may be in train.
            if not verdicts[index]:
                batch.dropped.setdefault(index, "held_out_elsewhere")
        for index, reason in sorted(batch.dropped.items()):
            verdicts[index] = self._numbers.setdefault(reason, len(self._numbers))
            if len(self._numbers) > MOST_REASONS:
                raise ShardmillError(
                    f"{self._spec.shard.title}: rows were dropped for over {MOST_REASONS} reasons, "
                    f"such as `{reason}`. Have the `python` filter return a few fixed ones."
                )
            self._dropped[reason] += 1
        return verdicts

    def _filter(self, batch: _Joined, position: int) -> None:
        if not self._filters:
            return
        for name in list(self._unseen):
            for value in (pick(row, name) for row in batch.fields if row):
                if not isinstance(value, Bad):
                    del self._unseen[name]
                    break
                self._unseen[name] = f"no row has the field `{name}`"
        try:
            edited, reasons = self._filters.apply(batch.texts, batch.fields)
        except RowError as error:
            file = batch.files[bisect_right(batch.files, error.index, key=lambda own: own[0]) - 1]
            raise ShardmillError(f"{file[1]}, row {batch.numbers[error.index]}: {error}.") from None
        for index, reason in sorted(reasons.items()):
            self._keep_example(reason, position + index, batch.texts[index])
        batch.texts = edited
        batch.dropped |= reasons

    def _keep_example(self, reason: str, position: int, text: str) -> None:
        if text and len(self.examples.get(reason, ())) < EXAMPLES:
            start = self._filters.masked(text[: 10 * EXCERPT_CHARACTERS])
            self.examples.setdefault(reason, []).append((position, excerpt(start)))

    def _held_out_elsewhere(self, file: FileRange) -> NDArray[np.int64] | None:
        if self._stored or file.path not in self._others:
            return None
        found = [np.empty(0, np.int64)]
        for other in self._others[file.path]:
            filters = Filters(msgspec.json.decode(other.edits or "[]", type=list[Filter]))
            composer = Composer(other, filters.masked) if other.whole_rows else None
            for first_row, texts, dropped, *_ in FileReader(other, skip).texts(composer):
                texts, filtered = filters.apply(texts, [])
                numbers = range(first_row, first_row + len(texts))
                held_out = self._spec.validation.holds_out(numbers, text_hashes(texts))
                held_out[[*dropped, *filtered]] = False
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
