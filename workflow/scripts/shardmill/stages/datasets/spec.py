"""What the dataset jobs are told, and what they record.

A position in a shard counts only the tokens of the documents that the dataset keeps. Each part
records the spans that it was made from, so a receipt ties any token of a file to its document.
"""

import msgspec

from shardmill.formats.catalog import FORMATS
from shardmill.formats.dataset_files import DataFile
from shardmill.paths import RESULTS


class Dataset(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The settings that decide the data files."""

    name: str
    format: str
    min_tokens: int = 0
    max_tokens: int | None = None
    context_length: int | None = None
    packing: str | None = None  # best_fit or none; None joins documents end to end
    labels: bool | None = None
    blocks_per_chunk: int | None = None
    tokens_per_file: int | None = None

    @property
    def block(self) -> int | None:
        """The tokens of each sample, if all have the same."""
        return None if self.packing else self.context_length

    def folder(self, split: str) -> str:
        home = f"{RESULTS}/datasets/{self.name}"
        return home if FORMATS[self.format].is_flat else f"{home}/{split}"


def stored_split(split: str) -> str:
    """The split of the token shards behind one of a dataset, such as `val-web`."""
    return split.partition("-")[0]


class Input(msgspec.Struct, gc=False, omit_defaults=True):
    """One token shard."""

    source: str  # or mix
    split: str
    key: str
    prefix: str
    job: str
    has_mask: bool = False


class ShardsSpec(msgspec.Struct):
    dataset: Dataset
    inputs: list[Input]


class JoinSpec(msgspec.Struct):
    dataset: Dataset
    # It writes files `job`, `job + jobs`, ... of those that the job before it has cut.
    job: int
    jobs: int


class IndexSpec(msgspec.Struct):
    dataset: Dataset
    sources: list[str]  # or the one mix
    splits: list[str]
    weights: dict[str, float] | None


class Counts(msgspec.Struct, gc=False):
    """What the dataset keeps and drops of one token shard."""

    source: str
    split: str
    prefix: str
    documents: int = 0
    tokens: int = 0
    too_short: int = 0
    too_long: int = 0
    dropped_tokens: int = 0
    no_loss: int = 0


class TokenRange(msgspec.Struct, gc=False):
    prefix: str
    start: int
    stop: int


class Cut(msgspec.Struct):
    """A file of a joined format, before it is written."""

    source: str
    split: str
    number: int
    lengths_digest: str
    spans: list[TokenRange]


class Part(msgspec.Struct, omit_defaults=True):
    """Files that, end to end, hold the tokens of `spans`."""

    split: str
    spans: list[TokenRange]
    files: list[DataFile]
    pooled: bool = False  # made of tails, and so the last of its split


class Stats(msgspec.Struct, omit_defaults=True):
    """The stats of every job but the closing one. A job fills in what it has."""

    counts: list[Counts] = []
    cuts: list[Cut] = []
    dtype: str = ""
    parts: list[Part] = []


def span_tokens(spans: list[TokenRange]) -> int:
    return sum(span.stop - span.start for span in spans)
