"""A fastText classifier, for the filters `language` and `classifier`."""

import os
import struct
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from shardmill.errors import ShardmillError, some

PREFIX = "__label__"
_HEADER = struct.Struct("<iii60xi")  # magic, version, dimensions, labels
_LEAST_QUANTIZED_LABELS = 256


def score(path: str, labels: Sequence[str], characters: int | None) -> Any:
    """The function from a text to its highest probability for one of these labels."""
    model, known = _load(path, os.stat(path).st_ctime_ns)
    wanted = {label if label in known else PREFIX + label for label in labels}
    for label in sorted(wanted.difference(known)):
        names = [own.removeprefix(PREFIX) for own in known]
        label = label.removeprefix(PREFIX)
        names = list(dict.fromkeys(get_close_matches(label.lower(), names, 5, 0.3) + names))
        raise ShardmillError(f"the model {path} has no label `{label}`. It has {some(names)}.")

    def highest(text: str) -> float:
        found = model.predict(text[:characters].replace("\n", " "), k=-1)
        return max((own for label, own in zip(*found, strict=True) if label in wanted), default=0.0)

    return highest


@lru_cache(4)
def _load(path: str, changed_ns: int) -> tuple[Any, Sequence[str]]:
    import fasttext

    try:
        _require_whole(path)
        model = fasttext.load_model(path)
        return model, model.predict("a", k=-1, threshold=-1.0)[0]
    except (ValueError, struct.error) as error:
        raise ShardmillError(
            f"{path} is not a whole fastText classifier ({error}). Get the file again."
        ) from None


def _require_whole(path: str) -> None:
    """fastText reads past the end of a file in silence. The last matrix begins with its shape."""
    with open(path, "rb") as file:
        _, _, dimensions, labels = _HEADER.unpack(file.read(_HEADER.size))
        start = os.fstat(file.fileno()).st_size - 16 - 4 * labels * dimensions
        shape = os.pread(file.fileno(), 16, max(start, 0))
    if 0 < labels < _LEAST_QUANTIZED_LABELS and shape != struct.pack("<qq", labels, dimensions):
        raise ValueError("it is cut short")
