# Chats and worked answers, mixed 3 to 1 and packed for supervised fine-tuning.
tokenizer: {name: Qwen/Qwen3-0.6B}

sources:
  chats: {files: "data/chats/*.jsonl", messages: messages}
  math: {files: data/gsm8k.jsonl, prompt: "Q: {question}\nA:", completion: " {answer}"}

dedup: true

mixes:
  blend: {tokens: 4M, weights: {chats: 3, math: 1}}

datasets:
  sft: {format: huggingface, context_length: 4096, packing: best_fit, from: blend}
