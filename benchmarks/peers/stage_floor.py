"""The bare library calls of the stages after tokenizing: no hash, index, ledger or memory bound.

stage_floor.py STAGE TOKENS_BIN DTYPE TEXT_JSONL_GZ EXPORTED_JSONL
"""

import os
import shutil
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"
stage, tokens, dtype, text, exported = sys.argv[1:]


def widen() -> None:
    import numpy as np

    with open(tokens, "rb") as source, open("floor.out", "wb") as output:
        while len(ids := np.fromfile(source, dtype, 1 << 20)):
            output.write(ids.astype(np.int32).data)


if stage in ("megatron", "llmc"):
    shutil.copyfile(tokens, "floor.out")
elif stage == "huggingface":
    import pyarrow  # noqa: F401

    widen()
elif stage == "litdata":
    import litdata  # noqa: F401

    widen()
elif stage == "shuffle":
    import numpy as np

    ids, size = np.fromfile(tokens, dtype), 1024  # about a document
    rows = ids[: len(ids) // size * size].reshape(-1, size)
    rows[np.random.default_rng(0).permutation(len(rows))].tofile("floor.out")
elif stage == "jsonl":
    import msgspec
    from isal import igzip

    with igzip.open(text) as lines, igzip.open("floor.out", "wb", compresslevel=3) as packed:
        while batch := lines.readlines(1 << 20):
            packed.write(msgspec.json.Encoder().encode_lines(map(msgspec.json.decode, batch)))
elif stage in ("mix", "parquet"):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from isal import igzip
    from pyarrow import json

    rows = json.read_json(igzip.open(text), json.ReadOptions(use_threads=False)).select(["text"])
    if stage == "parquet":
        pq.write_table(rows, "floor.parquet", compression="zstd")
    else:
        order = np.random.default_rng(0).permutation(len(rows))
        indices = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
        pq.write_table(rows.take(indices), "floor.parquet")
        shutil.copyfile(tokens, "floor.out")
else:
    from isal import igzip

    with open(exported, "rb") as lines, igzip.open("floor.out", "wb", compresslevel=3) as packed:
        shutil.copyfileobj(lines, packed, 1 << 20)
os._exit(0)
