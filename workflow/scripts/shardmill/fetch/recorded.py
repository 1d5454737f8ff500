"""Answers that cost a network or a pass over a file. The first plan asks; later ones read."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from shardmill.jobs.claims import write_whole
from shardmill.jobs.job import digest
from shardmill.paths import STATE

LISTINGS = f"{STATE}/listings"

T = TypeVar("T")


def recorded(source: str, question: object, kind: type[T], ask: Callable[[], T]) -> T:
    """Only the question's hash is kept. An empty answer is asked for again."""
    path = Path(f"{LISTINGS}/{source}/{digest(question)[:32]}.json")
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    if answer := ask():
        write_whole(str(path), msgspec.json.encode(answer))
    return answer


def how_to_refresh(source: str) -> str:
    return f"run `shardmill clean --listings {source}` with the same --configfile and --directory"
