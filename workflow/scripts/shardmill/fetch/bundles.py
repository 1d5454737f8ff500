"""Join small files into shards, in such a way that a change to one file changes one shard.

Whether a file begins a bundle depends on nothing but its own name and rough size.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from shardmill.corpus.shard import FileRange, Shard

BUNDLE_PREFIX = "bundle-"
BUNDLE_BYTES = 32 << 20  # on average
FILE_BYTES = 16 << 10  # a smaller file counts as this much, so a bundle has about 2,000 at most


class Named(NamedTuple):
    name: str  # unique in its source
    subset: str
    size: int | None
    file: FileRange
    is_bundled: bool


def begins_bundle(name: str, size: int, average_bytes: int, least_bytes: int) -> bool:
    weight = 1 << max(size, least_bytes - 1).bit_length()
    return xxh3_64_intdigest(name.encode()) % average_bytes < weight


def shards_of(source: str, files: Iterable[Named]) -> Iterator[Shard]:
    """In the order of their first files. A bundle holds one subset."""
    shards: list[tuple[str, str, list[FileRange], bool]] = []
    filling: dict[str, list[FileRange]] = {}
    for name, subset, size, file, is_bundled in files:
        if not is_bundled:
            shards.append((name, subset, [file], False))
            continue
        begins = size is None or begins_bundle(name, size, BUNDLE_BYTES, FILE_BYTES)
        if begins or subset not in filling:
            # The first bundle is not named for a file, since a new one may come before it.
            label = name if begins else subset and f"{subset}/"
            number = xxh3_64_intdigest(label.encode()) if label else 0
            filling[subset] = []
            shards.append((f"{BUNDLE_PREFIX}{number:016x}", subset, filling[subset], True))
        filling[subset].append(file)
    for name, subset, own, is_bundle in shards:
        yield Shard(source=source, name=name, subset=subset, files=tuple(own), is_bundle=is_bundle)
