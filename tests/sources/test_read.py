import bz2
import gzip
import json
import lzma
import sys
from functools import partial
from itertools import accumulate
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus import jsonl, texts
from reading import read, rows_of
from shardmill.corpus.readers import BATCH_BYTES
from shardmill.errors import ShardmillError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {
    "gz": partial(gzip.compress, mtime=0),
    "zst": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    "xz": partial(lzma.compress, preset=0),
    "bz2": partial(bz2.compress, compresslevel=1),
}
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


@pytest.mark.parametrize("step", [3, 1 << 16])
@pytest.mark.parametrize("extension", ["gz", "xz", "bz2"])
def test_padding_between_streams_hides_none_of_them(tmp_path, extension, step):
    content = (COMPRESSORS[extension](jsonl(TEXTS)) + bytes(4)) * 10
    with mock.patch("shardmill.corpus.streams._STEP_BYTES", step):
        assert read(tmp_path / f"x.jsonl.{extension}", content) == TEXTS * 10


@pytest.mark.parametrize("tail", [b"x", b"\n", b"\0\0\0\0x", jsonl(TEXTS)])
@pytest.mark.parametrize("extension", COMPRESSORS)
def test_what_follows_the_last_stream_is_an_error(tmp_path, extension, tail):
    content = COMPRESSORS[extension](jsonl(TEXTS)) + tail
    with pytest.raises(ShardmillError, match="cut short or damaged"):
        read(tmp_path / f"x.jsonl.{extension}", content, skipped=[])


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_flipped_bit_early_in_the_second_stream_is_an_error(tmp_path, extension):
    stream = COMPRESSORS[extension](jsonl(TEXTS))
    for place in (0, 1, 2, 20):
        damaged = bytearray(stream)
        damaged[place] ^= 4
        with pytest.raises(ShardmillError, match="cut short or damaged"):
            read(tmp_path / f"x.jsonl.{extension}", stream + damaged, skipped=[])


@pytest.mark.parametrize("extension", COMPRESSORS)
@settings(max_examples=150)
@given(st.lists(st.integers(0, 6), min_size=2, max_size=4), st.booleans(), st.data())
def test_a_flip_or_a_cut_gives_every_row_or_an_error(
    tmp_path_factory, extension, counts, cut, data
):
    parts = [[f"row {row} of stream {n}" for row in range(count)] for n, count in enumerate(counts)]
    streams = [COMPRESSORS[extension](jsonl(part)) for part in parts]
    content, ends = bytearray(b"".join(streams)), list(accumulate(map(len, streams)))
    place = data.draw(st.sampled_from(range(len(content))))
    if cut:
        del content[place:]
    else:
        content[place] ^= 1 << data.draw(st.integers(0, 7))
    between_streams = cut and place in ends
    with mock.patch("shardmill.corpus.streams._STEP_BYTES", data.draw(st.integers(1, 300))):
        try:
            found = read(tmp_path_factory.getbasetemp() / f"x.jsonl.{extension}", content, [])
        except ShardmillError:
            assert not between_streams
            return
    assert between_streams or not cut
    assert found == sum(parts[: ends.index(place) + 1] if cut else parts, [])


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_little_input_that_unpacks_to_many_batches(tmp_path, extension):
    documents = ["a" * BATCH_BYTES] * 3
    content = COMPRESSORS[extension](jsonl(documents)) * 2
    assert read(tmp_path / f"x.jsonl.{extension}", content) == documents * 2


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
    with mock.patch("shardmill.corpus.readers.json_any.BATCH_BYTES", window):
        assert read(tmp_path_factory.getbasetemp() / "x.json", content) == documents


@pytest.mark.parametrize("content", [b'[{"text": "a"}, {"te', b'[{"text": "a"}', b"[] []"])
def test_a_broken_array_fails_even_when_skipping(tmp_path, content):
    with pytest.raises(ShardmillError, match="x.json: broken JSON at line 1"):
        read(tmp_path / "x.json", content, skipped=[])


@pytest.mark.parametrize("odd", ["5", "NaN", '{"text": 1}'])
def test_line_numbers_hold_in_a_long_array(tmp_path, odd):
    rows = ['{"text": "a"}'] * 50 + [f'{{"text": {odd}}}'] + ['{"text": "b"}'] * 50
    path, content = tmp_path / "x.json", "[\n" + ",\n".join(rows) + "]"
    with mock.patch("shardmill.corpus.readers.json_any.BATCH_BYTES", 100):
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


@pytest.mark.parametrize("name", ["x.jsonl", "x.json", "x.csv", "x.txt"])
def test_a_zero_byte_file_has_no_rows(tmp_path, name):
    assert read(tmp_path / name, b"") == []


@pytest.mark.parametrize("name", ["parquet", "arrow", *(f"txt.{end}" for end in COMPRESSORS)])
def test_a_zero_byte_file_of_a_binary_format_is_cut_short(tmp_path, name):
    with pytest.raises(ShardmillError, match=f"x.{name}: .* cut short"):
        read(tmp_path / f"x.{name}", b"", skipped=[])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize(
    "text", ["Some “words”", "Привет мир", "नमस्ते दुनिया", "上海是一座城市。" * 9]
)
def test_utf16_is_refused_in_every_text_format(tmp_path, encoding, text):
    row = json.dumps({"text": text}, ensure_ascii=False)
    for name, content, options in [
        ("x.txt", f"{text}\n" * 3, {}),
        ("x.txt", f"{text}\r\n" * 3, {"per_line": True}),
        ("x.jsonl", f"{row}\n" * 3, {}),
        ("x.json", f"[{row}]", {}),
        ("x.csv", f"text\n{text}\n", {}),
    ]:
        raw = content.encode(encoding)
        for path, stored in [(name, raw), (f"{name}.gz", gzip.compress(raw))]:
            with pytest.raises(ShardmillError, match=f"{path}: it is UTF-16"):
                read(tmp_path / path, stored, skipped=[], **options)


def test_a_few_nuls_do_not_make_a_file_utf16(tmp_path):
    text = "\0e \0rst o\0ce of a PDF whose ligatures were lost\n\0"
    assert read(tmp_path / "x.txt", text.encode()) == [text]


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
        "view": pa.array(values, pa.string_view()),
        "dictionary": pa.array(values).dictionary_encode(),
        "binary": pa.array(values, pa.binary()),
        "meta": [None if value is None else {"n": 1, "body": value} for value in values],
    }
    write(pa.table(columns), path)
    for field in ("plain", "large", "view", "dictionary", "binary", "meta.body"):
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
    before = pa.total_allocated_bytes()
    assert max(pa.total_allocated_bytes() for _ in rows_of(path)) - before < 30e6  # of 110 MB


LONG = "long " * 20_000
REPEATS = pa.DictionaryArray.from_arrays([None, *[1] * 999], ["", LONG])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.parquet", pq.write_table),
        ("x.parquet", partial(pq.write_table, store_schema=False)),
        ("x.arrow", write_arrow(pa.ipc.new_file)),
    ],
)
@pytest.mark.parametrize("kind", ["first", "last", "view", "dictionary", "nested"])
def test_batches_of_columns_are_bounded_by_bytes(tmp_path, name, write, kind):
    long, short = [f"{n}{LONG}" for n in range(60)], ["short"] * 20_000
    column, field, expected = {
        "first": (long + short, "text", long + short),
        "last": (short + long, "text", short + long),
        "view": (pa.array(long + short, pa.string_view()), "text", long + short),
        "dictionary": (REPEATS, "text", ["", *[LONG] * 999]),
        "nested": (pa.StructArray.from_arrays([REPEATS], ["a"]), "text.a", ["", *[LONG] * 999]),
    }[kind]
    write(pa.table({"text": column}), tmp_path / name)
    for options in ({"text": field}, {"template": f"{{{field}}}"}):
        before, rows = pa.total_allocated_bytes(), 0
        for first, batch, *_ in rows_of(tmp_path / name, **options):
            assert batch == expected[first : (rows := first + len(batch))]
            assert sum(map(len, batch)) < 2 * BATCH_BYTES
            assert pa.total_allocated_bytes() - before < 25e6  # the repeats come to 100 MB
        assert rows == len(expected)
