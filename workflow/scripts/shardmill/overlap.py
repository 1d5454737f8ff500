"""Overlap the stages of a job. Decompressing, encoding, hashing and writing all release the GIL."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, making the next one in a thread while the caller works on this one."""
    boxed = ((item,) for item in items)
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(lambda: next(boxed, None))
        while box := upcoming.result():
            upcoming = thread.submit(lambda: next(boxed, None))
            yield box[0]
