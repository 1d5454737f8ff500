"""The tests here make their tokenizers and expected ids with `tokenizers` 0.23, and build twice:
once with it, and once in a process that has 1.0, which `make test` installs in a side folder."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from operator import methodcaller
from unittest import mock

import pytest

from project import Project


@pytest.fixture(scope="session")
def folder_of_1_0():
    if folder := os.environ.get("SHARDMILL_TEST_TOKENIZERS_1"):
        return os.path.abspath(folder)
    return pytest.skip("SHARDMILL_TEST_TOKENIZERS_1 names no folder with tokenizers 1.0")


@pytest.fixture(scope="session")
def with_1_0(folder_of_1_0):
    """Calls a function in the process that has 1.0."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.object(sys, "path", [folder_of_1_0, *sys.path]):
            assert pool.submit(version, "tokenizers").result().startswith("1.")
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture(params=["0.23", "1.0"])
def project(project, request, monkeypatch):
    if request.param == "1.0":
        call = request.getfixturevalue("with_1_0")
        monkeypatch.setattr(Project, "build", lambda self: call(methodcaller("build"), self))
    return project
