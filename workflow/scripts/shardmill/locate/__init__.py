"""Trace a sample to its source rows, and a row to its samples, from receipts and indexes."""
