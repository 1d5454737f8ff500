"""The fastest plain script: `tokenizers` 1.0 in a process pool, with every 200th row held out.

tokenizers_pool.py TOKENIZER EOS_ID DTYPE WORKERS FILE...
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice

import numpy as np
import orjson
import tokenizers
from isal import igzip

HELD_OUT = 200
DEFINITION, EOS, DTYPE, WORKERS, *FILES = sys.argv[1:]


@cache
def compiled():
    tokenizers.set_max_threads(1)
    return tokenizers.Tokenizer.from_file(DEFINITION).compile()


def tokenize_file(number: int) -> None:
    eos = np.array([int(EOS)], np.uint32)
    with (
        igzip.open(FILES[number]) as lines,
        open(f"train-{number}.bin", "wb") as train,
        open(f"val-{number}.bin", "wb") as val,
    ):
        while texts := [orjson.loads(line)["text"] for line in islice(lines, HELD_OUT)]:
            pieces = []
            for encoding in compiled().encode_batch(texts, add_special_tokens=False):
                pieces += np.from_dlpack(encoding.ids_dlpack), eos
            trained = 2 * (HELD_OUT - 1)
            for file, part in ((train, pieces[:trained]), (val, pieces[trained:])):
                if part:
                    file.write(np.concatenate(part, dtype=DTYPE, casting="unsafe"))


if __name__ == "__main__":
    with ProcessPoolExecutor(int(WORKERS)) as pool:
        list(pool.map(tokenize_file, range(len(FILES))))
