"""What the stages share while they estimate a build for `shardmill preview`."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from shardmill.config.model import Config
from shardmill.fetch.listing import Listing

Facts = dict[str, Any]
INDEX_BYTES = 20  # of a document in an .idx


class Size(msgspec.Struct):
    documents: float = 0
    dropped: float = 0
    text_bytes: float = 0
    tokens: float = 0
    val_tokens: float = 0
    # On one core of this machine.
    read_seconds: float = 0
    encode_seconds: float = 0
    filtered: dict[str, float] = {}  # of the dropped rows, by reason

    def add(self, other: "Size", times: float = 1) -> None:
        for name in self.__struct_fields__[:-1]:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))
        for reason, rows in other.filtered.items():
            self.filtered[reason] = self.filtered.get(reason, 0) + times * rows


@dataclass
class Forecast:
    config: Config
    folder: str  # for whatever a build would write
    listings: dict[str, Listing] = field(default_factory=dict)  # as a build would have them
    # By source or mix, and by source and subset. Only those that could be estimated.
    sizes: dict[str | tuple[str, str], Size] = field(default_factory=dict)
    exact: set[str] = field(default_factory=set)  # the sources whose every row was tokenized
    token_bytes: int = 0
    seconds: float = 0  # of work on one core, without the starts of jobs
    paragraphs: list[str] = field(default_factory=list)  # to print before the table
    notes: list[str] = field(default_factory=list)  # and after it
    problems: list[str] = field(default_factory=list)

    @property
    def can_plan(self) -> bool:
        return self.listings.keys() == self.config.sources.keys()

    def stored(self, size: Size) -> float:
        """The bytes of its token shards."""
        return size.tokens * self.token_bytes + size.documents * INDEX_BYTES

    def written(self, size: float) -> int:
        """Count the time that it takes to copy so many bytes."""
        self.seconds += size / 300e6
        return round(size)
