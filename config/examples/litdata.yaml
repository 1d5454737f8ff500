# litdata chunks for litgpt, as two length buckets. Needs `pip install litdata datasets`.
tokenizer:
  name: HuggingFaceTB/SmolLM2-135M-Instruct

sources:
  edu:
    dataset: {path: HuggingFaceFW/fineweb-edu, name: sample-10BT, split: "train[:5%]"}
  wiki:
    dataset: {path: wikimedia/wikipedia, name: 20231101.simple}
    template: "{title}\n\n{text}"
  math:
    dataset: {path: openai/gsm8k, name: main, split: train}
    template: "{question}\n{answer}"
  talk:
    dataset: {path: HuggingFaceTB/smol-smoltalk, split: "train[:10%]"}
    messages: messages
  orca:
    dataset: {path: Open-Orca/SlimOrca}
    messages: conversations  # ShareGPT's from and value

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
