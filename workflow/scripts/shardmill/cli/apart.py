"""`shardmill apart` is the process in which a job runs the user's own Python."""

import os
import socket

from shardmill.cli.job import prepare_process
from shardmill.jobs.processes import serve_items


def main(descriptors: list[str]) -> None:
    prepare_process()
    serve_items(*(socket.socket(fileno=int(number)) for number in descriptors))
    os._exit(0)  # a thread that the user's code has left must not hold up the job
