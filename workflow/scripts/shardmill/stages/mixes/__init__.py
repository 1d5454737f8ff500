"""Mixes: count rows, select and order them, scatter them into sorted runs, gather the parts.

Every selected row gets a position in one sequence, the training split first. No step but the
selection holds more than a batch, and N shards and P parts make N + P files and edges.
"""
