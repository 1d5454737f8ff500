"""Datasets: from token shards to the folders that trainers open."""
