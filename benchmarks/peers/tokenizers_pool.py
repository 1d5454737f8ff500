"""The usual script: a process per file, `tokenizers`, and every 200th document held out.

tokenizers_pool.py TOKENIZER EOS_ID WORKERS FILE...
"""

import gzip
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import numpy as np
from tokenizers import Tokenizer


def tokenize_file(number: int, path: str) -> None:
    tokenizer, eos = Tokenizer.from_file(sys.argv[1]), int(sys.argv[2])
    dtype = np.uint16 if tokenizer.get_vocab_size() <= 1 << 16 else np.int32
    with (
        gzip.open(path, "rb") as lines,
        open(f"train-{number}.bin", "wb") as train,
        open(f"val-{number}.bin", "wb") as val,
    ):
        row = 0
        while texts := [json.loads(line)["text"] for line in islice(lines, 512)]:
            for encoding in tokenizer.encode_batch(texts, add_special_tokens=False):
                row += 1
                (train if row % 200 else val).write(np.array([*encoding.ids, eos], dtype).data)


if __name__ == "__main__":
    files = sys.argv[4:]
    with ProcessPoolExecutor(int(sys.argv[3])) as pool:
        list(pool.map(tokenize_file, range(len(files)), files))
