"""Answers that cost a network or a pass over a file. The first plan asks; later ones read."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from shardmill.jobs.claims import write_whole
from shardmill.jobs.job import digest
from shardmill.network import WAITS, with_retries
from shardmill.paths import STATE

LISTINGS = f"{STATE}/listings"
TRIAL_BYTES = 32 << 20

T = TypeVar("T")


class Record:
    """One source's answers. A trial reads the stored ones, stores none, and gives up early."""

    def __init__(self, source: str, is_trial: bool = False) -> None:
        self.source, self.is_trial = source, is_trial
        self.waits = WAITS[:1] if is_trial else WAITS
        self.counting_bytes = TRIAL_BYTES if is_trial else math.inf  # may be downloaded to count
        self._answers: dict[str, Any] = {}

    def answer(self, question: object, kind: type[T], ask: Callable[[], T]) -> T:
        """Only the question's hash is kept. An empty answer is asked for again."""
        path = f"{LISTINGS}/{self.source}/{digest(question)[:32]}.json"
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(
                self._answers.get(path) or Path(path).read_bytes(), type=kind
            )
        if answer := ask():
            self._answers[path] = msgspec.json.encode(answer)
            if not self.is_trial:
                write_whole(path, self._answers[path])
        return answer

    def retrying(self, url: str, action: Callable[[], T]) -> T:
        return with_retries(url, action, waits=self.waits)


def how_to_refresh(source: str) -> str:
    return f"run `shardmill clean --listings {source}` with the same --configfile and --directory"
