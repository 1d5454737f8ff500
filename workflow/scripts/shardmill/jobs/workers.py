"""Snakemake's side of the workers: their private folder, and the lifeline that they all watch."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache

from shardmill.jobs.client import FOLDER, LIFELINE

_lifelines: list[int] = []


@cache
def admit_workers() -> None:
    """Until this process ends, its jobs share workers, in a folder that only this user can open."""
    with suppress(OSError):  # each job then runs by itself
        folder = tempfile.mkdtemp(prefix="shardmill-workers-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.mkfifo(f"{folder}/{LIFELINE}")
        _lifelines.append(os.open(f"{folder}/{LIFELINE}", os.O_RDWR))
        os.environ[FOLDER] = folder


def dismiss_workers() -> None:
    """Cancel every job, also one that started too late to get the user's Ctrl-C."""
    while _lifelines:
        os.close(_lifelines.pop())
