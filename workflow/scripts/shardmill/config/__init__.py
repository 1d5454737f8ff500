"""The typed config: one module per section, joined in `model`."""
