"""Read one file as a source would, and check its accounts."""

import hashlib

from shardmill.config.sources import SourceConfig
from shardmill.corpus.rows import KeptRows
from shardmill.corpus.verdicts import ShardSpec, Validation
from shardmill.fetch.listing import list_source
from shardmill.fetch.recorded import Record


def list_shards(name, source):
    return list_source(Record(name), source).shards


def rows_of(path, on_bad_row=None, threads=1, **settings):
    (shard,) = list_shards("web", SourceConfig(files=str(path), **settings))
    return KeptRows(ShardSpec(shard, Validation()), on_bad_row, threads)


def read(path, content=None, skipped=None, threads=1, **settings):
    if content is not None:
        path.write_bytes(content)
    rows = rows_of(path, None if skipped is None else skipped.append, threads, **settings)
    found = [text for batch in rows for text in batch.texts]
    assert rows.file_hashes() == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}
    stats = rows.stats()
    assert stats["rows"] == len(found) == sum(map(bool, found)) + sum(stats["dropped"].values())
    return found
