import os

import numpy as np

from shardmill.formats.documents import Documents
from shardmill.formats.token_shard import TokenShardWriter, read_index


def test_offsets_past_2_to_the_31_tokens(tmp_path, megatron_reader, monkeypatch):
    monkeypatch.setattr("shardmill.formats.token_shard._INDEX_ROWS", 2)
    prefix, huge = str(tmp_path / "x"), 2**30
    with open(f"{prefix}.bin", "wb") as file:
        writer = TokenShardWriter(file, f"{prefix}.idx", "int32")
        writer.add(Documents(np.array([], np.int32), np.array([huge] * 3)))
        file.seek(3 * huge * 4)  # a hole stands in for their tokens
        writer.add(Documents(np.array([7, 70_000, 9], np.int32), np.array([2, 1])))
        writer.close()
    assert read_index(f"{prefix}.idx").byte_offsets(3).tolist() == [12 * huge, 12 * huge + 8]
    shard = megatron_reader(prefix)
    assert [shard[n].tolist() for n in (3, 4)] == [[7, 70_000], [9]]
    os.remove(f"{prefix}.bin")
