"""Drop benchmark text and duplicates before the sources are tokenized.

scan (each shard) -> list_scans -> match_rows (each partition) -> settle_matches -> tokenize
"""
