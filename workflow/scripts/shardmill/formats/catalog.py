"""The dataset formats. Planning reads this list, and only jobs import the modules that it names.

A format is the module `shardmill.formats.<name>`. A packed one, whose samples are blocks of
`context_length` tokens, has `write_blocks`. A joined one, whose loader cuts samples from a few
large files, has `write_file`. Either has `index` if its loader needs a list of the files.
For `shardmill verify`, each has `read_ids` or `read_columns`, which raises ValueError for a file
that its loader would misread, and `listed_files` beside `index`.

A format of text has `EXTENSION`, a `Writer` of rows and `read_texts` instead.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    keys: tuple[str, ...]  # the settings that it takes, besides those of every format
    library: str = ""  # the one that decides its bytes
    extra: str = ""  # Shardmill's extra that installs the library, if it is optional
    library_mb: int = 500  # what a job needs for it
    tokens_per_file: int = 0  # the default
    most_tokens_per_file: int = 2**62
    # Each file holds whole documents of one source, and the loader blends the files by weight.
    blended: bool = False
    is_text: bool = False
    is_flat: bool = False  # each split is one file in the dataset's own folder

    @property
    def packed(self) -> bool:
        return "context_length" in self.keys


FORMATS = {
    "huggingface": Format(("context_length", "packing", "labels"), "pyarrow"),
    "litdata": Format(("context_length", "blocks_per_chunk"), "litdata", "litdata", 1000),
    "megatron": Format(("tokens_per_file", "weights"), tokens_per_file=10**10, blended=True),
    # llm.c and modded-nanogpt fail past 2 GiB, and the last file may be nearly twice as long.
    "llmc": Format(("tokens_per_file",), tokens_per_file=10**8, most_tokens_per_file=5 * 10**8),
    "nanogpt": Format((), tokens_per_file=2**60, is_flat=True),
    "jsonl": Format((), "isal", is_text=True),
    "parquet": Format((), "pyarrow", is_text=True),
}


def format_module(name: str) -> ModuleType:
    return import_module(f"shardmill.formats.{name}")
