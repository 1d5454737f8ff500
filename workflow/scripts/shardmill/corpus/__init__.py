"""Shards, their rows as text, and the verdict on each row."""
