import os

import pytest
from hypothesis import settings

from project import Project
from servers import Server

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


@pytest.fixture
def s3_server(monkeypatch, tmp_path):
    import boto3
    from moto.server import create_backend_app
    from s3fs import S3FileSystem

    moto = create_backend_app("s3")

    def in_small_pages(environ, start):
        environ["QUERY_STRING"] += "&max-keys=1" * ("list-type" in environ["QUERY_STRING"])
        return moto(environ, start)

    server = Server(in_small_pages)
    variables = {
        "ENDPOINT_URL": server.url,
        "EC2_METADATA_DISABLED": "true",
        "MAX_ATTEMPTS": "1",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "s3cr3t",
        "DEFAULT_REGION": "us-east-1",
        **dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "none")),
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    S3FileSystem.clear_instance_cache()
    server.client = boto3.Session().client("s3")
    yield server
    server.stop()
