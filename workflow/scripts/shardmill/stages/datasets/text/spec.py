"""What the jobs of a dataset of text are told, and what they record."""

from typing import Any

import msgspec

from shardmill.paths import RESULTS

CARD = "README.md"


class TextSpec(msgspec.Struct):
    name: str
    format: str
    job: str  # that judged the shard's rows, or gathered the mix's part
    key: str  # its path below a split's folder


class CloseSpec(msgspec.Struct):
    name: str
    format: str
    sources: list[str]  # or the one mix
    splits: list[str]


class TextFile(msgspec.Struct):
    split: str
    path: str
    documents: int
    columns: Any


def folder_of(name: str) -> str:
    return f"{RESULTS}/datasets/{name}"


def files_in(stats: dict[str, Any]) -> list[TextFile]:
    return msgspec.convert(stats["files"], list[TextFile])
