"""Check each mix: its token shards, the row behind each document, and its parquet."""

import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.corpus.verdicts import VAL, Validation, blocks_of, text_hashes
from shardmill.formats.token_shard import read_document
from shardmill.jobs.audit import Audit
from shardmill.stages.mixes.samples import MixPart, mix_parts
from shardmill.stages.mixes.spec import ORIGIN, parquet_path
from shardmill.stages.tokens.checks import Keys, KeySet, TokenChecks, token_checks
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.retokenize import LONGEST_CHARACTERS

PARQUET_BATCH_ROWS = 1024
_ROW_BITS = 40


def check(audit: Audit) -> None:
    if checks := token_checks(audit):
        for parts in mix_parts(audit.built).values():
            audit.each(_MixChecks(audit, checks, parts).check_part, parts)


class _MixChecks:
    def __init__(self, audit: Audit, checks: TokenChecks, parts: list[MixPart]) -> None:
        self._audit, self._checks, self._parts = audit, checks, parts
        self._members = members = parts[0].members
        self._chats = any(file.may_hold_chats for m in members for file in m.spec.shard.files)
        self._is_sampled = np.array([m.receipt.job in checks.retokenizer.quotas for m in members])
        self._whole = all([audit.sound(member.verdicts) for member in members])  # noqa: C419
        self._validation = KeySet(
            _keys(number, start + np.flatnonzero(verdicts == VAL))
            for number, member in enumerate(members)
            if audit.sound(member.verdicts)
            for start, verdicts in blocks_of(member.verdicts)
        )
        files = dict.fromkeys(own[0] for member in members for own in member.stats["ranges"])
        self._file_numbers = {file: number for number, file in enumerate(files)}
        self._test = KeySet(
            self._row_keys(origins)
            for part in parts
            if part.split == "test" and audit.sound(part.rows_path)
            for _, origins in blocks_of(part.rows_path, ORIGIN)
        )

    def _row_keys(self, origins: NDArray[Any]) -> Keys:
        """By file and row there, so equal for one row whichever members read it."""
        keys, order = np.zeros(len(origins), np.uint64), np.argsort(origins["member"])
        numbers, starts = np.unique(origins["member"][order], return_index=True)
        for number, own in zip(numbers.tolist(), np.split(order, starts[1:]), strict=True):
            member: Judged = self._members[number % len(self._members)]
            files = np.array([self._file_numbers[file] for file, *_ in member.stats["ranges"]])
            indexes, rows = member.row_keys(origins["row"][own])
            keys[own] = _keys(files[indexes], rows)
        return keys

    def check_part(self, part: MixPart) -> None:
        share = self._audit.sample / sum(other.split == part.split for other in self._parts)
        self._check_rows(part)
        self._checks.check_shard(part, self._chats)
        for first, origins in self._origins(part):
            found = first + np.flatnonzero(self._is_sampled[origins["member"]])
            count = int(np.ceil(share * len(origins) / part.documents))
            self._checks.retokenizer.draw(part, found.tolist(), count)
        # A chat's text does not tell its template's tokens from those in its messages.
        self._check_parquet(part, 0 if self._chats else int(np.ceil(share / 4)))

    def _origins(self, part: MixPart) -> Any:
        return blocks_of(part.rows_path, ORIGIN) if self._audit.sound(part.rows_path) else ()

    def _check_rows(self, part: MixPart) -> None:
        """Train has no validation row, and none that test has."""
        audit, path = self._audit, part.rows_path
        if audit.sound(path) and audit.expected[path].bytes != part.documents * ORIGIN.itemsize:
            audit.wrong(path, f"it lacks an origin for each of {part.documents:,} documents")
        for first, origins in self._origins(part):
            members = origins["member"]
            if members.min() < 0 or members.max() >= len(self._members):
                audit.wrong(path, "it names a shard that the mix does not draw on")
                return
            is_held_out, leaks = self._validation.has(_keys(members, origins["row"])), {}
            if part.split == "train":
                leaks["is held out for validation"] = is_held_out
                if self._test:
                    is_in_test = self._test.has(self._row_keys(origins))
                    leaks["is also in the mix's test split"] = is_in_test
            elif part.split == "val" and self._whole:
                leaks["is a training row"] = ~is_held_out
            for cause, found in leaks.items():
                if found.any():
                    member, position = origins[index := int(found.argmax())].tolist()
                    row = Row(self._members[member], position)
                    audit.wrong(f"{part.prefix}.bin", f"document {first + index:,}, {row}, {cause}")

    def _check_parquet(self, part: MixPart, samples: int) -> None:
        """It must have the rows of its token shard, of which `samples` are tokenized again."""
        audit, encode = self._audit, self._checks.retokenizer.encode
        if not audit.sound(path := parquet_path(part.receipt.key)):
            return
        import pyarrow.parquet as pq

        if not audit.sound(f"{part.prefix}.bin", f"{part.prefix}.idx"):
            samples = 0
        by_text = Validation(self._checks.fraction if part.split == "train" else 0)
        with audit.reading(path), pq.ParquetFile(path, pre_buffer=False) as file:
            if (rows := file.metadata.num_rows) != part.documents:
                raise ValueError(f"it has {rows:,} rows, and its token shard {part.documents:,}")
            drawn = random.Random(path).sample(range(rows), min(rows, samples))
            chosen, first = sorted(drawn, reverse=True), 0
            for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=["text"], use_threads=False):
                if not (by_text.share or chosen):
                    return
                texts = batch.column(0).to_pylist()
                if (held := by_text.holds_out((), text_hashes(texts))).any():
                    raise ValueError(f"row {first + int(held.argmax()):,} is a validation text")
                while chosen and chosen[-1] < first + len(texts):
                    text = texts[(row := chosen.pop()) - first]
                    if len(text) <= LONGEST_CHARACTERS and (
                        encode(text) != read_document(part.prefix, row).tolist()
                    ):
                        raise ValueError(f"row {row:,} is not the text of that document's tokens")
                first += len(texts)


def _keys(numbers: Any, rows: NDArray[Any]) -> Keys:
    return np.asarray(np.int64(numbers) << _ROW_BITS | rows, np.uint64)
