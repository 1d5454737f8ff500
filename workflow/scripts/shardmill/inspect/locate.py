"""The two questions that `shardmill locate` answers, from receipts and indexes."""

from itertools import groupby
from typing import Any

import numpy as np

from shardmill import stages
from shardmill.corpus.verdicts import SPLITS
from shardmill.errors import ShardmillError, some
from shardmill.formats.documents import NO_LABEL
from shardmill.formats.token_shard import read_mask
from shardmill.jobs.built import last_build, name_of
from shardmill.paths import TOKENIZER
from shardmill.printable import with_loss_marked
from shardmill.stages.tokens.judged import Row
from shardmill.stages.tokens.samples import Samples, damaged, rows_named
from shardmill.tokenizer.frozen import PUBLISHED


class Tracer:
    def __init__(self, length: int = 0) -> None:
        """`length` cuts the joined formats into blocks; without it, their samples are documents."""
        self._built = built = last_build()
        self._length = length
        self._unfinished = built.unfinished()
        self._unfinished.update(map(name_of, filter(built.is_behind, built.receipts.values())))
        self._entries: dict[str, dict[str, Samples]] = {}
        for stage in stages.modules("samples", built.sections()):
            self._entries |= stage.samples(built, length)

    def sample(self, name: str, split: str, number: int) -> dict[str, Any]:
        """A sample's ids and text, and the row behind each of its documents."""
        from shardmill.tokenizer.library import Tokenizer

        entry = self._entry(name)
        samples = self._samples(entry, split)
        if not 0 <= number < (count := samples.ranges.total):
            raise ShardmillError(
                f"{entry} has {count:,} sample(s) in {split}, counted from 0, so there is "
                f"no sample {number}."
            )
        sample = samples.sample(number)
        facts = {"name": entry, "split": split, "sample": number, "samples": count}
        if sample.text:
            (row,) = sample.pieces[0].shard.rows_of([sample.pieces[0].document])
            place = {"file": sample.file, "row": sample.pieces[0].document}
            return facts | place | {"documents": [_described(row)], "text": sample.text}
        try:
            tokenizer = Tokenizer.from_file(f"{TOKENIZER}/{PUBLISHED}")
        except Exception:  # `tokenizers` raises plain Exceptions
            raise damaged(f"{TOKENIZER}/{PUBLISHED}") from None
        ids, loss, documents = list[int](), list[int](), []
        for shard, group in groupby(sample.pieces, lambda piece: piece.shard):
            shard.require_whole()
            pieces = list(group)
            for piece, row in zip(pieces, shard.rows_of([p.document for p in pieces]), strict=True):
                own = shard.ids_of(piece.document)[piece.start : piece.stop].tolist()
                documents.append(
                    {
                        **_described(row),
                        "position": len(ids),
                        "tokens": [piece.start, piece.stop],
                        "document_tokens": piece.length,
                        "text": tokenizer.decode(own),
                    }
                )
                ids += own
                if sample.has_labels:
                    mask = read_mask(shard.prefix, piece.document)
                    loss += mask[piece.start : piece.stop].tolist()
                    marked = with_loss_marked(tokenizer.decode, own, loss[-len(own) :])
                    documents[-1]["text_with_loss"] = marked
        return {
            **facts,
            "file": sample.file,
            "token": sample.token,
            "documents": documents,
            "text": tokenizer.decode(ids),
            "ids": ids,
            **({"labels": np.where(loss, ids, NO_LABEL).tolist()} if loss else {}),
        }

    def row(
        self, file: str, number: int, name: str | None = None, split: str | None = None
    ) -> list[dict[str, Any]]:
        """For each source that reads the row, its verdict and the samples that hold it."""
        self._require_finished(*(() if name else self._unfinished))
        outputs = {
            (entry, own): self._samples(entry, own)
            for entry in ([self._entry(name)] if name else self._entries)
            for own in ([split] if split and name else self._entries[entry])
            if split in (None, own)
        }
        answers = []
        for row, verdict in list(rows_named(self._built, file, number)):
            found = [
                {"name": entry, "split": own, **place}
                for (entry, own), samples in outputs.items()
                if (place := _place(samples, row))
            ]
            fate = verdict if verdict in SPLITS else "dropped"  # the name of the key is released
            answers.append({**_described(row), "verdict": verdict, "fate": fate, "in": found})
            if row.shard.spec.curated:
                from shardmill.stages.tokens.curation.dropped import explained

                answers[-1] |= explained(row.shard, row.position, verdict)
        return answers

    def _entry(self, name: str) -> str:
        matches = [entry for entry in self._entries if name in (entry, entry.partition("/")[2])]
        if len(matches) > 1:
            raise ShardmillError(f"`{name}` names two things. Write {' or '.join(matches)}.")
        if not matches:
            self._require_finished(name.rpartition("/")[2], *self._unfinished)
            raise ShardmillError(
                f"the build has no tokenized source, mix or dataset `{name}`. It has: "
                f"{some(list(self._entries), 30) or 'none'}."
            )
        if self._length and not self._entries[matches[0]]["train"].takes_length:
            raise ShardmillError(
                f"--length is for megatron, llmc and nanogpt datasets, and {name} is none."
            )
        return matches[0]

    def _require_finished(self, *names: str) -> None:
        for name in sorted(self._unfinished.intersection(names)):
            raise ShardmillError(
                f"the last build did not finish {name}, so its files may not belong together. "
                "Run the build again first."
            )

    def _samples(self, entry: str, split: str) -> Samples:
        splits = self._entries[entry]
        self._require_finished(entry.partition("/")[2], *splits["train"].made_from)
        if split not in splits:
            raise ShardmillError(f"{entry} has no split `{split}`; it has {some(list(splits))}.")
        return splits[split]


def _place(samples: Samples, row: Row) -> dict[str, Any] | None:
    held = [
        samples.holding(s, document) for s in samples.shards for document in s.documents_of(row)
    ]
    if numbers := sorted({number for own in held if isinstance(own, list) for number in own}):
        return {"samples": numbers}
    return {"samples": [], "reason": held[0]} if held else None


def _described(row: Row) -> dict[str, Any]:
    file, number = row.place()
    member = {"member": name} if (name := row.member()) else {}
    return {"source": row.shard.source, "file": file, "row": number, **member}
