"""Tokenizing: from each input shard to its train and val token shards."""
