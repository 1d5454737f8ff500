"""Check that each file of a dataset holds the tokens of shards of its own split, and no others."""

from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from xxhash import xxh3_128

from shardmill.formats.catalog import FORMATS, format_module
from shardmill.jobs.audit import Audit
from shardmill.stages.datasets.kept import read_span
from shardmill.stages.datasets.layout import Layout, layouts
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
        audit.unchecked.append(f"{uncompared:,} dataset file(s) against their bad token shards")


def _check_file(audit: Audit, checks: TokenChecks, layout: Layout, number: int) -> None:
    """What holds for the token shards that it equals then holds for it."""
    dataset, file = layout.dataset, layout.files[number]
    path = f"{layout.folder}/{file.name}"
    spans = list(layout.spans_of(*layout.written.starts[number : number + 2]))
    # A shard that was not checked may be anything.
    inputs = [checks.checked.get(span.prefix, (layout.split, True)) for span in spans]
    if FORMATS[dataset.format].blended:
        prefix = path.removesuffix(".bin")
        deque(check_shard(audit, checks.rules, prefix, None, any(c for _, c in inputs)), maxlen=0)
        if not audit.sound(f"{prefix}.idx"):
            return
    if not audit.sound(path):
        return
    with audit.reading(path):
        if other := next((split for split, _ in inputs if split != layout.split), None):
            raise ValueError(f"it was made from a token shard of {other}")
        read = format_module(dataset.format).read_ids
        found = _digest(read(path, file.tokens, dataset.context_length, checks.rules.frozen.dtype))
        if not audit.sound(*(f"{span.prefix}.{end}" for span in spans for end in ("bin", "idx"))):
            audit.count(uncompared=1)
        elif found != _digest(ids for span in spans for ids, _ in read_span(span, dataset)):
            raise ValueError("it does not hold the tokens of the shards that it was made from")


def _digest(batches: Iterable[NDArray[Any]]) -> bytes:
    content = xxh3_128()
    for ids in batches:
        content.update(ids.astype("<i4", copy=False).data)
    return content.digest()
