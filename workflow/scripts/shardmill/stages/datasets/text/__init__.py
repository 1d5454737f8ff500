"""Datasets of text: the kept rows with their fields, in a file for each shard or part of a mix."""
