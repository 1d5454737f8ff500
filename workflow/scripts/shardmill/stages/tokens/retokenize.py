"""Read rows again from the sources, and tokenize them with `tokenizers` alone."""

import os
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardmill.corpus.verdicts import DROPPED
from shardmill.errors import ShardmillError, some
from shardmill.formats.token_shard import MASK, read_document, read_mask
from shardmill.jobs.audit import Audit
from shardmill.jobs.files import file_sha256
from shardmill.stages.tokens.judged import Judged, Row
from shardmill.stages.tokens.reading import read_shard
from shardmill.stages.tokens.samples import Stored
from shardmill.stages.tokens.structure import Rules
from shardmill.tokenizer.encoder import Encoder

DOCUMENTS_PER_FILE = 32  # a file is read whole for them, so a sample keeps to a few files
LONGEST_CHARACTERS = 1 << 20  # `tokenizers` needs about 100 bytes for each


class Sampled(NamedTuple):
    """A document of a token shard, and the row whose text it should be."""

    prefix: str
    document: int
    row: Row
    # It has the ids of a validation document. That is a leak, unless the row is another text.
    suspect: bool


class Retokenizer:
    def __init__(self, audit: Audit, rules: Rules, shards: list[Judged]) -> None:
        """Chooses the shards from which the sample of each source and mix will come."""
        self._audit, self._rules, self._encoder = audit, rules, Encoder(may_be_fast=False)
        self._samples: dict[str, list[Sampled]] = defaultdict(list)  # by job
        self.quotas: dict[str, int] = {}  # of documents, by the job of each chosen shard
        by_source = defaultdict(list)
        for shard in shards if audit.sample else ():
            by_source[shard.source].append(shard)
        for source, own in by_source.items():
            self._choose(source, own)

    def _choose(self, source: str, shards: list[Judged]) -> None:
        audit, here, gone = self._audit, [], []
        for shard in shards:
            lost = [f.origin for f in shard.spec.shard.files if not os.path.isfile(f.path)]
            gone += lost
            if not lost and shard.stats["rows"]:
                here.append(shard.receipt.job)
        if gone:
            audit.unchecked.append(
                f"the tokens of {len(gone):,} file(s) of {source} against their text, which is "
                f"not reachable from here: {some(gone, 3)}"
            )
        count = min(len(here), -(-audit.sample // DOCUMENTS_PER_FILE))
        for job in random.Random(f"{audit.seed} {source}").sample(here, count):
            self.quotas[job] = -(-audit.sample // count)

    def draw(self, stored: Stored, documents: Sequence[int], count: int) -> None:
        """Add up to `count` of these documents to the sample."""
        if self._audit.sound(f"{stored.prefix}.bin", f"{stored.prefix}.idx", stored.rows_path):
            draw = random.Random(f"{self._audit.seed} {stored.prefix}")
            self.add(stored, sorted(draw.sample(documents, min(count, len(documents)))))

    def add(self, stored: Stored, documents: list[int], suspect: bool = False) -> None:
        rows = stored.rows_of(documents) if documents else ()
        for document, row in zip(documents, rows, strict=True):
            self._samples[row.shard.receipt.job].append(
                Sampled(stored.prefix, document, row, suspect)
            )

    def run(self) -> None:
        audit, by_shard = self._audit, [sample for _, sample in sorted(self._samples.items())]
        with audit.progress("Tokenizing again", len(by_shard), "file"):
            obstacles = audit.each(self._check_shard, by_shard)
        if met := list(filter(None, obstacles)):
            audit.unchecked.append(f"{len(met):,} file(s) of the sample: {some(met, 3, '; ')}")
        for sample, obstacle in zip(by_shard, obstacles, strict=True):
            for sampled in {c.prefix: c for c in sample if c.suspect and obstacle}.values():
                self.unsettled(sampled.prefix, sampled.document)

    def _check_shard(self, sample: list[Sampled]) -> str:
        """Returns what kept it from reading the shard, if anything did."""
        try:
            require_as_built(self._audit, sample[0].row.shard)
            self._compare(sample[0].row.shard, sample)
        except (ShardmillError, OSError) as error:
            return str(error).rstrip(".")
        finally:
            self._audit.advance(1)
        return ""

    def _compare(self, shard: Judged, sample: list[Sampled]) -> None:
        audit, waiting = self._audit, sorted(sample, key=lambda sampled: -sampled.row.position)
        batches = (step.batch for step in read_shard(shard.spec) if step.batch)
        for position, texts, verdicts, *_ in batches:
            if audit.sound(shard.verdicts):
                stored = np.fromfile(shard.verdicts, np.uint8, len(texts), offset=position)
                if not np.array_equal(stored.clip(max=DROPPED), verdicts.clip(max=DROPPED)):
                    audit.wrong(shard.verdicts, "the shard's rows are not split as it says")
                    return  # and so its documents' rows are not known
            while waiting and waiting[-1].row.position < position + len(texts):
                sampled = waiting.pop()
                self._judge(sampled, texts[sampled.row.position - position])
        for sampled in waiting:
            audit.wrong(f"{sampled.prefix}.bin", f"it holds {sampled.row}, which does not exist")

    def _judge(self, sampled: Sampled, text: str) -> None:
        if len(text) > LONGEST_CHARACTERS and not sampled.suspect:
            return
        self._audit.count(retokenized=1)
        if read_document(sampled.prefix, sampled.document).tolist() != self.encode(text):
            cause = (
                "is a validation document, not" if sampled.suspect else "does not have the ids of"
            )
            self._audit.wrong(
                f"{sampled.prefix}.bin", f"document {sampled.document:,} {cause} {sampled.row}"
            )
        elif self._audit.sound(mask := sampled.prefix + MASK):
            loss = self._encoder.loss_of([text], self._encoder.encode([text])).ids
            if not np.array_equal(read_mask(sampled.prefix, sampled.document), loss):
                self._audit.wrong(
                    mask, f"document {sampled.document:,} lacks the mask of {sampled.row}"
                )

    def unsettled(self, prefix: str, number: int) -> None:
        """A suspect whose text cannot be read."""
        path, document = f"{prefix}.bin", f"document {number:,}"
        if self._rules.is_lossless:
            self._audit.wrong(path, f"{document} is a validation document")
        else:
            self._audit.unchecked.append(
                f"whether {document} of {path} is a leak. It has the ids of a validation "
                f"document, which this tokenizer may also give to another text"
            )

    def encode(self, text: str) -> list[int]:
        return list(self._encoder.encode([text]).ids.tolist())


def require_as_built(audit: Audit, shard: Judged) -> None:
    for file in shard.spec.shard.files:
        if file.remote and not audit.sound(file.path):
            raise ShardmillError(f"the download of {file.origin} is gone or damaged")
        if shard.receipt.is_outdated:
            raise ShardmillError(f"{file.origin} is read in another way since an upgrade")
    if not audit.sound(*shard.spec.curated):
        raise ShardmillError(f"the list of rows to drop from {shard.receipt.key} is damaged")
    for path, record in (shard.receipt.read | shard.receipt.opened).items():
        if not os.path.isfile(path):
            raise ShardmillError(f"{path} is not reachable")
        if record.sha256 and file_sha256(path) != record.sha256:
            raise ShardmillError(f"{path} has changed since the build")
