"""The two questions that `shardmill locate` answers."""

import os
from collections import defaultdict
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from shardmill.errors import ShardmillError, some
from shardmill.formats.token_shard import read_document
from shardmill.jobs.built import Built, key_of, name_of, shard_of
from shardmill.stages.datasets.samples import DatasetSamples, StoredDocuments
from shardmill.stages.datasets.spec import Dataset
from shardmill.stages.tokens.samples import (
    Row,
    Stored,
    damaged,
    documents_of,
    fates_of,
    require_whole,
    rows_of,
    stored_shards,
)
from shardmill.stages.tokens.spec import DROPPED, TRAIN, VAL
from shardmill.tokenizer.frozen import PUBLISHED
from shardmill.urls import redact

Samples = StoredDocuments | DatasetSamples
_FATES = {TRAIN: "train", VAL: "val", DROPPED: "dropped"}


class Tracer:
    def __init__(self, length: int = 0) -> None:
        """`length` cuts the joined formats into blocks; without it, their samples are documents."""
        self._built = built = Built()
        self._length = length
        self._unfinished = built.unfinished()
        self._unfinished.update(map(name_of, filter(built.is_behind, built.receipts.values())))
        self._stored = stored_shards(built)
        self._entries: dict[str, list[Stored]] = defaultdict(list)
        for shard in self._stored.values():
            self._entries[shard.receipt.entry].append(shard)
        self._datasets = {receipt.entry: receipt for receipt in built.of_rule("index_dataset")}

    def sample(self, name: str, split: str, number: int) -> dict[str, Any]:
        """A sample's ids and text, and the row behind each of its documents."""
        from tokenizers import Tokenizer

        entry = self._entry(name)
        samples = self._samples(entry, split)
        if not 0 <= number < samples.count:
            raise ShardmillError(
                f"{entry} has {samples.count:,} sample(s) in {split}, counted from 0, so there is "
                f"no sample {number}."
            )
        sample = samples.sample(number)
        try:
            tokenizer = Tokenizer.from_file(PUBLISHED)
        except Exception:  # `tokenizers` raises plain Exceptions
            raise damaged(PUBLISHED) from None
        ids, documents = list[int](), []
        for prefix, group in groupby(sample.pieces, lambda piece: piece.prefix):
            pieces, stored = list(group), self._stored[prefix]
            require_whole(stored)
            rows = rows_of(self._built, stored, [piece.document for piece in pieces])
            for piece, row in zip(pieces, rows, strict=True):
                own = read_document(prefix, piece.document)[piece.start : piece.stop].tolist()
                documents.append(
                    {
                        **_described(row),
                        "position": len(ids),
                        "tokens": [piece.start, piece.stop],
                        "document_tokens": piece.length,
                        "text": tokenizer.decode(own, skip_special_tokens=False),
                    }
                )
                ids += own
        return {
            "name": entry,
            "split": split,
            "sample": number,
            "samples": samples.count,
            "file": sample.file,
            "token": sample.token,
            "documents": documents,
            "text": tokenizer.decode(ids, skip_special_tokens=False),
            "ids": ids,
        }

    def row(
        self, file: str, number: int, name: str | None = None, split: str | None = None
    ) -> list[dict[str, Any]]:
        """For each source that reads the row, its fate and the samples that hold it."""
        self._require_finished(*(() if name else self._unfinished))
        entries = [self._entry(name)] if name else [*self._entries, *self._datasets]
        outputs = {
            (entry, own): self._samples(entry, own)
            for entry in entries
            for own in self._splits(entry, split if name else None)
            if split in (None, own)
        }
        prefixes = dict.fromkeys(p for samples in outputs.values() for p in samples.prefixes)
        answers = []
        for row, fates in self._rows(file, number):
            copies = {}
            for stored in map(self._stored.__getitem__, prefixes):
                if stored.is_mixed or key_of(stored.receipt) == row.shard.key:
                    require_whole(stored)
                    if documents := documents_of(self._built, stored, row):
                        copies[stored.prefix] = documents
            found = [
                {"name": entry, "split": own, **place}
                for (entry, own), samples in outputs.items()
                if (place := _place(samples, copies))
            ]
            if not len(fate := np.fromfile(fates, np.uint8, 1, offset=row.number)):
                raise damaged(fates)
            answers.append({**_described(row), "fate": _FATES[int(fate[0])], "in": found})
        return answers

    def _entry(self, name: str) -> str:
        known = [*self._entries, *self._datasets]
        matches = [entry for entry in known if name in (entry, entry.partition("/")[2])]
        if len(matches) > 1:
            raise ShardmillError(f"`{name}` names two things. Write {' or '.join(matches)}.")
        if not matches:
            self._require_finished(name.rpartition("/")[2])
            raise ShardmillError(
                f"the build has no tokenized source, mix or dataset `{name}`. It has: "
                f"{some(known, 30) or 'none'}."
            )
        return matches[0]

    def _require_finished(self, *names: str) -> None:
        for name in sorted(self._unfinished.intersection(names)):
            raise ShardmillError(
                f"the last build did not finish {name}, so its files may not belong together. "
                "Run the build again first."
            )

    def _splits(self, entry: str, required: str | None) -> list[str]:
        if entry in self._datasets:
            splits: list[str] = self._datasets[entry].spec["splits"]
        else:
            splits = list(dict.fromkeys(shard.split for shard in self._entries[entry]))
        if required not in (None, *splits):
            raise ShardmillError(f"{entry} has no split `{required}`; it has {some(splits)}.")
        return splits

    def _samples(self, entry: str, split: str) -> Samples:
        closing = self._datasets.get(entry)
        self._require_finished(
            entry.partition("/")[2], *(closing.spec["sources"] if closing else ())
        )
        self._splits(entry, split)
        if not closing:
            return StoredDocuments([s for s in self._entries[entry] if s.split == split])
        dataset = msgspec.convert(closing.spec["dataset"], Dataset)
        length = dataset.context_length or self._length
        return DatasetSamples(dataset, split, *self._built.layout(closing, split), length)

    def require_joined(self, name: str) -> None:
        closing = self._datasets.get(self._entry(name))
        if not closing or "context_length" in closing.spec["dataset"]:
            raise ShardmillError(
                f"--length is for megatron and llmc datasets. The samples of {name} are fixed."
            )

    def _rows(self, file: str, number: int) -> list[tuple[Row, str]]:
        """The row in each shard that has it, with that shard's fates file."""
        shards = [(shard_of(receipt), receipt) for receipt in self._built.readers()]
        named = [pair for pair in shards if pair[0].origin == redact(file)]
        real = os.path.realpath(file)
        named += [
            pair for pair in shards if pair not in named and os.path.realpath(pair[0].path) == real
        ]
        if not named:
            files = list(dict.fromkeys(shard.origin for shard, _ in shards))
            raise ShardmillError(f"the build did not read {redact(file)}. It read {some(files, 5)}")
        held = [range(shard.start, shard.start + receipt.stats["rows"]) for shard, receipt in named]
        rows = [
            (Row(shard, number - shard.start), fates_of(receipt))
            for (shard, receipt), own in zip(named, held, strict=True)
            if number in own
        ]
        if not rows:
            ranges = some([f"{own[0]} to {own[-1]}" for own in dict.fromkeys(held) if own])
            raise ShardmillError(
                f"the build read no row {number} of {redact(file)}. Its rows are: "
                f"{ranges or 'none'}."
            )
        return rows


def _place(samples: Samples, copies: dict[str, list[int]]) -> dict[str, Any] | None:
    held = [
        samples.holding(prefix, document)
        for prefix in samples.prefixes
        for document in copies.get(prefix, ())
    ]
    if numbers := sorted({number for own in held if isinstance(own, list) for number in own}):
        return {"samples": numbers}
    return {"samples": [], "reason": held[0]} if held else None


def _described(row: Row) -> dict[str, Any]:
    return {"source": row.shard.source, "file": row.shard.origin, "row": row.in_file}
