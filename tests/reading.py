"""Read one file as a source would, and check its accounts."""

import hashlib

from shardmill.config.sources import SourceConfig
from shardmill.corpus.read import ShardReader
from shardmill.fetch.listing import list_shards


def read(path, content=None, skipped=None, threads=1, **settings):
    if content is not None:
        path.write_bytes(content)
    (shard,) = list_shards("web", SourceConfig(files=str(path), **settings))
    reader = ShardReader(shard, None if skipped is None else skipped.append, threads)
    found = [text for batch in reader for text in batch.texts]
    assert reader.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert reader.rows == len(found) == sum(map(bool, found)) + reader.dropped.total()
    return found
