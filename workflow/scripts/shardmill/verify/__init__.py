"""Check a finished build against its receipts, its own structure and its sources."""
