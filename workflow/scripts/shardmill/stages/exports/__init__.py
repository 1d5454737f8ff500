"""Exports: from a Megatron token file to jsonl.gz files of text and ids, by training step."""
