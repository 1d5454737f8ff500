"""`shardmill job WILDCARD THREADS`: run one job of the plan in force."""

import gc
import os
import sys

from shardmill.jobs.execute import execute


def main(arguments: list[str]) -> None:
    job_id, threads = arguments
    gc.set_threshold(100_000)  # a batch is many new objects, none in a cycle
    succeeded = execute(job_id, int(threads))
    sys.stdout.flush()
    os._exit(0 if succeeded else 1)  # freeing a tokenizer piece by piece takes tens of milliseconds
