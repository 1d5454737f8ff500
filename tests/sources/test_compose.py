"""`template`, `transform` and `reader`."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus import expected_ids, jsonl
from reading import read
from shardmill.config.load import check_config
from shardmill.errors import ShardmillError

ROWS = [
    {"q": "{a} 5%s", "n": 7, "a": {"text": ["x", "y"]}},
    {"q": "é", "n": None, "a": None},
    {"q": "", "n": None, "a": None},
]


def lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


@pytest.mark.parametrize("name", ["x.jsonl", "x.json", "x.parquet", "x.arrow"])
def test_a_template_in_each_format(tmp_path, name):
    path, table = tmp_path / name, pa.Table.from_pylist(ROWS)
    if name == "x.parquet":
        pq.write_table(table, path)
    elif name == "x.arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    else:
        path.write_bytes(lines(ROWS) if name == "x.jsonl" else json.dumps(ROWS).encode())
    assert read(path, template="{q}|{n}|{a.text[-1]}") == ["{a} 5%s|7|y", "é||", ""]
    assert read(path, template="{{100%}} {q}") == ["{100%} {a} 5%s", "{100%} é", ""]
    with pytest.raises(ShardmillError, match="no field `Q`; the fields are q, n, a"):
        read(path, skipped=[], template="{q} {Q}")
    with pytest.raises(ShardmillError, match="`a.text` is a list"):
        read(path, template="{a.text}")


def test_a_template_over_text_files_and_lone_surrogates(tmp_path):
    assert read(tmp_path / "x.txt", b"a\nb", per_line=True, template="<{text}>") == ["<a>", "<b>"]
    assert read(tmp_path / "x.jsonl", rb'{"q": "\ud83d"}', template="<{q}>") == ["<\ufffd>"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"template": "{q"}, "a brace itself as {{"),
        ({"template": "plain"}, "there is no field in it"),
        ({"template": "{q!r}"}, "no plain field name"),
        ({"template": "{q}", "text": "q"}, "give `text` or `template`, not both"),
        ({"transform": "rows.py"}, "like rows.py:as_text"),
        ({"dataset": "a/b"}, "give `files` or `dataset`, not both"),
        ({"files": None, "dataset": "a/b", "per_line": True}, "`per_line` goes with `files`"),
        ({"files": {"a": "https://me:pw@host/x?sig=1"}}, "'https://host/x"),
    ],
)
def test_a_mistake_in_a_source_is_named(source, message):
    with pytest.raises(ShardmillError, match=re.escape(message)):
        check_config({"tokenizer": "t", "sources": {"web": {"files": "x"} | source}}, "test")


def test_a_transform_drops_rows_and_an_edit_rebuilds_only_its_source(project, built):
    project.write("data/x.jsonl", jsonl(["a", "drop", "b"]))
    code = "def text(row):\n    return None if row['text'] == 'drop' else row['text'] * 2\n"
    project.write("rows.py", code)
    project.config["sources"]["made"] = {"files": "data/*", "transform": "rows.py:text"}
    project.build()
    assert built("made") == expected_ids(["aa", "bb"])
    assert project.manifest["sources"]["made"]["dropped"] == {"filtered": 1}
    project.write("rows.py", code.replace("2", "3"))
    assert project.build() == ["tokenize/made/x", "manifest/all"]
    assert built("made") == expected_ids(["aaa", "bbb"])


def test_a_transforms_exception_names_the_file_and_row(tmp_path):
    (code := tmp_path / "rows.py").write_text(
        "def text(row):\n    return str(6 // int(row['n']))\n"
        "def number(row):\n    return 1\n"
        "def machine(row):\n    import absent\n"
    )
    path = tmp_path / "x.csv"
    message = "x.csv, line 4: .*rows.py:text raised ZeroDivisionError at its line 2"
    with pytest.raises(ShardmillError, match=message):
        read(path, b"n\n1\n\n0\n2\n", transform=f"{code}:text")
    assert read(path, skipped=[], transform=f"{code}:text") == ["6", "", "3"]
    with pytest.raises(ShardmillError, match="returned a number, not text"):
        read(path, transform=f"{code}:number")
    with pytest.raises(ShardmillError, match="line 2: .*ModuleNotFoundError"):
        read(path, skipped=[], transform=f"{code}:machine")


READER = """
from xml.etree import ElementTree

def pages(path):
    for _, page in ElementTree.iterparse(path):
        if page.tag == "page":
            yield page.text
"""


def test_a_reader(project, built):
    project.write("data/en.01.xml", "<a><page>one</page><page/><page>two</page></a>")
    project.write("readers.py", READER)
    project.config["sources"]["web"]["reader"] = "readers.py:pages"
    project.build()
    assert project.documents("tokens/train/web/en.01") == expected_ids(["one", "two"])
    project.write("readers.py", READER.replace("page.text", "{'text': page.tag}"))
    project.build()
    assert built() == expected_ids(["page"] * 3)

    project.write("data/en.01.xml", "<a><page>one</page><page>cut")
    project.config["bad_rows"] = "skip"
    with pytest.raises(ShardmillError, match="en.01.xml: at row 1, readers.py:pages raised Parse"):
        project.build()


@pytest.mark.parametrize(
    ("code", "message"),
    [(None, "cannot read rows.py"), ("def f(:", "not valid Python"), ("g = 1", "no function `f`")],
)
def test_the_users_file_is_checked_before_any_job(project, code, message):
    project.write("data/x.jsonl", jsonl(["a"]))
    project.write("rows.py" if code else "other.py", code or "")
    project.config["sources"]["web"]["transform"] = "rows.py:f"
    with pytest.raises(ShardmillError, match=message):
        project.build()
    assert not project.results.exists()
