from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill.errors import ShardmillError
from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter
from shardmill.stages.datasets.kept import as_blocks, read_span
from shardmill.stages.datasets.spec import Dataset, TokenRange


def write_shard(folder, lengths):
    documents = Documents(np.arange(sum(lengths), dtype="uint16"), np.array(lengths, np.int64))
    with open(folder / "s.bin", "wb") as file:
        writer = TokenShardWriter(file, str(folder / "s.idx"), "uint16")
        writer.add(documents)
        writer.close()
    return str(folder / "s"), documents.each()


@given(st.lists(st.integers(0, 12), max_size=30), st.integers(0, 5), st.integers(5, 12), st.data())
def test_any_span_is_read_across_batches_and_index_blocks(
    tmp_path_factory, lengths, low, high, data
):
    prefix, documents = write_shard(tmp_path_factory.mktemp("shard"), [*lengths, 5])
    kept = [int(i) for ids in documents if low <= len(ids) <= high for i in ids]
    start = data.draw(st.integers(0, len(kept) - 1))
    stop = data.draw(st.integers(start + 1, len(kept)))
    dataset = Dataset(name="d", format="llmc", min_tokens=low, max_tokens=high)
    with (
        mock.patch("shardmill.stages.datasets.kept.BATCH_TOKENS", 7),
        mock.patch("shardmill.formats.token_shard._INDEX_ROWS", 4),
    ):
        batches = list(read_span(TokenRange(prefix, start, stop), dataset))
        rows = [row.tolist() for blocks in as_blocks(batches, 1) for row in blocks.each()]
    assert rows == [[token] for token in kept[start:stop]]
    assert all(len(batch.ids) == batch.lengths.sum() < 7 + high for batch in batches)


def test_a_shard_cut_short_is_an_error(tmp_path):
    prefix, _ = write_shard(tmp_path, [4, 4])
    (tmp_path / "s.bin").write_bytes(bytes(14))
    with pytest.raises(ShardmillError, match="s.bin and .idx are not as they were written"):
        list(read_span(TokenRange(prefix, 0, 8), Dataset(name="d", format="llmc")))
