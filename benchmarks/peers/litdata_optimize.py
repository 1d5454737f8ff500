"""The usual way to litdata chunks: `optimize` over `tokenizers`, a worker per core.

litdata_optimize.py TOKENIZER CONTEXT_LENGTH BLOCKS_PER_CHUNK WORKERS FILE...
"""

import gzip
import json
import os
import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

os.environ.update(
    TOKENIZERS_PARALLELISM="false",
    DATA_OPTIMIZER_CACHE_FOLDER=os.path.abspath("cache/chunks"),
    DATA_OPTIMIZER_DATA_CACHE_FOLDER=os.path.abspath("cache/data"),
)

import numpy as np
import torch
from litdata import TokensLoader, optimize
from tokenizers import Tokenizer

load_tokenizer = cache(Tokenizer.from_file)


def documents(tokenizer_file: str, path: str) -> Iterator[torch.Tensor]:
    with gzip.open(path, "rb") as lines:
        while texts := [json.loads(line)["text"] for line in islice(lines, 512)]:
            for encoding in load_tokenizer(tokenizer_file).encode_batch(texts):
                yield torch.from_numpy(np.array(encoding.ids, np.int32))


if __name__ == "__main__":
    length, blocks, workers = map(int, sys.argv[2:5])
    optimize(
        partial(documents, sys.argv[1]),
        inputs=sys.argv[5:],
        output_dir="packed",
        chunk_size=length * blocks,
        num_workers=workers,
        item_loader=TokensLoader(),
    )
