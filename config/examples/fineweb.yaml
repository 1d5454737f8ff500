# FineWeb's recipe, from Common Crawl's WET files to clean text and tokens. It needs the extra
# `fasttext`. FineWeb itself took the text from the HTML, and also had a list of blocked sites.
tokenizer: {name: openai-community/gpt2}

sources:
  web:
    files: "crawl/{subset}/**/*.warc.wet.gz"  # a subset for each crawl, such as CC-MAIN-2024-10
    filters:
      - gopher_repetition
      - gopher_quality
      - language: {keep: [en], min: 0.65}  # far slower than those, so it gets only what they leave
      - c4: {terminal_punctuation: false}
      - fineweb
      - pii

dedup: {near: 0.75, within: subset}  # FineWeb did better with each crawl by itself

datasets:
  clean: {format: parquet}
