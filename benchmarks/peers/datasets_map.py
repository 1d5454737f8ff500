"""The usual way to a packed Hugging Face dataset: load, `map` over transformers, save.

datasets_map.py TOKENIZER CONTEXT_LENGTH WORKERS FILE...
"""

import os
import sys

os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_CACHE=os.path.abspath("cache"))

from datasets import load_dataset
from transformers import PreTrainedTokenizerFast

TOKENIZER = PreTrainedTokenizerFast(tokenizer_file=sys.argv[1])
LENGTH, WORKERS = int(sys.argv[2]), int(sys.argv[3])


def to_rows(texts: list[str]) -> dict[str, list[list[int]]]:
    stream: list[int] = []
    for ids in TOKENIZER(texts).input_ids:
        stream += ids
    ends = range(LENGTH, len(stream) + 1, LENGTH)
    return {"input_ids": [stream[end - LENGTH : end] for end in ends]}


if __name__ == "__main__":
    corpus = load_dataset("json", data_files=sys.argv[4:], split="train")
    corpus.map(
        to_rows,
        input_columns="text",
        remove_columns=corpus.column_names,
        batched=True,
        num_proc=WORKERS,
    ).save_to_disk("packed", num_proc=WORKERS)
