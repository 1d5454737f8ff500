"""Loops that numba compiles. Importing this takes 0.3 s, so only a job that runs one may do it."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding

Function = TypeVar("Function", bound=Callable[..., Any])
_CHOSEN_FOLDER = numba.config.CACHE_DIR  # NUMBA_CACHE_DIR


def helper(function: Function) -> Function:
    """A function for the kernels in the same file to call. It cannot make arrays.

    That spares it from counting references to those that it is given, at every call.
    """
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True)(function))


def kernel(function: Function) -> Function:
    """A function for Python to call, once for each batch. It runs without the GIL."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return _compiled(function, tuple(map(numba.typeof, arguments)))(*arguments)

    return cast(Function, call)


@cache
def _compiled(function: Callable[..., Any], types: tuple[Any, ...]) -> Any:
    """From the user's cache, since the install may be read-only.

    numba numbers its cache's files without a lock, so two jobs can take each other's code. Here,
    whatever decides the code names the folder, and so jobs that meet there write the same thing.
    """
    cpu = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    source = Path(inspect.getfile(function)).read_bytes()
    key = hashlib.sha256(source + repr((numba.__version__, cpu, types)).encode()).hexdigest()[:16]
    home = _CHOSEN_FOLDER or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    numba.config.CACHE_DIR = os.path.join(home, "shardmill", key)
    try:
        return numba.njit(types, nogil=True, cache=True)(function)
    except (RuntimeError, OSError):  # no folder can be written, or the disk is full
        return numba.njit(types, nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = _CHOSEN_FOLDER
