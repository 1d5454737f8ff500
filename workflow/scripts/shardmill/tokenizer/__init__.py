"""The tokenizer: frozen once, checked against `tokenizers`, then used by every job."""
