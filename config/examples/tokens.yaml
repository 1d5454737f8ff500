# A train and a val .bin for each file, with every 200th document held out.
tokenizer:
  name: tokenizer.json
  bos: false
  parse_special_tokens: true  # as a plain `tokenizers` script does; the default keeps them as text

validation:
  every: 200

sources:
  web:
    files: "data/web/*.jsonl.gz"
  code:
    files: "data/code/*.parquet"
    text: content
