"""Loops that numba compiles. It takes 0.3 s to import, which happens when the first one is run."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_LAYOUT = 0x503  # of an array's flags: contiguous either way, aligned, and writable
_unregistered: list[Callable[..., Any]] = []


def helper(function: Function) -> Function:
    """A function for the kernels in the same folder to call. It cannot make arrays.

    That spares it from counting references to those that it is given, at every call.
    """
    _unregistered.append(function)
    return function


def kernel(function: Function) -> Function:
    """A function for Python to call, once for each batch. It runs without the GIL."""

    versions: dict[tuple[Any, ...], Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if (shapes := tuple(map(_shape, arguments))) not in versions:
            versions[shapes] = _compiled(function, arguments)
        return versions[shapes](*arguments)

    return cast(Function, call)


def _shape(value: Any) -> Any:
    """Tells the types apart that `numba.typeof` does, in a fiftieth of its time."""
    if isinstance(value, tuple):
        return type(value), *map(_shape, value)
    return (
        (value.dtype, value.ndim, value.flags.num & _LAYOUT)
        if hasattr(value, "flags")
        else type(value)
    )


def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """From the user's cache, since the install may be read-only.

    numba numbers its cache's files without a lock, so two jobs can take each other's code. Here,
    whatever decides the code names the folder, and so jobs that meet there write the same thing.
    """
    import numba
    from llvmlite import binding
    from numba.core.compiler_lock import global_compiler_lock

    types = tuple(map(numba.typeof, arguments))
    cpu = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    sources = map(Path.read_bytes, sorted(Path(inspect.getfile(function)).parent.glob("*.py")))
    key = hashlib.sha256(repr((numba.__version__, cpu, types)).encode() + b"".join(sources))
    with global_compiler_lock:  # the folder is a setting of the whole process
        while _unregistered:
            numba.extending.register_jitable(_nrt=False, forceinline=True)(_unregistered.pop())
        chosen = numba.config.CACHE_DIR  # NUMBA_CACHE_DIR
        home = chosen or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        numba.config.CACHE_DIR = os.path.join(home, "shardmill", key.hexdigest()[:16])
        try:
            return numba.njit(types, nogil=True, cache=True)(function)
        except (RuntimeError, OSError):  # no folder can be written, or the disk is full
            return numba.njit(types, nogil=True)(function)
        finally:
            numba.config.CACHE_DIR = chosen
