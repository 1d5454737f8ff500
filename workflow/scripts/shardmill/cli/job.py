"""`shardmill job ID THREADS` runs one job of the plan that `shardmill job plan DRAFT` has set."""

import faulthandler
import gc
import os
import sys

from shardmill.jobs.execute import execute
from shardmill.jobs.planfile import put_in_force


def main(arguments: list[str]) -> None:
    job_id, argument = arguments
    if job_id == "plan":
        put_in_force(argument)
        return
    faulthandler.enable()  # a crash in a library leaves its place in the log
    gc.set_threshold(100_000)  # a batch is many new objects, none in a cycle
    succeeded = execute(job_id, int(argument))
    sys.stdout.flush()
    os._exit(0 if succeeded else 1)  # freeing a tokenizer piece by piece takes tens of milliseconds
