"""`shardmill run`: Snakemake, with Shardmill's Snakefile."""

import os
import sys

from shardmill.paths import workflow_root


def main(arguments: list[str]) -> None:
    snakefile = str(workflow_root() / "Snakefile")
    # -P keeps the working directory off the import path, where a tokenize.py would break Python.
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", snakefile, *arguments]
    os.execv(sys.executable, command)
