# Rows of 8,192 ids, for datasets.load_from_disk("results/datasets/packed/train").
# Needs `pip install datasets`.
tokenizer:
  name: mistralai/Mistral-7B-v0.1  # if it is gated for you: accept its terms, then `hf auth login`
  eos: false  # this tokenizer puts BOS before each document, which already separates them

validation:
  fraction: 0

sources:
  edu:
    dataset: {path: HuggingFaceFW/fineweb-edu, name: sample-10BT, split: train}

datasets:
  packed:
    format: huggingface
    context_length: 8192
