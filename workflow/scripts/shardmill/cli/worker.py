"""`shardmill worker NAME` runs job after job, with its imports, tokenizer and word cache kept.

`jobs/client.py` starts it, with the first connection as its stdin, and tells how the two talk.
With threads, an address and its listener after NAME, it starts ahead of its jobs, and stdin says
what to load.
"""

import contextlib
import gc
import os
import pickle
import resource
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

from shardmill.cli.job import prepare_process, run_job
from shardmill.jobs.client import FOLDER, command, open_lifeline
from shardmill.jobs.execute import limit_library_threads
from shardmill.jobs.planfile import planned_job
from shardmill.jobs.processes import dying_with

IDLE_SECONDS = 10  # Snakemake can take seconds between jobs when it has very many


def main(arguments: list[str]) -> None:
    prepare_process()
    name, *ahead = arguments
    address, lifeline = f"{name}.{os.getpid()}", open_lifeline()
    listener: socket.socket | None
    if ahead:
        threads, address, descriptor = ahead
        limit_library_threads(int(threads))
        listener = socket.socket(fileno=int(descriptor))
        pickle.loads(os.pread(0, os.fstat(0).st_size, 0))()
        client = _next_client(listener, address, lifeline)
    else:
        client = socket.socket(fileno=os.dup(0))
    _let_go_of(0)
    while client and (order := _take_job(client)):
        job, tether = order
        with tether, dying_with(tether):
            succeeded = run_job(*job, warm_up_others=partial(_warm_up_others, name))
            _let_go_of(1, 2)
        # Before the answer, so that the next job finds this worker.
        listener = _listen(address) if succeeded and _is_fit_for_more(job[0]) else None
        with client, contextlib.suppress(OSError):
            client.send(bytes([not succeeded]))
        client = listener and _next_client(listener, address, lifeline)
    os._exit(0)


def _take_job(client: socket.socket) -> tuple[list[str], socket.socket] | None:
    """The arguments of `shardmill job` and the client's tether, unless the worker is to leave."""
    request, given, _, _ = socket.recv_fds(client, 1 << 16, 3)
    if b"\0" not in request:
        return None
    *streams, tether = given
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
        os.close(stream)
    return os.fsdecode(request).split("\0"), socket.socket(fileno=tether)


def _warm_up_others(name: str, load: Callable[[], object], threads: list[int]) -> None:
    """Start workers of this kind, which call `load` and then wait for jobs with these threads."""
    if not threads:  # `load` holds a whole tokenizer
        return
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as order:
        pickle.dump(load, order)
        order.flush()
        for number, count in enumerate(threads):
            other = f"{name.partition('-')[0]}-{count}"
            address = f"{other}.{os.getpid()}-{number}"
            # Its socket comes first, so that a job waits for it and does not start one more.
            if listener := _listen(address):
                with listener:
                    subprocess.Popen(
                        command("worker", other, str(count), address, str(listener.fileno())),
                        stdin=order,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        pass_fds=[listener.fileno()],
                    )


def _let_go_of(*streams: int) -> None:
    sys.stdout.flush()
    with open(os.devnull, "r+b") as nothing:
        for stream in streams:
            os.dup2(nothing.fileno(), stream)


def _is_fit_for_more(job_id: str) -> bool:
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
    return job_id == "plan" or peak_mb < planned_job(job_id).mem_mb


def _listen(address: str) -> socket.socket | None:
    with contextlib.suppress(OSError), contextlib.chdir(os.environ[FOLDER]):
        return socket.create_server(address, family=socket.AF_UNIX)
    return None


def _next_client(listener: socket.socket, address: str, lifeline: int) -> socket.socket | None:
    gc.collect()
    gc.freeze()  # what is left stays, so the next collection need not look at it
    with listener:
        ready = select.select([listener.fileno(), lifeline], [], [], IDLE_SECONDS)[0]
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{os.environ[FOLDER]}/{address}")
        return listener.accept()[0] if ready == [listener.fileno()] else None
