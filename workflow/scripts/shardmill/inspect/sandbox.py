"""Let the build's own code list, read and tokenize, with nothing written under results/.

That code names its files by constants, relative to the working directory. The user's paths and
functions need that directory as it is, so the constants are pointed elsewhere for a while.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from shardmill.fetch import network, recorded
from shardmill.fetch import splits as slices
from shardmill.fetch.download import DownloadSpec, get_whole
from shardmill.paths import RESULTS
from shardmill.tokenizer import chat_encoder, chat_template, encoder, frozen

COUNTING_BYTES = 32 << 20  # that may be downloaded in all to count rows for slices


class UncountedError(Exception):
    """A dataset's slice cannot be placed without downloading much of it."""


@contextmanager
def sandbox() -> Iterator[str]:
    """Gives the folder that stands for the working directory in results' paths."""
    with tempfile.TemporaryDirectory(prefix="shardmill-preview-") as folder, ExitStack() as undo:

        def rebind(module: ModuleType, name: str, value: object) -> None:
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)

        if os.path.isdir(recorded.LISTINGS):  # a build has pinned its remote files
            shutil.copytree(recorded.LISTINGS, f"{folder}/{recorded.LISTINGS}")
        for module in (frozen, encoder, chat_encoder, chat_template, recorded, slices):
            for name, value in list(vars(module).items()):
                if isinstance(value, str) and value.startswith(f"{RESULTS}/"):
                    rebind(module, name, f"{folder}/{value}")
        rebind(slices, "get_whole", _SmallDownloads())
        rebind(network, "WAITS", (1,))
        yield folder


class _SmallDownloads:
    def __init__(self) -> None:
        self._left = COUNTING_BYTES

    def __call__(self, spec: DownloadSpec, *arguments: Any) -> None:
        if spec.remote.size is None or spec.remote.size > self._left:
            raise UncountedError
        self._left -= spec.remote.size
        get_whole(spec, *arguments)
