"""Arrow arrays from buffers, with no copy. `pyarrow.array` would import pandas."""

from typing import Any

import pyarrow as pa
from numpy.typing import NDArray


def numbers(values: NDArray[Any]) -> pa.Array:
    return from_buffers(pa.from_numpy_dtype(values.dtype), len(values), values)


def from_buffers(kind: pa.DataType, length: int, *buffers: Any, **more: Any) -> pa.Array:
    """Without nulls."""
    return pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, buffers)], **more)
