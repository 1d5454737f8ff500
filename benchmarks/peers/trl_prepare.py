"""What TRL's SFTTrainer does before its first step, with `assistant_only_loss` and packing.

trl_prepare.py WORKERS TOKENIZER_FOLDER LENGTH FILE...
"""

import sys

from datasets import load_dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer

if __name__ == "__main__":
    workers, folder, length, *files = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes))
    settings = SFTConfig(
        "out",
        assistant_only_loss=True,
        packing=True,
        max_length=int(length),
        dataset_num_proc=int(workers),
        bf16=False,
    )
    chats = load_dataset("json", data_files=files, split="train", cache_dir="cache")
    SFTTrainer(model, settings, train_dataset=chats, processing_class=tokenizer)
