"""What a rule runs: `client.py KIND JOB THREADS` hands one job to a worker, and waits for it.

It starts once for each job, so it runs under `python -I -S` and imports no module that takes time.

An idle worker listens on a socket in the build's private folder. It accepts one connection, takes
the job with the client's stdout and stderr, and answers with one status byte. With the job comes a
tether: a socket on which the client never sends, and whose closing ends the worker.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import select
import sys
import zlib

FOLDER = "SHARDMILL_WORKERS"  # the variable that names the private folder
LIFELINE = "build"  # a FIFO there, which Snakemake holds open for as long as it lives
DIED = "The job's process died."
ENDED = "Error: the build has ended."
CLEANUP_SECONDS = 3  # for a cancelled job to remove its temporary files

Socket = _socket.socket


def main(kind: str, *job: str) -> int:
    try:
        lifeline = open_lifeline()
    except (KeyError, OSError):  # run by hand, or in a container that cannot see the folder
        os.execv(sys.executable, command("job", *job))
    name, request = worker_name(kind, threads=job[1]), os.fsencode("\0".join(job))
    worker, pid = _idle_worker(name, request) or (start_worker(name), 0)
    pid = pid or _hand_over(worker, request)

    def cancel(*_: object) -> None:
        _signal.signal(_signal.SIGALRM, lambda *_: os._exit(1))  # which kills the worker
        _signal.alarm(CLEANUP_SECONDS)
        os.kill(pid, _signal.SIGTERM)

    if pid:
        _signal.signal(_signal.SIGTERM, cancel)
        _signal.signal(_signal.SIGINT, cancel)
        if select.select([worker.fileno(), lifeline], [], [])[0] == [lifeline]:
            cancel()
        if status := worker.recv(1):
            return status[0]
    print(DIED, file=sys.stderr)
    return 1


def open_lifeline() -> int:
    """A descriptor that becomes readable when Snakemake is gone."""
    lifeline = os.open(f"{os.environ[FOLDER]}/{LIFELINE}", os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return lifeline
    sys.exit(ENDED)


def command(*arguments: str) -> list[str]:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return [sys.executable, "-P", f"{package}/launch.py", *arguments]


def worker_name(kind: str, threads: str) -> str:
    """Jobs share a worker only if a process of their own would have been just the same."""
    settings = sorted(item for item in os.environ.items() if not item[0].endswith("_THREADS"))
    return f"{zlib.crc32(ascii([kind, sys.executable, os.getcwd(), settings]).encode())}-{threads}"


def start_worker(name: str) -> Socket:
    ours, theirs = _socket.socketpair()
    as_stdin = (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)
    os.posix_spawn(sys.executable, command("worker", name), os.environ, file_actions=[as_stdin])
    theirs.close()
    return ours


def _idle_worker(name: str, request: bytes) -> tuple[Socket, int] | None:
    """One that has taken the job. If there is none, the idle ones make room for a new one.

    So all workers that live were once busy at the same time, within the memory of their jobs.
    """
    home = os.getcwd()
    os.chdir(os.environ[FOLDER])  # a socket's path may have only about 100 bytes
    try:
        idle = [entry for entry in os.listdir() if entry != LIFELINE]
        for entry in sorted(idle, key=lambda entry: not entry.startswith(f"{name}.")):
            worker = Socket(_socket.AF_UNIX)
            order = request if entry.startswith(f"{name}.") else b"leave"
            if not worker.connect_ex(entry) and (pid := _hand_over(worker, order)):
                return worker, pid
            worker.close()
        return None
    finally:
        os.chdir(home)


def _hand_over(worker: Socket, request: bytes) -> int:
    """The worker's pid, or 0 if it has left or has gone to another client."""
    tether, theirs = _socket.socketpair()
    given = b"".join(number.to_bytes(4, sys.byteorder) for number in (1, 2, theirs.fileno()))
    try:
        worker.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, given)])
        theirs.close()
        if pid := int.from_bytes(tether.recv(4)):
            tether.detach()  # so that it stays open until this process ends
        return pid
    except OSError:
        return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
