"""Read rows again from the sources, and tokenize them with `tokenizers` alone."""

import os
import random
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
from tokenizers import Tokenizer

from shardmill.corpus.read import ShardReader
from shardmill.errors import ShardmillError, some
from shardmill.formats.token_shard import read_document
from shardmill.jobs.audit import Audit
from shardmill.jobs.built import key_of, name_of, shard_of
from shardmill.jobs.receipt import Receipt, file_sha256
from shardmill.paths import TOKENIZER
from shardmill.stages.mixes.gather import ORIGIN
from shardmill.stages.tokens.samples import Row, Stored, blocks_of, fates_of, rows_of
from shardmill.stages.tokens.spec import Validation
from shardmill.stages.tokens.split import row_fates
from shardmill.stages.tokens.structure import Rules
from shardmill.tokenizer.chat import Chat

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
    def __init__(self, audit: Audit, rules: Rules, documents: int, seed: int) -> None:
        """Chooses the files from which about `documents` of each source and mix will come."""
        self._audit, self._rules, self._documents, self._seed = audit, rules, documents, seed
        self._claims: dict[str, list[Claim]] = defaultdict(list)  # by shard key
        readers = audit.built.readers()
        self._readers = {key_of(receipt): receipt for receipt in readers}
        by_source = defaultdict(list)
        for receipt in readers:
            by_source[name_of(receipt)].append(receipt)
        self._quotas: dict[str, int] = {}  # by the key of each chosen shard
        for source, receipts in by_source.items():
            self._choose(source, receipts)

    def _choose(self, source: str, receipts: list[Receipt]) -> None:
        if not self._documents:
            return
        here, gone = [], []
        for receipt in receipts:
            shard = shard_of(receipt)
            if not os.path.isfile(shard.path):
                gone.append(shard.origin)
            elif receipt.stats["rows"]:
                here.append(key_of(receipt))
        if gone:
            self._audit.unchecked.append(
                f"the tokens of {len(gone):,} of the {len(receipts):,} file(s) of {source} against "
                f"their text, which is not reachable from here: {some(gone, 3)}"
            )
        count = min(len(here), -(-self._documents // DOCUMENTS_PER_FILE))
        for key in random.Random(f"{self._seed} {source}").sample(here, count):
            self._quotas[key] = -(-self._documents // count)

    def draw(self, stored: Stored, parts: int = 1) -> None:
        """Add a token shard's share of the sample. A mix's split has `parts` of them."""
        draw = random.Random(f"{self._seed} {stored.prefix}")
        if not stored.is_mixed:
            count = min(stored.documents, self._quotas.get(key_of(stored.receipt), 0))
            self.add(stored, sorted(draw.sample(range(stored.documents), count)))
            return
        members = self._audit.built.members(name_of(stored.receipt))
        is_chosen = np.array([member.shard.key in self._quotas for member in members])
        for first, origins in blocks_of(stored.rows_path, ORIGIN):
            found = (first + np.flatnonzero(is_chosen[origins["member"]])).tolist()
            count = -(-self._documents * len(origins) // (parts * stored.documents))
            self.add(stored, sorted(draw.sample(found, min(count, len(found)))))

    def add(self, stored: Stored, documents: list[int], suspect: bool = False) -> None:
        rows = rows_of(self._audit.built, stored, documents) if documents else []
        for document, row in zip(documents, rows, strict=True):
            self._claims[row.shard.key].append(Claim(stored.prefix, document, row, suspect))

    def run(self) -> None:
        audit, keys = self._audit, sorted(self._claims.keys() & self._readers.keys())
        with audit.progress("Tokenizing again", len(keys), "file"):
            obstacles = audit.each(self._check_file, keys)
        if met := list(filter(None, obstacles)):
            audit.unchecked.append(f"{len(met):,} file(s) of the sample: {some(met, 3, '; ')}")
        for key, obstacle in zip(keys, obstacles, strict=True):
            for claim in {
                c.prefix: c for c in self._claims[key] if c.suspect and obstacle
            }.values():
                self.unsettled(claim.prefix, claim.document)

    def _check_file(self, key: str) -> str:
        """Returns what kept it from reading the file, if anything did."""
        try:
            self._require_as_built(self._readers[key])
            self._compare(self._readers[key])
        except (ShardmillError, OSError) as error:
            return str(error).rstrip(".")
        finally:
            self._audit.advance(1)
        return ""

    def _require_as_built(self, reader: Receipt) -> None:
        shard = shard_of(reader)
        if shard.remote and not self._audit.sound(shard.path):
            raise ShardmillError(f"the download of {shard.origin} is gone or damaged")
        for path, record in reader.read.items():
            if not os.path.isfile(path):
                raise ShardmillError(f"{path} is not reachable")
            if file_sha256(path) != record.sha256:
                raise ShardmillError(f"{path} has changed since the build")

    def _compare(self, reader: Receipt) -> None:
        audit, shard, fates = self._audit, shard_of(reader), fates_of(reader)
        validation = msgspec.convert(reader.spec["validation"], Validation)
        waiting = sorted(self._claims[shard.key], key=lambda claim: -claim.row.number)
        for batch in ShardReader(shard, on_bad_row=lambda _: None):
            if audit.sound(fates):
                stored = np.fromfile(fates, np.uint8, len(batch.texts), offset=batch.first_row)
                if not np.array_equal(stored, row_fates(batch, validation)):
                    audit.wrong(fates, f"the rows of {shard.origin} are not split as it says")
                    return  # and so its documents' rows are not known
            while waiting and waiting[-1].row.number < batch.first_row + len(batch.texts):
                claim = waiting.pop()
                self._judge(claim, batch.texts[claim.row.number - batch.first_row])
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
        frozen = self._rules.frozen
        if isinstance(text, Chat):
            return list(self._chats.encode([text])[0].tolist())
        (encoding,) = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        return [*frozen.bos_ids, *encoding.ids, *frozen.eos_ids]

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = Tokenizer.from_file(f"{TOKENIZER}/{self._rules.frozen.definition}")
        tokenizer.encode_special_tokens = not self._rules.frozen.parse_special_tokens
        return tokenizer

    @cached_property
    def _chats(self) -> Any:
        from shardmill.tokenizer.chat_encoder import ChatEncoder

        frozen = msgspec.structs.replace(self._rules.frozen, engine="tokenizers")
        return ChatEncoder(frozen, lambda _: None)
