"""Large token shards, and the list of weights and prefixes that Megatron takes as a data path."""

from collections import Counter
from collections.abc import Iterable

from shardmill.errors import ShardmillError
from shardmill.formats.dataset_files import (
    DataFile,
    FileLabel,
    FinishedSplit,
    Folder,
    read_bare_ids,
)
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter

INDEX = "blend.txt"
MOST_PREFIXES = 32766  # Megatron numbers them with an int16

read_ids = read_bare_ids  # `verify` checks the .idx as that of any token shard


def write_file(
    folder: Folder, label: FileLabel, batches: Iterable[Documents], tokens: int, dtype: str
) -> DataFile:
    # Megatron caches where its samples lie by path alone, so other documents need another path.
    name = f"{label.source}-{label.number:05}-{label.lengths_digest}"
    writer = TokenShardWriter(folder.create(f"{name}.bin"), folder.stage(f"{name}.idx"), dtype)
    for documents in batches:
        writer.add(documents)
    return DataFile(f"{name}.bin", writer.close()["tokens"], {"source": label.source})


def index(finished: FinishedSplit) -> dict[str, str]:
    if len(finished.files) > MOST_PREFIXES:
        raise ShardmillError(
            f"{finished.folder} has {len(finished.files):,} files, and Megatron blends at most "
            f"{MOST_PREFIXES:,}. Raise `tokens_per_file`."
        )
    totals: Counter[str] = Counter()
    for file in finished.files:
        totals[file.details["source"]] += file.tokens
    blend, prefixes = [], []
    for file in finished.files:
        source = file.details["source"]
        weight: float = file.tokens
        if finished.weights:
            weight = finished.weights[source] * file.tokens / totals[source]
        prefixes.append(f"{finished.folder}/{file.name.removesuffix('.bin')}\n")
        blend.append(f"{weight} {prefixes[-1]}")
    lists = {INDEX: "".join(blend)}
    # Full validation refuses weights. Other validation needs them, or it runs out after one pass.
    return lists if finished.split == "train" else {"prefixes.txt": "".join(prefixes)} | lists


def listed_files(index: str) -> list[str]:
    return [f"{line.rpartition('/')[2]}.bin" for line in index.splitlines()]
