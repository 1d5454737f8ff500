import bz2
import gzip
import json
import lzma
import sys
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus import jsonl, texts
from reading import read
from shardmill.config.sources import SourceConfig
from shardmill.errors import ShardmillError
from shardmill.sources.listing import list_shards
from shardmill.sources.read import ShardReader

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {"gz": gzip.compress, "zst": zstd.compress, "xz": lzma.compress, "bz2": bz2.compress}
TEXTS = ["one", "two\u2028lines é", "three\n"]
ROWS = [{"text": text} for text in TEXTS]
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("extension", COMPRESSORS)
def test_every_member_is_read_and_a_cut_file_fails(tmp_path, extension, threads):
    path, compress = tmp_path / f"x.jsonl.{extension}", COMPRESSORS[extension]
    whole = compress(jsonl(TEXTS)) + compress(jsonl(texts(500)))
    assert read(path, whole, threads=threads) == TEXTS + texts(500)
    for cut in (1, 4, len(whole) // 2):
        with pytest.raises(ShardmillError, match=f"{path.name}: .* cut short"):
            read(path, whole[:-cut], skipped=[], threads=threads)


def test_zstd_with_a_long_window(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert read(tmp_path / "x.jsonl.zst", packer.compress(jsonl(TEXTS)) + packer.flush()) == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.ndjson", BOM + jsonl(TEXTS)),
        ("x.jsonl", jsonl(TEXTS).replace(b"\n", b"\r\n")),
        ("x.jsonl", b"\n" + jsonl(TEXTS).replace(b"\n", b"\n \r\n\n")),
        ("x.jsonl", jsonl(TEXTS)[:-1]),
        ("x.json", jsonl(TEXTS)),
        ("x.json", json.dumps(ROWS).encode()),
        ("x.json", json.dumps(TEXTS).encode()),
        ("x.json", BOM + b"\r\n" + json.dumps(ROWS, indent=2, ensure_ascii=False).encode()),
        ("x.json", "\n".join(json.dumps(row, indent=2) for row in ROWS).encode()),
        ("x.json.gz", gzip.compress(json.dumps(ROWS).encode(), mtime=0)),
    ],
)
def test_json_as_people_save_it(tmp_path, name, content):
    assert read(tmp_path / name, content) == TEXTS


@given(st.lists(st.text(min_size=1)), st.sampled_from([None, 1]), st.booleans(), st.integers(1, 30))
def test_a_json_array_reads_the_same_wherever_the_window_falls(
    tmp_path_factory, documents, indent, ascii_only, window
):
    rows = [{"n": -1.5e-10, "text": text, "ok": False} for text in documents]
    content = json.dumps(rows, indent=indent, ensure_ascii=ascii_only).encode()
    with mock.patch("shardmill.sources.readers.json_any.BATCH_BYTES", window):
        assert read(tmp_path_factory.getbasetemp() / "x.json", content) == documents


@pytest.mark.parametrize("content", [b'[{"text": "a"}, {"te', b'[{"text": "a"}', b"[] []"])
def test_a_broken_array_fails_even_when_skipping(tmp_path, content):
    with pytest.raises(ShardmillError, match="x.json: broken JSON at line 1"):
        read(tmp_path / "x.json", content, skipped=[])


@pytest.mark.parametrize("odd", ["5", "NaN", '{"text": 1}'])
def test_line_numbers_hold_in_a_long_array(tmp_path, odd):
    rows = ['{"text": "a"}'] * 50 + [f'{{"text": {odd}}}'] + ['{"text": "b"}'] * 50
    path, content = tmp_path / "x.json", "[\n" + ",\n".join(rows) + "]"
    with mock.patch("shardmill.sources.readers.json_any.BATCH_BYTES", 100):
        assert read(path, content.encode(), skipped := []) == ["a"] * 50 + [""] + ["b"] * 50
    assert [row["line"] for row in skipped] == [52]


def test_only_the_text_matters(tmp_path):
    others = ["1", '"s"', "NaN", "[{}]", "9" * 5000, '"\\ud83d"']
    content = "".join(f'{{"meta": {other}, "text": "t"}}\n' for other in others)
    assert read(tmp_path / "x.jsonl", content.encode()) == ["t"] * len(others)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "broken JSON"),
        (b'{"text": "a"} {"text": "b"}', "broken JSON"),
        (b'{"text": "\xff"}', "invalid UTF-8"),
        (b'{"text": 5}', "`text` is a number"),
        (b"[1]", "the row is a list"),
        (b'{"content": "a", "url": ""}', "no field `text`; the fields are content, url"),
        pytest.param(b'{"x": ' + b"[" * 100_000, "the JSON is nested too deeply", id="deep"),
    ],
)
def test_a_bad_row_is_named_or_skipped(tmp_path, line, cause):
    path, content = tmp_path / "x.jsonl", b'{"text": "a"}\n\n' + line + b'\n{"text": "b"}\n'
    with pytest.raises(ShardmillError, match=f"x.jsonl, line 3: {cause}"):
        read(path, content)
    assert read(path, skipped=(skipped := [])) == ["a", "", "b"]
    assert [(row["file"], row["line"]) for row in skipped] == [(str(path), 3)]


def test_line_numbers_hold_past_the_first_batch(tmp_path):
    with pytest.raises(ShardmillError, match="line 200001:"):
        read(tmp_path / "x.jsonl", jsonl(["some words"]) * 200_000 + b"oops")


def test_a_wrong_field_is_an_error_even_when_skipping(tmp_path):
    with pytest.raises(ShardmillError, match="the fields are content"):
        read(tmp_path / "x.jsonl", jsonl(TEXTS, "content"), skipped=[])


def test_dotted_names(tmp_path):
    rows = [{"a": {"b": "nested"}}, {"a.b": "literal"}, {"a": None}]
    content = "\n".join(map(json.dumps, rows)).encode()
    assert read(tmp_path / "x.jsonl", content, text="a.b") == ["nested", "literal", ""]


def test_text_files(tmp_path):
    path = tmp_path / "x.txt"
    assert read(path, BOM + "a\r\n\r\nb\u2028c".encode()) == ["a\n\nb\u2028c"]
    assert read(path, per_line=True) == ["a", "b\u2028c"]
    assert read(path, b"a\rb\r") == ["a\nb\n"]
    assert read(path, per_line=True) == ["a", "b"]
    with pytest.raises(ShardmillError, match="line 2: invalid UTF-8"):
        read(path, b"a\ncaf\xe9\n")


@pytest.mark.parametrize("name", ["x.jsonl", "x.json", "x.jsonl.gz", "x.parquet", "x.txt"])
def test_a_zero_byte_file_has_no_rows(tmp_path, name):
    assert read(tmp_path / name, b"") == []


def write_arrow(opener):
    def write(table, path):
        with opener(path, table.schema) as writer:
            writer.write_table(table)

    return write


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.parquet", pq.write_table),
        ("x.arrow", write_arrow(pa.ipc.new_file)),
        ("x.arrow", write_arrow(pa.ipc.new_stream)),
    ],
)
def test_columns_of_every_text_type(tmp_path, name, write):
    values, path = [*texts(600), None, ""], tmp_path / name
    columns = {
        "plain": pa.array(values),
        "large": pa.array(values, pa.large_string()),
        "dictionary": pa.array(values).dictionary_encode(),
        "binary": pa.array(values, pa.binary()),
        "meta": [None if value is None else {"n": 1, "body": value} for value in values],
    }
    write(pa.table(columns), path)
    for field in ("plain", "large", "dictionary", "binary", "meta.body"):
        assert read(path, text=field) == [*texts(600), "", ""]
    with pytest.raises(ShardmillError, match="the fields are plain, .* meta.body"):
        read(path)
    with pytest.raises(ShardmillError, match="row 0: `meta.n` is a number"):
        read(path, text="meta.n")
    with pytest.raises(ShardmillError, match=name):
        read(path, path.read_bytes()[:-100], text="plain")


def test_one_huge_row_group_is_read_in_flat_memory(tmp_path):
    path = tmp_path / "x.parquet"
    pq.write_table(pa.table({"text": [f"{n} " * 1000 for n in range(20_000)]}), path)
    assert pq.read_metadata(path).num_row_groups == 1
    (shard,) = list_shards("web", SourceConfig(files=str(path)))
    before = pa.total_allocated_bytes()
    assert max(pa.total_allocated_bytes() for _ in ShardReader(shard)) - before < 30e6  # of 110 MB
