"""File formats. Each module knows one, and nothing of Snakemake or the config."""
