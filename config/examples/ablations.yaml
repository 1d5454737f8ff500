# Six mixes that differ in their weights or their budget, each with a packed dataset of its own.
tokenizer: {name: openai-community/gpt2}
sources:
  web: {files: "data/web/**/*.jsonl.gz"}
  code: {files: "data/code/**/*.jsonl.gz"}
mixes:
  code10: &base {tokens: 1B, weights: {web: 90, code: 10}, max_epochs: 2}
  code30: {<<: *base, weights: {web: 70, code: 30}}
  code50: {<<: *base, weights: {web: 50, code: 50}}
  code70: {<<: *base, weights: {web: 30, code: 70}}
  small: {<<: *base, tokens: 250M}
  medium: {<<: *base, tokens: 500M}
datasets:
  packed: {format: huggingface, context_length: 2048, for_each: "*", val_by_source: true}
