"""The usual export: a process per file, and transformers, json and gzip for each row.

decode_pool.py TOKENIZER BIN DTYPE ROW_TOKENS BATCH_SIZE STEPS_PER_FILE WORKERS
"""

import gzip
import json
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from transformers import PreTrainedTokenizerFast

TOKENIZER, BIN, DTYPE = sys.argv[1:4]
ROW_TOKENS, BATCH_SIZE, STEPS_PER_FILE, WORKERS = map(int, sys.argv[4:])
ROWS = np.memmap(BIN, DTYPE, "r").reshape(-1, ROW_TOKENS)
ROWS_PER_FILE = BATCH_SIZE * STEPS_PER_FILE


def export_file(start: int) -> None:
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=TOKENIZER)
    with gzip.open(f"{start:012d}.jsonl.gz", "wt", encoding="utf-8") as output:
        for number, ids in enumerate(ROWS[start : start + ROWS_PER_FILE], start):
            line = {"iteration": number // BATCH_SIZE, "dataset_idx": 0, "dataset_name": "pile"}
            line |= {"doc_ids": [0], "text": tokenizer.decode(ids), "token_ids": ids.tolist()}
            print(json.dumps(line, ensure_ascii=False), file=output)


if __name__ == "__main__":
    with ProcessPoolExecutor(WORKERS) as pool:
        list(pool.map(export_file, range(0, len(ROWS), ROWS_PER_FILE)))
