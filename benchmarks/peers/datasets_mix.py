"""The usual mixing script: `datasets` shuffles and cuts each subset, transformers counts tokens.

datasets_mix.py TOKENIZER WORKERS SHARDS FOLDER...
"""

import sys
from pathlib import Path

import datasets
from transformers import PreTrainedTokenizerFast

if __name__ == "__main__":
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=sys.argv[1])
    cuts = []
    for folder in map(Path, sys.argv[4:]):
        files = [str(path) for path in sorted(folder.glob("*.jsonl.gz"))]
        rows = datasets.load_dataset("json", data_files=files, split="train", cache_dir="cache")
        rows = rows.select_columns("text").shuffle(seed=42).shard(int(sys.argv[3]), 0)
        counted = rows.flatten_indices().map(
            lambda texts, subset=folder.name: {
                "source": ["corpus"] * len(texts),
                "subset": [subset] * len(texts),
                "num_tokens": tokenizer(texts, return_length=True)["length"],
            },
            input_columns="text",
            batched=True,
            num_proc=int(sys.argv[2]),
        )
        cuts.append(counted)
    datasets.concatenate_datasets(cuts).shuffle(seed=42).flatten_indices().to_parquet("mix.parquet")
