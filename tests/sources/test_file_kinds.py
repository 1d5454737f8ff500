"""Archives, WET, separators, nested rows, and files whose names do not tell their type."""

import gzip
import io
import json
import os
import tarfile
import zipfile
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from corpus import jsonl, record, texts, wet
from reading import list_shards, read
from shardmill.config.model import Config
from shardmill.config.sources import SourceConfig
from shardmill.corpus.readers import json_window, text
from shardmill.errors import ShardmillError
from shardmill.inspect.preview import preview
from shardmill.stages.tokens import estimate

TEXTS = texts(12)
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0\0\0\1\0\x08\6\0\0\0\x5c\x72\xa8\x66"


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info, raw = tarfile.TarInfo(name), content.encode() if type(content) is str else content
            info.size = len(raw)
            archive.addfile(info, io.BytesIO(raw))
    return packed.getvalue()


PACKERS = {
    "a.zip": zipped,
    "a.tar": tarred,
    "a.TGZ": lambda members: gzip.compress(tarred(members)),
    "a.tar.gz": lambda members: gzip.compress(tarred(members)),
}


def test_a_file_with_no_extension_names_the_key_that_reads_it(tmp_path):
    with pytest.raises(ShardmillError, match="wiki_00 is of an unknown type. Set `format` to"):
        read(tmp_path / "wiki_00", jsonl(TEXTS))
    assert read(tmp_path / "wiki_00", format="JSONL") == TEXTS
    assert read(tmp_path / "wiki_01.gz", gzip.compress(jsonl(TEXTS)), format="jsonl") == TEXTS
    assert read(tmp_path / "table", b"a,b\ttext\n1\tx\n", format="tsv") == ["x"]
    assert read(tmp_path / "pack", zipped({"a.txt": "x"}), format="zip") == ["x"]


def test_braces_choose_names_and_still_match_themselves(tmp_path):
    for name in ("a/x.txt", "b/x.md", "b/.x.md", "c/x.txt", "{a,b}/x.txt", "a/x.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    shards = list_shards("web", SourceConfig(files=f"{tmp_path}/{{a,b}}/*.{{txt, md,rst}}"))
    found = [file.path.removeprefix(f"{tmp_path}/") for shard in shards for file in shard.files]
    assert found == ["a/x.txt", "b/x.md", "{a,b}/x.txt"]


@pytest.mark.parametrize("cut", [{}, {"per_line": True}, {"separator": ""}])
def test_a_binary_file_among_text_is_one_bad_row(tmp_path, cut):
    skipped = []
    assert read(tmp_path / "a.png", PNG, skipped, format="text", **cut) == [""]
    assert [row["cause"] for row in skipped] == ["it is a binary file"]


@pytest.mark.parametrize("cut", [{}, {"per_line": True}])
def test_tinystories_is_refused_without_a_separator(tmp_path, cut):
    content = b"One.\r\nTwo.\r\n<|endoftext|>\r\nThree <|endoftext|>\r\n<|endoftext|>\r\n"
    with pytest.raises(ShardmillError, match=r'line 3 is .* Set `separator: "<\|endoftext\|>"`'):
        read(tmp_path / "a.txt", content, [], **cut)
    assert "<|endoftext|>" in read(tmp_path / "a.txt", separator=False, **cut)[-1]
    found = read(tmp_path / "a.txt", separator="<|endoftext|>")
    assert found == ["One.\nTwo.", "Three <|endoftext|>"]


def test_paragraphs_of_one_long_file_give_validation(project):
    project.write("data/book.txt", "\n\n".join(f"{n}\nof many" for n in range(500)))
    project.config["validation"] = {"fraction": 0.1}
    project.config["sources"]["web"]["separator"] = ""
    project.build()
    ledger = project.manifest["sources"]["web"]
    assert ledger["documents"] == 500 and 25 < ledger["val_documents"] < 75


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    lines=st.lists(st.sampled_from(["", " ", "--", " -- ", "a--", "é b", "\udcff"]), max_size=12),
    separator=st.sampled_from(["", "--"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    block=st.integers(1, 20),
)
def test_separated_documents_and_their_lines_do_not_depend_on_blocks(
    tmp_path_factory, lines, separator, ending, block
):
    groups, bad_lines = [[]], []
    for number, line in enumerate(lines, 1):
        if line.strip() == separator:
            groups.append([])
        else:
            bad_lines += [number] * (line == "\udcff" and line not in groups[-1])
            groups[-1].append(line)
    joined = ["\n".join(group).strip("\n") for group in groups if "".join(group).strip()]
    content, skipped = ending.join(lines).encode(errors="surrogateescape"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BATCH_BYTES", block)
        found = read(
            tmp_path_factory.getbasetemp() / "a.txt", content, skipped, separator=separator
        )
    assert found == ["" if "\udcff" in own else own for own in joined]
    assert [row["line"] for row in skipped] == bad_lines


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("block", [3, 1 << 19])
def test_squad_is_read_with_the_rows_that_the_errors_name(tmp_path, monkeypatch, indent, block):
    monkeypatch.setattr(json_window, "BATCH_BYTES", block)
    pages = [[{"context": own, "qas": [{"q": 1}]} for own in TEXTS[n : n + 4]] for n in (0, 4, 8)]
    data = [{"title": "t", "paragraphs": own} for own in [*pages, [], None]]
    squad = json.dumps({"version": 1, "data": data, "more": [[1]]}, indent=indent).encode()
    for rows, advice in ((None, "data"), ("data", "data.paragraphs")):
        with pytest.raises(ShardmillError, match=f"field in `text`, or .* `rows: {advice}`\\.$"):
            read(tmp_path / "squad.json", squad, text="context", rows=rows)
    assert read(tmp_path / "squad.json", text="context", rows="data.paragraphs") == [*TEXTS, ""]
    with pytest.raises(
        ShardmillError, match="no field `date`; the fields are version.*Mend `rows`"
    ):
        read(tmp_path / "squad.json", skipped=[], rows="date")
    with pytest.raises(ShardmillError, match="broken JSON at line"):
        read(tmp_path / "squad.json", squad[:-2], [], text="context", rows="data.paragraphs")


def test_rows_within_each_line(tmp_path):
    assert read(tmp_path / "a.jsonl", b'{"of": ["a", "b"]}\n{"of": ["c"]}', rows="of") == [*"abc"]


@pytest.mark.parametrize(
    ("name", "content", "helps"),
    [
        ("a.jsonl", b'{"body": "a"}\n{"body": "b"}\n', False),
        ("a.jsonl", b"plain\nwords\n", False),
        ("a.csv", b"body\na\n", False),
        ("a.jsonl", b'{"body": "a"}\n{"text": "b"}\n', True),
    ],
)
def test_skipping_is_advised_only_where_a_row_would_be_left(tmp_path, name, content, helps):
    with pytest.raises(ShardmillError) as raised:
        read(tmp_path / name, content)
    assert ("bad_rows" in str(raised.value)) == helps
    assert b"body" not in content or "right field in `text`" in str(raised.value)


@pytest.mark.parametrize("name", PACKERS)
def test_each_member_is_read_by_its_own_type(tmp_path, name):
    pq.write_table(pa.table({"text": TEXTS[6:8]}), parquet := io.BytesIO())
    members = {
        "./train.json": json.dumps([{"text": own} for own in TEXTS[:3]]),
        "__MACOSX/._train.json": b"\0\5\26\7",
        "x/.DS_Store": b"\0",
        "x/Thumbs.db": b"\0",
        "x/b.jsonl.gz": gzip.compress(jsonl(TEXTS[3:5])),
        "../c.TXT": TEXTS[5],
        "empty.txt": b"",
        "d.parquet": parquet.getvalue(),
        "e.tsv": "a,b\ttext\n1\tcell\n",
    }
    assert read(tmp_path / name, PACKERS[name](members)) == [*TEXTS[:8], "cell"]
    assert read(tmp_path / name, members="*.{tsv,TXT}") == [TEXTS[5], "cell"]
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(ShardmillError, match="no member matches"):
        read(tmp_path / name, members="*.md")


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_faults_name_the_member(tmp_path, name, monkeypatch):
    content = PACKERS[name]({"LICENSE": "free", "b.jsonl": b'{"text": "a"}\n{oops\n'})
    with pytest.raises(
        ShardmillError, match=f"{name}/LICENSE, row 0: .* unknown type. Set `format`"
    ):
        read(tmp_path / name, content)
    assert read(tmp_path / name, skipped=(skipped := [])) == ["", "a", ""]
    assert (skipped[1]["file"], skipped[1]["line"]) == (f"{tmp_path}/{name}/b.jsonl", 2)
    assert read(tmp_path / name, format="text")[0] == "free"
    monkeypatch.setattr(text, "MAX_ROW_BYTES", 1 << 20)
    with pytest.raises(ShardmillError, match="member big.txt: .* longer than the limit"):
        read(tmp_path / name, PACKERS[name]({"big.txt": "a" * (2 << 20)}), [])


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_no_cut_or_damaged_archive_gives_fewer_rows(tmp_path, name):
    whole = PACKERS[name]({f"{n}.txt": own for n, own in enumerate(TEXTS[:3])})
    used = len(whole.rstrip(b"\0"))
    places = {*range(0, used, 37), *range(0, used + 512, 512)} if "tar" in name else range(used)
    flipped = (whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places)
    refused = 0
    for content in [*(whole[:at] for at in places), *flipped]:
        try:
            assert len(read(tmp_path / name, content, [])) == 3
        except ShardmillError:
            refused += 1
    assert refused > len(places)


def test_joined_tar_files_are_read_to_the_end(tmp_path):
    assert read(tmp_path / "a.tar", tarred({"a.txt": "a"}) + tarred({"b.txt": "b"})) == ["a", "b"]


def test_wet(tmp_path):
    path, records = tmp_path / "CC.warc.wet.gz", wet(TEXTS)
    assert read(path, b"".join(map(gzip.compress, records))) == TEXTS
    assert read(path, template="{url} {date}")[1] == "http://example.org/1 2024-05-06T07:08:09Z"
    whole, ends = b"".join(records[:3]), [len(b"".join(records[:n])) for n in range(4)]
    for cut in set(range(len(whole))) - {end - back for end in ends for back in range(5)}:
        with pytest.raises(ShardmillError, match="not a whole WARC file"):
            read(tmp_path / "a.wet", whole[:cut], [])
    with pytest.raises(ShardmillError, match="not a whole WARC file at row 1"):
        read(tmp_path / "a.wet", records[1] + b"junk\r\n" + records[2], [])
    with pytest.raises(ShardmillError, match="Take its .wet file"):
        read(tmp_path / "a.wet", record("response", b"HTTP/1.1 200 OK\r\n\r\n<p>"))


def test_preview_verify_and_locate_know_every_kind(project, monkeypatch):
    many = [f"{number} {own}" for number, own in enumerate(texts(100) * 300)]
    members = {f"{n}.txt": "\n\n".join(many[n::300]) for n in range(300)}
    files = {name: PACKERS[name](members) for name in ("a.zip", "a.tar.gz")}
    files |= {"a.wet": b"".join(wet(many)), "a.txt": "\n--\n".join(many)}
    files["a.json"] = json.dumps({"data": many})
    keys = {"a.txt": {"separator": "--"}, "a.json": {"rows": "data"}}
    for name, content in files.items():
        project.write(name, content)
    project.config["sources"] = {name: {"files": name, **keys.get(name, {})} for name in files}
    project.build()
    monkeypatch.setattr(estimate, "SOURCE_BYTES", range(1 << 19, 1 << 19))
    monkeypatch.chdir(project.folder)
    with mock.patch.dict(os.environ):
        guessed = preview(Config(**project.config), cores=1)[0]["sources"]
    for name, ledger in project.manifest["sources"].items():
        assert not guessed[name]["exact"]
        assert guessed[name]["documents"] == pytest.approx(ledger["documents"], rel=0.1), name
    project.shardmill("verify")
    assert "in the member 1.txt" in project.shardmill("locate", "a.zip", "--sample", "1")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "xml"}, "not a format. Choose from text, jsonl"),
        ({"separator": "a\nb"}, "the one line"),
        ({"separator": r"\n\n"}, "inside double quotes"),
        ({"separator": "", "per_line": True}, "not both"),
        ({"files": "{a/b,c}/*"}, "Write a list of patterns"),
    ],
)
def test_mistaken_keys(keys, message):
    with pytest.raises(ValidationError, match=message):
        SourceConfig(**{"files": "a"} | keys)


def test_a_key_that_no_file_can_use_is_refused(tmp_path):
    with pytest.raises(ShardmillError, match="`separator` is for text files"):
        read(tmp_path / "a.jsonl", jsonl(TEXTS), separator="\n\n")
