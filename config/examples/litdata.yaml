# litdata chunks for litgpt, as two length buckets. Needs `pip install litdata`.
tokenizer:
  name: tokenizer  # the model's folder

sources:
  base:
    files: "data/base/**/*.jsonl.gz"
  instruct:
    files: "data/instruct/**/*.jsonl.gz"

datasets:
  short:
    format: litdata
    context_length: 4097  # litgpt reads one token more than the model's context
    blocks_per_chunk: 4000
    max_tokens: 4097
  long:
    format: litdata
    context_length: 16385
    blocks_per_chunk: 1000
    min_tokens: 4098
