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


class Claim(NamedTuple):
    """That a document of a token shard is a row's text."""

    prefix: str
    document: int
    row: Row
    # It has the ids of a validation document. That is a leak, unless the row is another text.
    suspect: bool


class Retokenizer:
    def __init__(self, audit: Audit, rules: Rules, shards: list[Judged]) -> None:
        """Chooses the shards from which the sample of each source and mix will come."""
        self._audit, self._rules, self._encoder = audit, rules, Encoder(may_be_fast=False)
        self._claims: dict[str, list[Claim]] = defaultdict(list)  # by job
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
        for document, row in zip(
            documents, stored.rows_of(documents) if documents else (), strict=True
        ):
            self._claims[row.shard.receipt.job].append(Claim(stored.prefix, document, row, suspect))

    def run(self) -> None:
        audit, by_shard = self._audit, [claims for _, claims in sorted(self._claims.items())]
        with audit.progress("Tokenizing again", len(by_shard), "file"):
            obstacles = audit.each(self._check_shard, by_shard)
        if met := list(filter(None, obstacles)):
            audit.unchecked.append(f"{len(met):,} file(s) of the sample: {some(met, 3, '; ')}")
        for claims, obstacle in zip(by_shard, obstacles, strict=True):
            for claim in {c.prefix: c for c in claims if c.suspect and obstacle}.values():
                self.unsettled(claim.prefix, claim.document)

    def _check_shard(self, claims: list[Claim]) -> str:
        """Returns what kept it from reading the shard, if anything did."""
        try:
            require_as_built(self._audit, claims[0].row.shard)
            self._compare(claims[0].row.shard, claims)
        except (ShardmillError, OSError) as error:
            return str(error).rstrip(".")
        finally:
            self._audit.advance(1)
        return ""

    def _compare(self, shard: Judged, claims: list[Claim]) -> None:
        audit, waiting = self._audit, sorted(claims, key=lambda claim: -claim.row.position)
        for position, texts, verdicts, *_ in filter(
            None, (s.batch for s in read_shard(shard.spec))
        ):
            if audit.sound(shard.verdicts):
                stored = np.fromfile(shard.verdicts, np.uint8, len(texts), offset=position)
                if not np.array_equal(stored.clip(max=DROPPED), verdicts.clip(max=DROPPED)):
                    audit.wrong(shard.verdicts, "the shard's rows are not split as it says")
                    return  # and so its documents' rows are not known
            while waiting and waiting[-1].row.position < position + len(texts):
                claim = waiting.pop()
                self._judge(claim, texts[claim.row.position - position])
        for claim in waiting:
            audit.wrong(f"{claim.prefix}.bin", f"it holds {claim.row}, which does not exist")

    def _judge(self, claim: Claim, text: str) -> None:
        if len(text) > LONGEST_CHARACTERS and not claim.suspect:
            return
        self._audit.count(retokenized=1)
        if read_document(claim.prefix, claim.document).tolist() != self.encode(text):
            cause = "is a validation document, not" if claim.suspect else "does not have the ids of"
            self._audit.wrong(
                f"{claim.prefix}.bin", f"document {claim.document:,} {cause} {claim.row}"
            )
        elif self._audit.sound(mask := claim.prefix + MASK):
            loss = self._encoder.loss_of([text], self._encoder.encode([text])).ids
            if not np.array_equal(read_mask(claim.prefix, claim.document), loss):
                self._audit.wrong(
                    mask, f"document {claim.document:,} lacks the mask of {claim.row}"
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
