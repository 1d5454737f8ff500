# Drop copies and benchmark questions, and keep out what an older corpus already has.
tokenizer: {name: openai-community/gpt2}
sources:
  old: {files: "data/old/*.jsonl.gz", tokenize: false}
  web: {files: "data/crawl/*.warc.wet.gz"}
  code: {files: "data/repos/**/*.{py,c,h}", format: text}
dedup: {sources: [old, web, code]}
decontaminate:
  gsm8k: {dataset: {path: openai/gsm8k, name: main, split: test}, text: question}
