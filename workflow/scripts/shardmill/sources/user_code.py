"""The user's own functions, named as `file.py:function`."""

import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.sources.urls import redact


def file_of(reference: str) -> str:
    return os.path.expanduser(reference.rpartition(":")[0])


def compile_checked(reference: str) -> CodeType:
    """Runs nothing. It reads the source each time: cached bytecode can miss a quick edit."""
    path, name = file_of(reference), reference.rpartition(":")[2]
    try:
        code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    except OSError as error:
        raise ShardmillError(f"cannot read {path} under {os.getcwd()}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise ShardmillError(f"{path} is not valid Python: {error}.") from None
    if name not in code.co_names:
        raise ShardmillError(f"{path} defines no function `{name}`.")
    return code


def load_function(reference: str) -> Callable[[Any], Any]:
    code = compile_checked(reference)
    module = ModuleType(f"shardmill_user_{Path(code.co_filename).stem}")
    module.__file__ = code.co_filename
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    try:
        exec(code, module.__dict__)
        function: Callable[[Any], Any] = getattr(module, reference.rpartition(":")[2])
    except Exception as error:
        raise ShardmillError(f"loading {failure(reference, error)}.") from None
    return function


def failure(reference: str, error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file_of(reference)]
    place = f" at its line {lines[-1]}" if lines else ""
    return f"{reference} raised {type(error).__name__}{place}: {redact(str(error))[:500]}"
