# Files for modded-nanogpt and llm.c. Point the trainer at
#   results/datasets/fineweb/train/fineweb_train_*.bin
#   results/datasets/fineweb/val/fineweb_val_*.bin
tokenizer:
  name: openai-community/gpt2
  bos: "<|endoftext|>"  # modded-nanogpt finds documents by the separator before them
  eos: false

validation:
  fraction: 0.01  # 100M of 10B tokens; modded-nanogpt evaluates on 10,485,760

sources:
  web:
    dataset: {path: HuggingFaceFW/fineweb, name: sample-10BT}  # needs `pip install datasets`

datasets:
  fineweb:
    format: llmc
    tokens_per_file: 100M  # at most half of the training tokens: modded-nanogpt needs two files
