"""The settings of a mix's jobs, and where their files go."""

import msgspec
import numpy as np

from shardmill.paths import RESULTS, STATE
from shardmill.stages.tokens import spec as tokens

Label = tuple[str, str]  # source, subset

# One for each document of a part: an index into the selection's members, and a position among
# that shard's rows.
ORIGIN = np.dtype([("member", "<i4"), ("row", "<i8")])


class Member(msgspec.Struct):
    """A shard that the mix draws on."""

    label: int  # an index into the mix's labels
    job: str  # the one that gives its rows their verdicts

    @property
    def tokenized(self) -> bool:
        return self.job.startswith("tokenize/")

    @property
    def verdicts(self) -> str:
        return tokens.verdicts_path(self.job)

    def token_prefix(self, split: str) -> str:
        return tokens.token_prefix(split, self.job.partition("/")[2])


class Slice(msgspec.Struct):
    label: int
    split: str
    share: float  # of the subset's rows, as asked for
    pieces: int
    indices: list[int]


class Weight(msgspec.Struct):
    name: str  # "source" or "source/subset"
    labels: list[int]
    share: float


class SelectSpec(msgspec.Struct, kw_only=True):
    mix: str
    seed: int
    labels: list[Label]
    members: list[Member]  # in the order of their labels


class SliceSpec(SelectSpec, kw_only=True):
    slices: list[Slice]


class BudgetSpec(SelectSpec, kw_only=True):
    tokens: int  # 0 for every document once, whatever the shares
    max_epochs: float
    weights: list[Weight]


class ScatterSpec(msgspec.Struct, omit_defaults=True):
    mix: str
    number: int
    first_member: int
    members: list[Member]
    with_text: bool
    with_fields: bool = False  # for a dataset of text: the runs hold each whole row as JSON
    with_loss: bool = False  # a record's mask follows its ids


class GatherSpec(msgspec.Struct, omit_defaults=True):
    mix: str
    split: str
    part: int
    parts: int
    labels: list[Label]
    with_text: bool
    with_fields: bool = False
    with_loss: bool = False


class MixSpec(msgspec.Struct):
    mix: str


def scratch_folder(mix: str) -> str:
    return f"{STATE}/shuffle/{mix}"


def part_name(mix: str, split: str, part: int) -> str:
    return f"{mix}/{split}/part-{part:05d}"


def token_prefix(part: str) -> str:
    return f"{RESULTS}/mix-tokens/{part}"


def parquet_path(part: str) -> str:
    return f"{RESULTS}/mixes/{part}.parquet"


def origins_path(part: str) -> str:
    return f"{STATE}/origins/{part}.origins"


def lines_path(part: str) -> str:
    """The part's whole rows, as JSON lines, if a dataset of text is made of them."""
    return f"{STATE}/origins/{part}.jsonl.zst"


def split_positions(documents: dict[str, int]) -> dict[str, range]:
    """Each split's place in the mix's one sequence of positions, from its number of documents."""
    train = documents["train"]
    return {
        split: range(train) if split == "train" else range(train, train + count)
        for split, count in documents.items()
    }
