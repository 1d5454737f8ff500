"""marin-dupekit's MinHash signatures alone, with 128 hashes, in a process pool.

dupekit_signatures.py WORKERS FILE...
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import orjson
import pyarrow as pa
from dupekit import Transformation, transform
from isal import igzip


def sign(path: str) -> None:
    steps = [
        Transformation.CleanText("text", "clean"),
        Transformation.MinHash("clean", "signature", 128, 5, 42),
    ]
    with igzip.open(path) as lines:
        while texts := [orjson.loads(line)["text"] for line in islice(lines, 1000)]:
            transform(pa.record_batch({"text": texts}), steps)


if __name__ == "__main__":
    with ProcessPoolExecutor(int(sys.argv[1])) as pool:
        list(pool.map(sign, sys.argv[2:]))
