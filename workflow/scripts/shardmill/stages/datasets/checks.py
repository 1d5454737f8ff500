"""Check that each file of a dataset holds the tokens of shards of its own split, and no others."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.formats.catalog import FORMATS, format_module
from shardmill.formats.dataset_files import Columns
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import MASK, endings
from shardmill.jobs.audit import Audit
from shardmill.stages.datasets.kept import read_span
from shardmill.stages.datasets.layout import Layout, layouts
from shardmill.stages.datasets.pack import packed
from shardmill.stages.datasets.spec import stored_split
from shardmill.stages.datasets.text import checks as text
from shardmill.stages.tokens.checks import TokenChecks, token_checks
from shardmill.stages.tokens.structure import check_shard


def check(audit: Audit) -> None:
    text.check(audit, checks := token_checks(audit))
    if not checks:
        return
    for layout in (own for splits in layouts(audit.built).values() for own in splits.values()):
        module, names = format_module(layout.dataset.format), [file.name for file in layout.files]
        if audit.sound(index := f"{layout.folder}/{getattr(module, 'INDEX', '')}"):
            with audit.reading(index):
                if module.listed_files(Path(index).read_text()) != names:
                    raise ValueError("it does not list the split's files in their order")
        audit.each(partial(_check_file, audit, checks, layout), range(len(names)))
    if uncompared := audit.counts["uncompared"]:
        audit.unchecked.append(
            f"{uncompared:,} dataset file(s) against token shards that are bad or were freed"
        )


def _check_file(audit: Audit, checks: TokenChecks, layout: Layout, number: int) -> None:
    """What holds for the token shards that it equals then holds for it."""
    dataset, file = layout.dataset, layout.files[number]
    path = f"{layout.folder}/{file.name}"
    spans = list(layout.spans_of(*layout.written.starts[number : number + 2]))
    own_split = stored_split(layout.split)
    # A shard that was not checked may be anything.
    inputs = [checks.checked.get(span.prefix, (own_split, True)) for span in spans]
    if FORMATS[dataset.format].blended:
        prefix = path.removesuffix(".bin")
        deque(check_shard(audit, checks.rules, prefix, None, any(c for _, c in inputs)), maxlen=0)
        if not audit.sound(f"{prefix}.idx"):
            return
    if not audit.sound(path):
        return
    with audit.reading(path):
        if other := next((split for split, _ in inputs if split != own_split), None):
            raise ValueError(f"it was made from a token shard of {other}")
        module, dtype = format_module(dataset.format), checks.rules.frozen.dtype
        if hasattr(module, "read_columns"):
            found, expected = _digests(module.read_columns(path)), packed(spans, dataset)
        else:
            found = _digests(map(_flat, module.read_ids(path, file.tokens, dataset.block, dtype)))
            expected = (_flat(ids) for span in spans for ids, _ in read_span(span, dataset))
        paths = (span.prefix + end for span in spans for end in endings(has_mask=True))
        needed = (own for own in paths if own in audit.expected or not own.endswith(MASK))
        if not audit.sound(*needed):
            audit.count(uncompared=1)
        elif found != _digests(expected):
            raise ValueError("it does not hold the tokens of the shards that it was made from")


def _flat(ids: NDArray[Any]) -> Columns:
    return {"input_ids": Documents(ids, np.empty(0, np.int64))}


def _digests(batches: Iterable[Columns]) -> dict[tuple[str, int], bytes]:
    """Of each column's values, and of its rows' lengths."""
    hashes: dict[tuple[str, int], xxh3_128] = defaultdict(xxh3_128)
    for columns in batches:
        for name, column in columns.items():
            for number, values in enumerate(column):
                hashes[name, number].update(values.astype("<i4", copy=False).data)
    return {key: own.digest() for key, own in hashes.items()}
