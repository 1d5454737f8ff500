import hashlib
import os
import random
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from corpus import expected_ids, jsonl, texts
from project import job_counts
from shardmill.errors import ShardmillError
from shardmill.formats.gzip_blocks import compress_block
from shardmill.tokenizer.files import Published


def test_an_export_alone_builds_under_snakemake(exporter, project):
    exporter.write(rows := exporter.random_rows([9] * 18))
    output = project.snakemake()
    assert job_counts(output) == {
        "freeze_decoder": 1,
        "export": 3,
        "close_export": 1,
        "manifest": 1,
    }
    assert exporter.names() == [f"x-0000{n}-0000{n + 1}.jsonl.gz" for n in (0, 2, 4)]
    assert exporter.content() == exporter.expected(rows)
    counts = [exporter.ledger[key] for key in ("steps", "files", "rows", "tokens")]
    assert counts == [[0, 5], 3, 18, 162]
    assert list(project.manifest["files"]) == [
        *(f"exports/x/{name}" for name in exporter.names()),
        "report.html",
    ]
    assert job_counts(project.snakemake()) == {}


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_rows_of_any_length_straddle_pieces(exporter, monkeypatch, dtype):
    monkeypatch.setattr("shardmill.stages.exports.export.BATCH_TOKENS", 64)
    monkeypatch.setattr("shardmill.formats.token_file._INDEX_ROWS", 3)
    rows = exporter.random_rows([0, 5, 300, 1, 0, 0, 40, 2] + [0] * 8 + [7, 90, 0])
    # Inside an id, twice inside one row, with an empty piece, and in the last id.
    content = exporter.write(rows, dtype, cuts=[3, 101, 101, 140, 889])
    exporter.entry["dataset_name"] = 'a "%d" \\ é'
    exporter.project.build()
    assert exporter.content() == exporter.expected(rows)
    last = exporter.ledger["parts"]["x-00004-00005.jsonl.gz"]
    own_bytes = content[-97 * np.dtype(dtype).itemsize :]
    assert last["ids_sha256"] == hashlib.sha256(own_bytes).hexdigest()


def test_megatrons_own_files_export_also_with_a_short_document_table(exporter, project):
    import torch
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    rows, prefix = exporter.random_rows(range(1, 11)), project.write("data/doc.bin", b"").parent
    builder = IndexedDatasetBuilder(f"{prefix}/doc.bin", np.int32)
    for row in rows:
        builder.add_item(torch.tensor(row))
    builder.end_document()
    builder.finalize(f"{prefix}/doc.idx")
    os.truncate(prefix / "doc.idx", 34 + 12 * len(rows))
    exporter.entry["megatron"] = "data/doc.idx"
    project.build()
    assert exporter.content() == exporter.expected(rows)


def test_a_job_reads_only_its_rows_past_4_gib(exporter, project):
    lengths = np.array([2**31 - 1] * 8 + [3])
    offsets = (np.cumsum(lengths) - lengths) * 2
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, 9, 1)
    project.write("data/doc.idx", header + lengths.astype("<i4").tobytes() + offsets.tobytes())
    with project.write("data/doc.bin", b"").open("wb") as sparse:
        sparse.seek(offsets[-1])
        sparse.write(np.array([70, 71, 72], "<u2").data)
    exporter.entry["steps"] = [2, 3]
    project.build()
    assert exporter.content() == exporter.expected([[70, 71, 72]], first_row=8)


@pytest.mark.parametrize("level", [3, 9])
def test_one_gzip_member_with_the_same_bytes_on_any_threads(exporter, project, monkeypatch, level):
    monkeypatch.setattr("shardmill.stages.exports.export.BATCH_TOKENS", 500)
    exporter.write(rows := exporter.random_rows([200] * 100))
    exporter.entry |= {"steps_per_file": 1000, "compression_level": level}
    project.build(threads=1)
    alone = project.hashes()
    shutil.rmtree(project.results)
    project.build(threads=3)
    assert project.hashes() == alone

    content = (exporter.folder / "x-00000-00999.jsonl.gz").read_bytes()
    member = zlib.decompressobj(wbits=31)
    assert member.decompress(content) == exporter.expected(rows)
    assert member.eof and not member.unused_data
    assert content[3:8] == bytes(5)  # no name and no time


def test_the_fast_level_repeats_itself_wherever_its_memory_lies():
    text = jsonl(texts(2000))
    draw = random.Random(0)
    blocks = [text[start : start + 8000] for start in draw.sample(range(100_000), 2000)]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(compress_block, blocks, [1] * len(blocks)))
    assert threaded == [compress_block(block, 3) for block in blocks]


def test_a_higher_level_gives_a_smaller_file(exporter, project):
    exporter.write(expected_ids(texts(8, words=(500, 600))))
    sizes = []
    for level in (3, 9):
        exporter.entry["compression_level"] = level
        project.build()
        sizes.append((exporter.folder / "x-00000-00001.jsonl.gz").stat().st_size)
    assert sizes[1] < sizes[0]


def test_only_what_changed_is_written_again(exporter, project):
    rows = exporter.random_rows([10] * 22)
    exporter.write(rows, cuts=[160, 330])
    exporter.entry["steps"] = [2, 4]
    assert exporter.exported() == [2]
    assert exporter.content() == exporter.expected(rows[8:16], first_row=8)
    assert exporter.ledger["rows_outside_steps"] == 14

    del exporter.entry["steps"]
    assert exporter.exported() == [0, 4]
    (exporter.folder / "x-00002-00003.jsonl.gz").unlink()
    assert exporter.exported() == [2]
    project.write("data/doc-00000-of-00002.bin", bytes(160))
    assert exporter.exported() == [0]
    assert exporter.content() == exporter.expected([[0] * 10] * 8 + rows[8:])

    exporter.entry["steps_per_file"] = 6
    assert exporter.exported() == [0]
    assert exporter.names() == ["x-00000-00005.jsonl.gz"]


def test_a_hub_tokenizer_stays_at_its_first_commit(exporter, project, monkeypatch):
    asked = []

    def hub(origin, revision):
        asked.append(revision)
        return Published({"tokenizer.json": exporter.tokenizer.to_str().encode()}, "abc123")

    monkeypatch.setattr("shardmill.stages.exports.freeze.get_published", hub)
    exporter.write([[1, 2]])
    exporter.entry["tokenizer"] = {"name": "some/model", "revision": "v1"}
    project.build()
    shutil.rmtree(project.results / ".shardmill/exports")
    assert exporter.exported() == []
    assert asked == ["v1", "abc123"]
    assert exporter.ledger["tokenizer"]["commit"] == "abc123"


def test_a_token_shard_of_the_same_build_exports_and_follows_its_source(exporter, project):
    project.config |= {
        "tokenizer": {"name": "tok.json"},
        "validation": {"fraction": 0},
        "sources": {"web": {"files": "data/*.jsonl"}},
    }
    exporter.entry |= {"megatron": "./results/tokens/train/web/a", "tokenizer": "results/tokenizer"}
    for count, build in ((20, project.snakemake), (11, project.build)):
        project.write("data/a.jsonl", jsonl(documents := texts(count, seed=count)))
        build()
        assert exporter.content() == exporter.expected(expected_ids(documents))
    assert project.build() == []

    exporter.entry["steps"] = [2, 3]
    project.build()
    assert exporter.content() == exporter.expected(expected_ids(documents)[8:], first_row=8)
    exporter.entry["steps"] = [0, 4]
    with pytest.raises(ShardmillError, match="past the end of the data"):
        project.build()
