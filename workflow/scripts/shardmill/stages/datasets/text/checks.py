"""Check that each file of text has the documents of its token shard, and no held-out one."""

import random
from collections import Counter
from functools import partial

from shardmill.corpus.verdicts import SPLITS, Validation, blocks_of, text_hashes
from shardmill.formats.token_shard import read_document
from shardmill.jobs.audit import Audit
from shardmill.stages.datasets.text.samples import StoredText, stored_texts
from shardmill.stages.tokens.checks import TokenChecks
from shardmill.stages.tokens.judged import judged_shards
from shardmill.stages.tokens.retokenize import LONGEST_CHARACTERS
from shardmill.stages.tokens.samples import SourceRows


def check(audit: Audit, checks: TokenChecks | None) -> None:
    if not (files := stored_texts(audit.built)):
        return
    counts = Counter((file.receipt.entry, file.split) for file in files)
    samples = {key: -(-audit.sample // count // 4) for key, count in counts.items()}
    fraction = next((own.spec.validation.fraction for own in judged_shards(audit.built)), 0)
    audit.each(partial(_check_file, audit, checks, samples, Validation(fraction)), files)


def _check_file(
    audit: Audit,
    checks: TokenChecks | None,
    samples: dict[tuple[str, str], int],
    by_text: Validation,
    file: StoredText,
) -> None:
    if not audit.sound(file.path):
        return
    origin, first, drawn = file.origin, 0, set()
    # A chat's text does not tell its template's tokens from those in its messages.
    if checks and checks.checked.get(origin.prefix) == (file.split, False):
        count = min(file.documents, samples[file.receipt.entry, file.split])
        if audit.sound(f"{origin.prefix}.bin", f"{origin.prefix}.idx"):
            drawn = set(random.Random(file.path).sample(range(file.documents), count))
    with audit.reading(file.path):
        for texts in file.module.read_texts(file.path):
            if file.split == "train" and (held := by_text.holds_out((), text_hashes(texts))).any():
                raise ValueError(f"row {first + int(held.argmax()):,} is a validation text")
            for row in drawn.intersection(range(first, first + len(texts))):
                if checks and len(text := texts[row - first]) <= LONGEST_CHARACTERS:
                    audit.count(retokenized=1)
                    stored = read_document(origin.prefix, row).tolist()
                    if checks.retokenizer.encode(text) != stored:
                        raise ValueError(f"row {row:,} is not the text of that document's tokens")
            first += len(texts)
        audit.count(documents=first)
        expected = origin.documents
        if type(origin) is SourceRows and audit.sound(origin.rows_path):
            blocks = blocks_of(origin.rows_path)
            expected = sum(int((own == SPLITS.index(file.split)).sum()) for _, own in blocks)
        if first != (expected or file.documents):
            raise ValueError(f"it has {first:,} rows, and {expected:,} documents were kept")
