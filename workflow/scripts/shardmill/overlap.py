"""Overlap the stages of a job. Decompressing, encoding, hashing and writing all release the GIL."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterable[T], threads: int) -> Iterator[T]:
    """`items`. With a thread to spare, the next is made while the caller works on this one."""
    return _in_thread(items) if threads > 1 else iter(items)


def _in_thread(items: Iterable[T]) -> Iterator[T]:
    boxed = ((item,) for item in items)
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(lambda: next(boxed, None))
        while box := upcoming.result():
            upcoming = thread.submit(lambda: next(boxed, None))
            yield box[0]
