"""Run a command, and print its seconds and the peak megabytes of its largest process."""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
import time

if sys.platform == "linux":  # a worker outlives its parent, and would not be counted
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
seconds = time.perf_counter() - started
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
unit = 1 if sys.platform == "darwin" else 1024
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit // 10**6)
sys.exit(status)
