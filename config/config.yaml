# The demo. Edit it, or pass your own file with --configfile. README.md here lists every key.
tokenizer:
  name: openai-community/gpt2

validation:
  fraction: 0.1  # high, because the demo is tiny; the default is 0.005

sources:
  mills:
    files: "config/demo/mills/*.jsonl"
    filters:
      - length: {min: 20}
  recipes:
    files: "config/demo/recipes/*.txt"
    per_line: true

dedup: true
