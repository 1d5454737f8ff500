"""Other processes of this copy of Shardmill, which end when the one that they serve does."""

import fcntl
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from shardmill.errors import ShardmillError
from shardmill.jobs.client import command

T = TypeVar("T")


@contextmanager
def dying_with(peer: socket.socket) -> Iterator[None]:
    """If the peer goes, the kernel sends SIGIO, which ends even compiled code.

    The peer must never have sent anything: the signal for its bytes can come after they were read.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(peer, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(peer, fcntl.F_SETFL, os.O_ASYNC)
    peer.send(os.getpid().to_bytes(4))  # which fails if it has gone already
    yield
    fcntl.fcntl(peer, fcntl.F_SETFL, 0)


def in_new_process(make_items: Callable[[], Iterator[T]], title: str) -> Iterator[T]:
    """Each item is made only when it is asked for, so the two processes need one core."""
    (ours, theirs), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
    with theirs, their_lifeline:
        given = [theirs.fileno(), their_lifeline.fileno()]
        child = subprocess.Popen(command("apart", *map(str, given)), pass_fds=given)
    with child, ours, lifeline, ours.makefile("rb") as answers:
        try:
            ours.sendall(pickle.dumps(make_items))
            while not isinstance(item := pickle.load(answers), BaseException):
                yield item
                ours.send(b"+")
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            status = child.wait()
            how = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise ShardmillError(
                f"{title}: its process ended early ({how}). See the log."
            ) from None
        except BaseException:
            child.kill()
            raise
        child.wait()
    if not isinstance(item, StopIteration):
        raise item


def serve_items(channel: socket.socket, lifeline: socket.socket) -> None:
    """The other side of `in_new_process`."""
    with dying_with(lifeline), channel.makefile("rwb") as stream, suppress(ConnectionError):
        items = pickle.load(stream)()
        while True:
            try:
                item: Any = next(items)
            except (StopIteration, ShardmillError, OSError, MemoryError) as ending:
                item = ending
            pickle.dump(item, stream, pickle.HIGHEST_PROTOCOL)
            stream.flush()
            if isinstance(item, BaseException) or not stream.read(1):
                break
        sys.stdout.flush()
