# Rows of 8,192 ids, for datasets.load_from_disk("results/datasets/packed/train").
tokenizer:
  name: mistralai/Mistral-7B-v0.1
  eos: false  # this tokenizer puts BOS before each document, which already separates them

validation:
  fraction: 0

sources:
  edu:
    files: "data/fineweb-edu/**/*.parquet"

datasets:
  packed:
    format: huggingface
    context_length: 8192
