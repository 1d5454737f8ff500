import os

import pytest
from hypothesis import settings

from project import Project

os.environ["TOKENIZERS_PARALLELISM"] = "false"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def megatron_reader():
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    return IndexedDataset
