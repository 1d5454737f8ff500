"""Shardmill turns raw text shards into what LLM trainers read."""

__version__ = "0.2.0"
