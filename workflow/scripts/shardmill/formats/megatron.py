"""Large token shards, and the list of weights and prefixes that Megatron takes as a data path."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.formats.dataset_files import DataFile, FileLabel, Folder, Listing
from shardmill.formats.documents import Documents, read_rest
from shardmill.formats.token_shard import TokenShardWriter

INDEX = "blend.txt"
MOST_PREFIXES = 32766  # Megatron numbers them with an int16


def write_file(
    folder: Folder, label: FileLabel, batches: Iterable[Documents], tokens: int, dtype: str
) -> DataFile:
    # Megatron caches where its samples lie by path alone, so other documents need another path.
    name = f"{label.source}-{label.number:05}-{label.lengths_digest}"
    writer = TokenShardWriter(folder.create(f"{name}.bin"), folder.stage(f"{name}.idx"), dtype)
    for documents in batches:
        writer.add(documents)
    return DataFile(f"{name}.bin", writer.close()["tokens"], {"source": label.source})


def index(listing: Listing) -> dict[str, str]:
    if len(listing.files) > MOST_PREFIXES:
        raise ShardmillError(
            f"{listing.folder} has {len(listing.files):,} files, and Megatron blends at most "
            f"{MOST_PREFIXES:,}. Raise `tokens_per_file`."
        )
    totals: Counter[str] = Counter()
    for file in listing.files:
        totals[file.details["source"]] += file.tokens
    blend, prefixes = [], []
    for file in listing.files:
        source = file.details["source"]
        weight: float = file.tokens
        if listing.weights:
            weight = listing.weights[source] * file.tokens / totals[source]
        prefixes.append(f"{listing.folder}/{file.name.removesuffix('.bin')}\n")
        blend.append(f"{weight} {prefixes[-1]}")
    lists = {INDEX: "".join(blend)}
    # Full validation refuses weights. Other validation needs them, or it runs out after one pass.
    return lists if listing.split == "train" else {"prefixes.txt": "".join(prefixes)} | lists


def read_ids(path: str, tokens: int, block: int, dtype: str) -> Iterator[NDArray[Any]]:
    with open(path, "rb") as file:  # `verify` checks the .idx as that of any token shard
        yield from read_rest(file, dtype)


def listed_files(index: str) -> list[str]:
    return [f"{line.rpartition('/')[2]}.bin" for line in index.splitlines()]
