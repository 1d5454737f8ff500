"""The user's own functions, named as `file.py:function`, and the files that they use."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.util import source_from_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.paths import RESULTS
from shardmill.urls import redact

_LIBRARIES = [os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))]
_folders: list[str] = []  # of the named files, the latest first
_code: set[str] = set()  # the named files, and the user's modules that they have imported
_read: set[str] = set()
_written: set[str] = set()


def file_of(reference: str) -> str:
    return os.path.expanduser(reference.rpartition(":")[0])


def require_reference(reference: str) -> None:
    path, _, function = reference.rpartition(":")
    if not (path and function.isidentifier()):
        raise ValueError(f"write `{reference}` as a file and a function, like rows.py:as_text")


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
    _watch()
    _import_beside(code.co_filename)
    _code.add(code.co_filename)
    module = ModuleType(f"shardmill_user_{Path(code.co_filename).stem}")
    module.__file__ = code.co_filename
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    try:
        exec(code, module.__dict__)
        function: Callable[[Any], Any] = getattr(module, reference.rpartition(":")[2])
    except Exception as error:
        raise ShardmillError(f"loading {failure(reference, error)}.") from None
    return function


def _import_beside(path: str) -> None:
    """The folder goes last on the import path, so that a user's csv.py hides no library."""
    # Another source may have a module of the same name in its own folder.
    files = [Path(file) for file in _code]
    names = {
        file.relative_to(folder).parts[0].removesuffix(".py")
        for folder in _folders
        for file in files
        if file.is_relative_to(folder)
    }
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names:
            origin = getattr(module, "__file__", None)
            if origin in _code or (origin is None and hasattr(module, "__path__")):
                del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    folders = dict.fromkeys([os.path.dirname(os.path.abspath(path)), *_folders])
    _folders[:] = [folder for folder in folders if folder not in sys.path]
    sys.path += _folders
    invalidate_caches()


def touched_files() -> list[str]:
    """The user's own files that their code has imported, or opened only to read."""
    import tempfile

    here = os.getcwd()
    machine = ["/dev", "/etc", "/run", tempfile.gettempdir()]
    settings = os.path.expanduser("~/.")  # caches and credentials
    return sorted(
        os.path.relpath(path) if _is_below(path, [here]) else path
        for path in _read - _written
        if os.path.isfile(path)
        and not _is_below(os.path.realpath(path), ["/proc", "/sys", os.path.realpath(RESULTS)])
        and (
            _is_below(path, [here, *_folders])
            or not (_is_below(path, machine) or path.startswith(settings))
        )
    )


@cache
def _watch() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" and event != "os.rename":
        return
    target = arguments[0] if event == "open" else arguments[1]
    frames = traceback.walk_stack(sys._getframe())
    if isinstance(target, int) or not any(f.f_code.co_filename in _code for f, _ in frames):
        return
    name = os.fsdecode(target)
    path = os.path.abspath(name)
    if _is_library(path):
        return
    if event == "os.rename" or arguments[2] & (os.O_WRONLY | os.O_CREAT):
        _written.add(path)
    elif path.endswith(".pyc"):
        # Bytecode is trusted by size and whole seconds. Without it, Python reads the source.
        with suppress(ValueError):
            if not _is_library(source_from_cache(path)):
                raise FileNotFoundError(path)
    else:
        _read.add(path)
        if path.endswith(".py"):
            _code.add(name)


def _is_library(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path or _is_below(path, _LIBRARIES)


def _is_below(path: str, folders: list[str]) -> bool:
    return path.startswith(tuple(os.path.join(folder, "") for folder in folders))


def failure(reference: str, error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file_of(reference)]
    place = f" at its line {lines[-1]}" if lines else ""
    return f"{reference} raised {type(error).__name__}{place}: {redact(str(error))[:500]}"
