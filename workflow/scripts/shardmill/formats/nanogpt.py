"""nanoGPT's train.bin and val.bin: uint16 ids, and nothing else."""

from collections.abc import Iterable

from shardmill.errors import ShardmillError
from shardmill.formats.dataset_files import DataFile, FileLabel, Folder, read_bare_ids, write_ids
from shardmill.formats.documents import Documents

read_ids = read_bare_ids


def require_usable(dataset: str, dtype: str, held_out_tokens: int) -> None:
    if dtype != "uint16":
        raise ShardmillError(
            f"datasets.{dataset}: nanoGPT takes every id for a uint16, and this tokenizer has ids "
            "past 65,535. Choose a smaller tokenizer, or another format."
        )
    if not held_out_tokens:
        raise ShardmillError(
            f"datasets.{dataset}: nanoGPT needs a val.bin, and nothing is held out. Raise "
            "`validation.fraction`, or give a mix of slices a `test` split."
        )


def write_file(
    folder: Folder, label: FileLabel, batches: Iterable[Documents], tokens: int, dtype: str
) -> DataFile:
    name = f"{'val' if label.split == 'test' else label.split}.bin"
    return write_ids(folder, name, b"", batches)
