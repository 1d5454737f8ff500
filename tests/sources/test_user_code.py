"""What a `transform` or `reader` imports and opens."""

import os
import py_compile
import sys
import tempfile

import pytest

from corpus import jsonl
from reading import read
from shardmill.corpus.user_code import _read, _written, load_function, touched_files


def forget_touched_files():
    _read.clear()
    _written.clear()


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    forget_touched_files()


ROWS = """
import colorsys, os, pathlib, tempfile
import yaml
import helper
from parts import inner

def text(row):
    pathlib.Path("log.txt").write_text("mine")
    pathlib.Path("log.txt").read_text()
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
        os.replace(file.name, "cache.txt")
    for name in ["cache.txt", "results/old.txt", "/proc/cpuinfo", os.devnull, yaml.__file__]:
        open(name).close()
    for name in os.environ["OUTSIDE"].split(os.pathsep):
        open(name).close()
    import late
    return helper.prefix() + row["text"]
"""


def test_only_the_users_own_files_are_listed(project, tmp_path, monkeypatch):
    project.write("code/rows.py", ROWS)
    project.write("code/helper.py", "def prefix():\n    return open('prefix.txt').read()\n")
    for name in ("code/parts/inner.py", "code/late.py", "code/unused.py", "results/old.txt"):
        project.write(name, "")
    project.write("prefix.txt", "> ")
    outside = [project.write(f"../{name}", "") for name in ("list", "tmp/x", "home/.cache/x")]
    monkeypatch.setenv("OUTSIDE", os.pathsep.join(map(str, outside)))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    data = project.folder / "x.jsonl"
    expected = ["code/helper.py", "code/late.py", "code/parts/inner.py", "prefix.txt"]
    for _ in range(2):  # the second time, the modules have been imported before
        forget_touched_files()
        assert read(data, jsonl(["a"]), transform="code/rows.py:text") == ["> a"]
        assert touched_files() == [str(tmp_path / "list"), *expected]


def test_a_readers_files_are_listed_also_from_a_thread(project):
    project.write("names.txt", "name")
    project.write(
        "rows.py",
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def pages(path):\n"
        "    yield ThreadPoolExecutor().submit(lambda: open('names.txt').read()).result()\n",
    )
    assert read(project.folder / "x.xml", b"<a/>", reader="rows.py:pages") == ["name"]
    assert touched_files() == ["names.txt"]


def test_stale_bytecode_hides_no_edit(project):
    project.write("rows.py", "from helper import f\n")
    helper = project.write("helper.py", "f = lambda _: 'old'\n")
    py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = helper.stat()
    helper.write_text("f = lambda _: 'new'\n")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_function("rows.py:f")(None) == "new"
    assert touched_files() == ["helper.py"]


def test_each_file_imports_from_its_own_folder_and_hides_no_library(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    for folder in "ab":
        project.write(f"{folder}/rows.py", "import colorsys\nfrom helper import f\n")
        project.write(f"{folder}/helper.py", f"f = lambda _: {folder!r}\n")
        project.write(f"{folder}/colorsys.py", "raise ValueError")
    assert [load_function(f"{folder}/rows.py:f")(None) for folder in "aba"] == ["a", "b", "a"]
