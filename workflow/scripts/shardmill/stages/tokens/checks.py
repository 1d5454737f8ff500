"""Check the sources' verdicts and token shards, in ways that serve later stages' shards too."""

from collections.abc import Iterable
from functools import lru_cache, partial

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardmill.corpus.verdicts import DROPPED, SPLITS, blocks_of
from shardmill.formats.documents import Documents
from shardmill.jobs.audit import Audit
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.retokenize import Retokenizer
from shardmill.stages.tokens.samples import SourceTokens, Stored
from shardmill.stages.tokens.structure import Rules, check_shard
from shardmill.tokenizer.frozen import FREEZE_JOB, Frozen

MOST_SUSPECTS = 1000  # of a token shard that are looked up in the sources
Keys = NDArray[np.uint64]


class KeySet:
    """Held-out documents or rows, as sorted 8-byte keys that the training side streams past."""

    def __init__(self, parts: Iterable[Keys]) -> None:
        self._keys = np.concatenate([np.empty(0, np.uint64), *parts])
        self._keys.sort()

    def __len__(self) -> int:
        return len(self._keys)

    def has(self, keys: Keys) -> NDArray[np.bool_]:
        if not len(self):
            return np.zeros(len(keys), bool)
        return np.asarray(self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys)


class TokenChecks:
    def __init__(self, audit: Audit, rules: Rules) -> None:
        self._audit, self.rules = audit, rules
        self.judged = list(map(Judged, audit.trusted("tokenize") + audit.trusted("count_rows")))
        self.retokenizer = Retokenizer(audit, rules, self.judged)
        self.fraction = self.judged[0].spec.validation.fraction if self.judged else 0
        self.checked: dict[str, tuple[str, bool]] = {}  # by prefix: its split, and if it has chats
        self.validation = KeySet([])

    def check_shard(self, shard: Stored, chats: bool, keep_keys: bool = False) -> list[Keys]:
        """Its structure, and that no training document has the ids of a validation document."""
        audit, prefix, keys, suspects = self._audit, shard.prefix, [], list[int]()
        self.checked[prefix] = shard.split, chats
        counts = shard.receipt.stats[shard.split]
        for first, documents in check_shard(audit, self.rules, prefix, counts, chats):
            audit.count(documents=len(documents.lengths))
            if keep_keys:
                keys.append(_document_keys(documents))
            elif shard.split == "train" and self.validation and len(suspects) <= MOST_SUSPECTS:
                found = self.validation.has(_document_keys(documents))
                suspects += (first + np.flatnonzero(found)).tolist()
        if not audit.sound(f"{prefix}.bin", f"{prefix}.idx"):
            return []
        if len(suspects) > MOST_SUSPECTS:
            audit.unchecked.append(
                f"leaks in {prefix}.bin past its first {MOST_SUSPECTS:,} documents that have the "
                "ids of validation documents"
            )
        if audit.sound(shard.rows_path):
            self.retokenizer.add(shard, suspects[:MOST_SUSPECTS], suspect=True)
        elif suspects:
            self.retokenizer.unsettled(prefix, suspects[0])
        return keys

    def check_source(self, tokens: SourceTokens) -> list[Keys]:
        chats = any(file.may_hold_chats for file in tokens.shard.spec.shard.files)
        keys = self.check_shard(tokens, chats, bool(self.fraction) and tokens.split == "val")
        count = self.retokenizer.quotas.get(tokens.receipt.job, 0)
        self.retokenizer.draw(tokens, range(tokens.documents), count)
        return keys


@lru_cache(1)
def token_checks(audit: Audit) -> TokenChecks | None:
    """None if there is no sound tokenizer to check by."""
    freeze = audit.built.receipts.get(FREEZE_JOB)
    if not (freeze or FREEZE_JOB in audit.built.missing):  # the build has only text
        return None
    if freeze and audit.sound(*freeze.files):
        return TokenChecks(audit, Rules(msgspec.convert(freeze.stats, Frozen)))
    audit.unchecked.append("indexes, ids, framing and leaks, for want of a sound tokenizer")
    return None


def check(audit: Audit) -> None:
    judged = map(Judged, audit.trusted("tokenize") + audit.trusted("count_rows"))
    audit.each(partial(_check_verdicts, audit), shards := list(judged))
    if checks := token_checks(audit):
        _check_tokens(audit, checks)
    if audit.sample and any(shard.spec.curated for shard in shards):
        from shardmill.stages.tokens.curation.checks import CurationChecks

        audit.last_checks.append(CurationChecks(audit, shards).run)


def _check_tokens(audit: Audit, checks: TokenChecks) -> None:
    shards = list(map(Judged, audit.trusted("tokenize")))
    held_out = audit.each(checks.check_source, [SourceTokens(shard, "val") for shard in shards])
    checks.validation = KeySet(keys for shard in held_out for keys in shard)
    del held_out
    audit.each(checks.check_source, [SourceTokens(shard, "train") for shard in shards])
    audit.last_checks.append(checks.retokenizer.run)


def _document_keys(documents: Documents) -> Keys:
    """Equal texts have equal ids, and so equal keys."""
    ends = np.cumsum(documents.lengths).tolist()
    each = map(documents.ids.data.__getitem__, map(slice, [0, *ends], ends))
    return np.fromiter(map(xxh3_64_intdigest, each), np.uint64, len(ends))


def _check_verdicts(audit: Audit, shard: Judged) -> None:
    """Each row must have a verdict, as the receipt counts them and as `every` demands."""
    if not audit.sound(path := shard.verdicts):
        return
    stats, every = shard.stats, shard.spec.validation.every
    counts = np.zeros(256, np.int64)
    for first, verdicts in blocks_of(path):
        counts += np.bincount(verdicts, minlength=256)
        if every and not shard.receipt.is_outdated:
            due = (shard.row_keys(first + np.arange(len(verdicts)))[1] + 1) % every == 0
            if (wrong := (verdicts < DROPPED) & (verdicts != due)).any():
                row = Row(shard, first + int(wrong.argmax()))
                audit.wrong(path, f"{row} is on the wrong side of `every: {every}`")
    written = [stats[split]["documents"] for split in SPLITS if split in stats]
    if (
        counts.sum() != stats["rows"]
        or counts[DROPPED : len(stats["verdicts"])].sum() != sum(stats["dropped"].values())
        or counts[: len(written)].tolist() != written
    ):
        audit.wrong(path, "its rows are not the train, val and dropped ones that were counted")
