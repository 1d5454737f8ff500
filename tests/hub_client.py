"""What runs in the one process that takes the stand-in for the Hub, which is set at import."""

import contextlib
import os
import tempfile
import time
from unittest import mock

_waits = []


def environment(url, home):
    return {
        "HF_ENDPOINT": url,
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_TOKEN": "",
        "HF_HUB_DISABLE_XET": "0",  # the stand-in names itself as the Xet storage
        "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "0",  # its own waits are real ones
    }


def start(variables):
    os.environ.update(variables)
    time.sleep = _waits.append


def longest_wait():
    """Since the last call."""
    longest = max(_waits, default=0)
    _waits.clear()
    return longest


def build(project, token=""):
    from huggingface_hub import HfFileSystem

    HfFileSystem.clear_instance_cache()  # as in a new process
    with mock.patch.dict(os.environ, HF_TOKEN=token):
        return project.build()


def load_dataset(folder, field="text", **arguments):
    import datasets

    datasets.config.USE_PARQUET_EXPORT = False  # that is another host
    with contextlib.chdir(folder), tempfile.TemporaryDirectory() as cache:
        return list(datasets.load_dataset(**{"split": "train"} | arguments, cache_dir=cache)[field])


def save_to_disk(folder, splits):
    from datasets import Dataset, DatasetDict

    saved = DatasetDict({name: Dataset.from_dict({"text": rows}) for name, rows in splits.items()})
    saved.save_to_disk(folder, num_shards=dict.fromkeys(splits, 3))
