# A parquet mix of row slices, and a token budget.
tokenizer:
  name: openai-community/gpt2

sources:
  dolma:
    files: "hf://datasets/allenai/olmo-mix-1124/data/{subset}/**/*.gz"
    tokenize: false  # only the named subsets are fetched, and only the selected rows tokenized
  web:
    files: "data/web/**/*.jsonl.gz"
  code:
    files: "data/code/*.parquet"
    text: content

mixes:
  distill:
    parts: 1
    slices:
      dolma:
        shards: 159
        shard_index: [0]  # [1] gives the next slice, with no row in common
        train: {pes2o: 0.5}
        test: {wiki: 1}
  ablation:
    tokens: 10B
    weights: {web: 80, code: 20}
    max_epochs: 2
