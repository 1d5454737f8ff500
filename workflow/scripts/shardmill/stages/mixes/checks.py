"""Held-out documents and rows, as sorted 8-byte keys that the training side streams past."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardmill.corpus.shard import Shard
from shardmill.formats.documents import Documents
from shardmill.jobs.audit import Audit
from shardmill.jobs.built import name_of
from shardmill.jobs.receipt import Receipt
from shardmill.stages.mixes.gather import ORIGIN
from shardmill.stages.tokens.samples import Row, Stored, blocks_of, fates_of
from shardmill.stages.tokens.spec import DROPPED, SPLITS, TRAIN, VAL

Keys = NDArray[np.uint64]
_ROW_BITS = 40


class KeySet:
    def __init__(self, parts: Iterable[Keys]) -> None:
        self._keys = np.concatenate([np.empty(0, np.uint64), *parts])
        self._keys.sort()

    def __len__(self) -> int:
        return len(self._keys)

    def has(self, keys: Keys) -> NDArray[np.bool_]:
        if not len(self):
            return np.zeros(len(keys), bool)
        found: NDArray[np.bool_] = (
            self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        )
        return found


def document_keys(documents: Documents) -> Keys:
    """Equal texts have equal ids, and so equal keys."""
    ends = np.cumsum(documents.lengths).tolist()
    each = map(documents.ids.data.__getitem__, map(slice, [0, *ends], ends))
    return np.fromiter(map(xxh3_64_intdigest, each), np.uint64, len(ends))


def check_fates(audit: Audit, reader: Receipt) -> None:
    """Each row must have a fate, as the receipt counts them and as `every` demands."""
    if not audit.sound(path := fates_of(reader)):
        return
    stats, every = reader.stats, reader.spec["validation"].get("every")
    counts = np.zeros(256, np.int64)
    for first, fates in blocks_of(path, np.uint8):
        counts += np.bincount(fates, minlength=256)
        if every:
            due = np.arange(first + 1, first + 1 + len(fates)) % every == 0
            if (wrong := np.where(due, fates == TRAIN, fates == VAL)).any():
                row = first + int(wrong.argmax())
                audit.wrong(path, f"row {row:,} is on the wrong side of `every: {every}`")
    recorded = {DROPPED: sum(stats["dropped"].values())}
    recorded |= {fate: stats[s]["documents"] for fate, s in enumerate(SPLITS) if s in stats}
    if not counts.sum() == counts[: DROPPED + 1].sum() == stats["rows"] or any(
        counts[fate] != count for fate, count in recorded.items()
    ):
        audit.wrong(path, "its rows are not the train, val and dropped ones that were counted")


class MixRows:
    """Checks a mix by row: train has no validation row, and none that test has."""

    def __init__(self, audit: Audit, parts: list[Stored]) -> None:
        self._audit = audit
        self.members = audit.built.members(name_of(parts[0].receipt))
        first: dict[Shard, int] = {}
        self._files = np.array(
            [
                first.setdefault(member.shard.identity(), number)
                for number, member in enumerate(self.members)
            ]
        )
        self._whole = all([audit.sound(member.fates) for member in self.members])  # noqa: C419
        self._validation = KeySet(
            self._keys(number, start + np.flatnonzero(fates == VAL))
            for number, member in enumerate(self.members)
            if audit.sound(member.fates)
            for start, fates in blocks_of(member.fates, np.uint8)
        )
        self._test = KeySet(
            self._keys(origins["member"], origins["row"])
            for part in parts
            if part.split == "test" and audit.sound(part.rows_path)
            for _, origins in blocks_of(part.rows_path, ORIGIN)
        )

    def _keys(self, members: Any, rows: NDArray[Any]) -> Keys:
        keys: Keys = (self._files.take(members, mode="clip") << _ROW_BITS | rows).astype(np.uint64)
        return keys

    def check(self, part: Stored) -> None:
        audit, path = self._audit, part.rows_path
        if not audit.sound(path):
            return
        if audit.expected[path].bytes != part.documents * ORIGIN.itemsize:
            audit.wrong(
                path, f"it does not have an origin for each of {part.documents:,} documents"
            )
        for first, origins in blocks_of(path, ORIGIN):
            members = origins["member"]
            if members.min() < 0 or members.max() >= len(self.members):
                audit.wrong(path, "it names a shard that the mix does not draw on")
                return
            keys, leaks = self._keys(members, origins["row"]), {}
            if part.split == "train":
                leaks["is held out for validation"] = self._validation.has(keys)
                leaks["is also in the mix's test split"] = self._test.has(keys)
            elif part.split == "val" and self._whole:
                leaks["is a training row"] = ~self._validation.has(keys)
            for cause, found in leaks.items():
                if found.any():
                    member, row = origins[index := int(found.argmax())].tolist()
                    origin = Row(self.members[member].shard, row)
                    audit.wrong(
                        f"{part.prefix}.bin", f"document {first + index:,}, {origin}, {cause}"
                    )
