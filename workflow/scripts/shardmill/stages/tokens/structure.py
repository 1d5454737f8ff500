"""Check a token shard: its index against its .bin, its ids, and each document's BOS and EOS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.token_file import TokenFile
from shardmill.formats.token_shard import has_own_document_table
from shardmill.jobs.audit import Audit
from shardmill.paths import TOKENIZER
from shardmill.tokenizer.definition import Definition
from shardmill.tokenizer.frozen import Frozen

BATCH_TOKENS = 1 << 21


class Rules:
    """What the frozen tokenizer allows in a document."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        definition = msgspec.json.decode(Path(TOKENIZER, frozen.definition).read_bytes())
        model = definition["model"]
        # No text gives these ids. The unknown token and single characters are left as they are.
        self._boundaries = [
            token["id"]
            for token in definition.get("added_tokens", [])
            if token["id"] in frozen.bos_ids + frozen.eos_ids and not frozen.parse_special_tokens
            if token["id"] != model.get("unk_id") and token["content"] != model.get("unk_token")
            if len(token["content"]) > 1
        ]
        self.is_lossless = _is_lossless(definition)

    def fault(self, documents: Documents, chats: bool) -> tuple[int, str] | None:
        """The first document that breaks a rule, and how."""
        ends = np.cumsum(documents.lengths)
        for wrong, cause in self._breaches(documents, ends, chats):
            if wrong.any():
                return int(wrong.argmax()), cause
        return None

    def _breaches(
        self, documents: Documents, ends: NDArray[Any], chats: bool
    ) -> Iterator[tuple[NDArray[Any], str]]:
        (ids, lengths), frozen = documents, self.frozen
        bos, eos = frozen.bos_ids, frozen.eos_ids

        def per_document(matches: NDArray[np.bool_]) -> NDArray[Any]:
            return np.diff(np.searchsorted(np.flatnonzero(matches), ends), prepend=0)

        if len(ids) and (ids.min() < 0 or int(ids.max()) >= frozen.vocab_size):
            outside = per_document((ids < 0) | (ids.astype(np.int64) >= frozen.vocab_size))
            yield outside > 0, f"has an id outside the vocabulary of {frozen.vocab_size:,}"
        yield lengths < len(bos) + (0 if chats else len(eos)), "is too short for its BOS and EOS"
        for offset, token in enumerate(bos):
            yield ids[ends - lengths + offset] != token, "does not start with BOS"
        if chats:  # a template may end each turn with EOS, and put white space after the last
            for token in eos:
                yield per_document(ids == token) == 0, "has no EOS"
            return
        for offset, token in enumerate(eos):
            yield ids[ends - len(eos) + offset] != token, "does not end with EOS"
        for token in self._boundaries:
            extra = per_document(ids == token) != (bos + eos).count(token)
            yield extra, "has a BOS or EOS inside its text"


def _is_lossless(definition: Definition) -> bool:
    """Whether equal ids surely mean equal text: bytes, only cut into pieces."""
    splitter = definition.get("pre_tokenizer") or {}
    steps = splitter.get("pretokenizers", [splitter])
    others = [s for s in steps if s.get("type") != "ByteLevel" or s.get("add_prefix_space")]
    return (
        not definition.get("normalizer")
        and len(others) < len(steps)
        and all(step.get("behavior") == "Isolated" for step in others)
    )


def check_shard(
    audit: Audit, rules: Rules, prefix: str, counts: dict[str, int] | None, chats: bool
) -> Iterator[tuple[int, Documents]]:
    """Also yields each batch with the number of its first document, for other checks to use."""
    if not audit.sound(f"{prefix}.idx", f"{prefix}.bin"):
        return
    with audit.reading(f"{prefix}.idx"):
        file = _open(prefix, rules.frozen.dtype)
        first = tokens = 0
        for documents in file.batches(0, file.rows, BATCH_TOKENS):
            if fault := rules.fault(documents, chats):
                audit.wrong(f"{prefix}.bin", f"document {first + fault[0]:,} {fault[1]}")
            yield first, documents
            first, tokens = first + len(documents.lengths), tokens + len(documents.ids)
        if counts and (first, tokens) != (counts["documents"], counts["tokens"]):
            raise ValueError(
                f"it has {first:,} documents and {tokens:,} tokens, and its receipt counts "
                f"{counts['documents']:,} and {counts['tokens']:,}"
            )


def _open(prefix: str, dtype: str) -> TokenFile:
    try:
        file = TokenFile(prefix)
    except ShardmillError as error:
        raise ValueError(str(error).partition(". ")[0]) from None  # its advice is for inputs
    if file.index.dtype != dtype:
        raise ValueError(f"it declares {file.index.dtype}, and the build's ids are {dtype}")
    if not has_own_document_table(file.index):
        raise ValueError("its table of documents does not give each sequence its own")
    return file
