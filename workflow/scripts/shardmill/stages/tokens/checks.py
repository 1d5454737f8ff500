"""All the checks, in the order in which they depend on one another."""

import os
from collections import Counter, defaultdict
from functools import partial

import msgspec
import numpy as np

from shardmill.inspect.verify import check_records, check_strays
from shardmill.jobs.audit import Audit
from shardmill.jobs.built import Built, name_of, shard_of
from shardmill.jobs.receipt import Receipt
from shardmill.paths import receipt_path
from shardmill.stages.datasets.checks import check_dataset_file, check_parquet, dataset_files
from shardmill.stages.mixes.checks import Keys, KeySet, MixRows, check_fates, document_keys
from shardmill.stages.tokens.retokenize import Retokenizer
from shardmill.stages.tokens.samples import Stored, stored_shards
from shardmill.stages.tokens.structure import Rules, check_shard
from shardmill.tokenizer.frozen import FREEZE_JOB, Frozen

MOST_SUSPECTS = 1000  # of a token shard that are looked up in the sources


def verify(threads: int, sample: int, seed: int = 0) -> Audit:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the threads are ours
    audit = Audit(Built(), threads)
    check_records(audit)
    check_strays(audit)
    left = sum(record.bytes for record in audit.expected.values()) - audit.counts["bytes"]
    with audit.progress("Checking files", left, "B"):
        rules = _rules(audit)
        tokens = rules and _TokenChecks(audit, rules, sample, seed)
        if tokens:
            tokens.check_files()
        audit.each(audit.sound, audit.expected)
    if tokens:
        tokens.retokenizer.run()
    if uncompared := audit.counts["uncompared"]:
        audit.unchecked.append(f"{uncompared:,} dataset file(s) against their bad token shards")
    return audit


def _rules(audit: Audit) -> Rules | None:
    freeze = audit.built.receipts.get(FREEZE_JOB)
    if freeze and audit.sound(*freeze.files):
        return Rules(msgspec.convert(freeze.stats, Frozen))
    if freeze or FREEZE_JOB in audit.built.missing:
        audit.unchecked.append("indexes, ids, framing and leaks, for want of a sound tokenizer")
    return None


class _TokenChecks:
    def __init__(self, audit: Audit, rules: Rules, sample: int, seed: int) -> None:
        self._audit, self._rules, self._sample = audit, rules, sample
        built = audit.built
        self.retokenizer = Retokenizer(audit, rules, sample, seed)
        self._readers = self._trusted("tokenize") + self._trusted("count_rows")
        self._fraction = self._readers and self._readers[0].spec["validation"].get("fraction") or 0
        self._shards = {
            prefix: shard
            for prefix, shard in stored_shards(built).items()
            if receipt_path(shard.receipt.job) not in audit.problems
            if not shard.is_mixed or f"select_rows/{name_of(shard.receipt)}" in built.receipts
        }
        self._parts = Counter((s.receipt.entry, s.split) for s in self._shards.values())
        self._chats = {r.entry for r in self._readers if shard_of(r).may_hold_chats}
        self._chats |= {
            receipt.entry
            for receipt in built.of_rule("select_rows")
            if any(member.shard.may_hold_chats for member in built.members(name_of(receipt)))
        }
        self._validation = KeySet([])

    def _trusted(self, rule: str) -> list[Receipt]:
        receipts = self._audit.built.of_rule(rule)
        return [r for r in receipts if receipt_path(r.job) not in self._audit.problems]

    def check_files(self) -> None:
        audit = self._audit
        audit.each(partial(check_fates, audit), self._readers)
        by_kind: dict[str, list[Stored]] = defaultdict(list)
        for shard in self._shards.values():
            by_kind[shard.receipt.entry if shard.is_mixed else shard.split].append(shard)
        held_out = audit.each(self._check_shard, by_kind.pop("val", []))
        self._validation = KeySet(keys for shard in held_out for keys in shard)
        del held_out
        audit.each(self._check_shard, by_kind.pop("train", []))
        for parts in by_kind.values():
            audit.each(partial(self._check_part, MixRows(audit, parts)), parts)

        whole = [
            r for r in self._trusted("index_dataset") if audit.built.missing.isdisjoint(r.needs)
        ]
        audit.each(
            partial(check_dataset_file, audit, self._rules, self._shards, self._chats),
            [file for closing in whole for file in dataset_files(audit, closing)],
        )

    def _check_shard(self, shard: Stored) -> list[Keys]:
        """Returns the keys of a source's validation documents, if texts decide the split."""
        audit, prefix, keys, suspects = self._audit, shard.prefix, [], list[int]()
        counts, chats = shard.receipt.stats[shard.split], shard.receipt.entry in self._chats
        for first, documents in check_shard(audit, self._rules, prefix, counts, chats):
            audit.count(documents=len(documents.lengths))
            if self._fraction and shard.split == "val" and not shard.is_mixed:
                keys.append(document_keys(documents))
            elif shard.split == "train" and self._validation and len(suspects) <= MOST_SUSPECTS:
                found = self._validation.has(document_keys(documents))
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
            self.retokenizer.draw(shard, self._parts[shard.receipt.entry, shard.split])
        elif suspects:
            self.retokenizer.unsettled(prefix, suspects[0])
        return keys

    def _check_part(self, rows: MixRows, part: Stored) -> None:
        rows.check(part)
        self._check_shard(part)
        # A chat's text does not tell its template's tokens from those in its messages.
        encode = None if part.receipt.entry in self._chats else self.retokenizer.encode
        samples = -(-self._sample // (4 * self._parts[part.receipt.entry, part.split]))
        check_parquet(self._audit, part, self._fraction, encode, samples)
