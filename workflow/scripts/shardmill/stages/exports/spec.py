"""The settings that decide an export's files, and where they go."""

import msgspec

from shardmill.errors import ShardmillError
from shardmill.formats.token_file import ByteRange
from shardmill.paths import RESULTS, STATE
from shardmill.tokenizer.frozen import Origin


class DecoderSpec(Origin, kw_only=True):
    export: str


class Export(msgspec.Struct):
    """What all the files of an export share."""

    name: str
    megatron: str  # the path without .idx
    batch_size: int
    steps_per_file: int
    dataset_name: str
    clean_up_spaces: bool
    compression_level: int

    def files(self, steps: tuple[int, int] | None, rows: int) -> list[tuple[int, int]]:
        """The steps of each file, for data of so many rows."""
        total = -(-rows // self.batch_size)
        if not total:
            raise ShardmillError(f"exports.{self.name}: {self.megatron}.idx has no rows.")
        start, stop = steps or (0, total)
        if stop > total:
            raise ShardmillError(
                f"exports.{self.name}: `steps` goes up to {stop}, past the end of the data. "
                f"{self.megatron}.idx has {rows:,} rows, which make {total} step(s) of "
                f"{self.batch_size}. End `steps` at {total} or leave it out, or check `batch_size`."
            )
        if stop < total and (into_file := stop % self.steps_per_file):
            raise ShardmillError(
                f"exports.{self.name}: `steps` must end at a multiple of `steps_per_file` or with "
                f"the data, such as at {min(stop - into_file + self.steps_per_file, total)}, "
                f"not at {stop}."
            )
        firsts = range(start, stop, self.steps_per_file)
        return [(first, min(first + self.steps_per_file, stop)) for first in firsts]

    def row_range(self, steps: tuple[int, int], rows: int) -> tuple[int, int]:
        return steps[0] * self.batch_size, min(steps[1] * self.batch_size, rows)

    def label(self, first_step: int) -> str:
        """A short last file is named as if it were full."""
        return f"{first_step:05d}-{first_step + self.steps_per_file - 1:05d}"

    def path(self, first_step: int) -> str:
        return f"{RESULTS}/exports/{self.name}/{self.name}-{self.label(first_step)}.jsonl.gz"


class ExportSpec(msgspec.Struct):
    export: Export
    steps: tuple[int, int] | None  # None for all
    # Where its rows were when it was planned; a change of an earlier piece's size moves them.
    # None for a token file that the same build makes.
    spans: list[ByteRange] | None = None


def tables_path(export: str) -> str:
    return f"{STATE}/exports/{export}/tables.msgpack"


def tokenizer_path(export: str) -> str:
    return f"{STATE}/exports/{export}/tokenizer.json"
