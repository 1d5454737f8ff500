import csv
import gzip
import io
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reading import read
from shardmill.errors import ShardmillError

CLEAN = 'id,text\n1,007\n2,NA\n3,"a, ""b""\nc"\n4, 1e5 \n'
TEXTS = ["007", "NA", 'a, "b"\nc', " 1e5 "]
SEMICOLONS = 'id;text\n1;007\n2;NA\n3;"a, ""b""\nc"\n4; 1e5 \n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", CLEAN),
        ("x.CSV", "\ufeff" + CLEAN[:-1]),
        ("x.csv", "\n,\n" + CLEAN.replace("\n2", "\r\n\r\n  \n2") + "\n"),
        ("x.csv", CLEAN.replace("\n", "\r").replace("\rc", "\nc")),
        ("x.csv", SEMICOLONS),
        ("x.csv", "sep=;\r\n" + SEMICOLONS),
        ("x.tsv", SEMICOLONS.replace(";", "\t")),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content.encode()) == TEXTS
    assert read(tmp_path / f"{name}.gz", gzip.compress(content.encode())) == TEXTS


@pytest.mark.parametrize("header", ["id, text", '"id", "text"', "id; text", "id,  text"])
def test_a_space_after_each_delimiter_is_not_text(tmp_path, header):
    rows = '1| 007\n2| \n3| "a, ""b""\nc"\n4| " 1e5 "\n'.replace("|", ";" if ";" in header else ",")
    expected = ["007", "", 'a, "b"\nc', " 1e5 "]
    assert read(tmp_path / "x.csv", f"{header}\n{rows}".encode()) == expected
    assert read(tmp_path / "x.csv", text=" text") == expected
    assert read(tmp_path / "x.csv", template="{id}:{text}")[0] == "1:007"


def test_options_and_rows_of_empty_cells(tmp_path):
    path = tmp_path / "x.tsv"
    assert read(path, b'text\tn\n"a" b\t1\n\t\n"c\t2\n', quotes=False) == ['"a" b', "", '"c']
    assert read(path, b"n:text\n1:a\tb\n", delimiter=":") == ["a\tb"]
    assert read(path, b"ID\t Text \n1\ta\n") == read(path, b"Text\ttext\n1\ta\n") == ["a"]
    assert read(path, b"text\na,b;c\n") == ["a,b;c"]
    assert read(path, b"q\ta\n\t\nx\t\n", template="{q}: {a}") == ["", "x: "]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Sales, 2024\n\nid,text\n1,a\n", "`Sales`, `2024`. Line 1 was taken as the header"),
        (b"TEXT,Text\na,b\n", "two columns named `text`"),
        (b"text,text\na,b\n", "two columns named `text`"),
        (b'id,text\n1,a\n2,"cut\n3,b\n', "line 3 has a stray or unclosed quote"),
        (b'id,text\n1,"a" b\n', "line 2 .*`quotes: false`"),
        (CLEAN.encode("utf-16"), "it is UTF-16"),
        (b"caf\xe9,text\n1,a\n", "line 1: invalid UTF-8"),
    ],
)
def test_a_table_that_cannot_be_trusted_fails_even_when_skipping(tmp_path, content, message):
    with pytest.raises(ShardmillError, match=f"x.csv: .*{message}"):
        read(tmp_path / "x.csv", content, skipped=[])


@pytest.mark.parametrize(
    ("line", "cause"),
    [(b"2,b,c", r"3 cell\(s\)"), (b"2,caf\xe9", "invalid UTF-8"), (b"id,text", "the header is")],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, line, cause):
    path, content = tmp_path / "x.csv", b"id,text\n" + b'\xff,"a\nb"\n' * 30 + line + b"\n3,c\n"
    with mock.patch("shardmill.corpus.readers.table.BATCH_BYTES", 50):
        with pytest.raises(ShardmillError, match=f"x.csv, line 62: {cause}"):
            read(path, content)
        assert read(path, skipped=[]) == ["a\nb"] * 30 + ["", "c"]


CELLS = st.text('a é,"\n\r\t\0\ufeff\u2028')


@given(st.lists(st.tuples(CELLS, CELLS)), st.integers(1, 60))
def test_what_a_writer_wrote_comes_back_wherever_blocks_end(tmp_path_factory, rows, size):
    csv.writer(content := io.StringIO()).writerows([("text", "n"), *rows])
    with mock.patch("shardmill.corpus.readers.table.BATCH_BYTES", size):
        found = read(tmp_path_factory.getbasetemp() / "x.csv", content.getvalue().encode())
    assert found == [text for text, _ in rows]


@settings(max_examples=400)
@given(st.sampled_from(["text\n", "n,text\n"]), st.text('a ,,"\n\n\r', max_size=14))
def test_both_parsers_agree_on_anything(tmp_path_factory, header, body):
    def outcome():
        try:
            path = tmp_path_factory.getbasetemp() / "x.csv"
            return read(path, (header + body).encode(), skipped := []), skipped
        except ShardmillError as error:
            return str(error)

    with mock.patch("shardmill.corpus.readers.table._Table.read_quickly", return_value=None):
        strictly = outcome()
    assert outcome() == strictly
