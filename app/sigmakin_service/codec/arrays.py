"""NumPy arrays as Arrow arrays, by way of their buffers.

Arrow's own conversions import pandas where it is installed, which takes a good part of a short run.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def nested(numbers: np.ndarray) -> pa.Array:
    """Every axis after the first becomes a list of fixed size."""
    if numbers.dtype.kind not in "iuf" or not numbers.dtype.isnative:
        raise TypeError(f"Arrow does not lay out {numbers.dtype} as NumPy does")
    buffers = [None, pa.py_buffer(numbers.ravel())]
    array = pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), numbers.size, buffers)
    for size in reversed(numbers.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def jagged(counts: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, pa.Array]:
    """Splits each column into one list for each event, whose length `counts` gives."""
    offsets = _offsets(counts)
    return {name: pa.ListArray.from_arrays(offsets, nested(numbers)) for name, numbers in columns.items()}


def lists_with_nulls(rows: Sequence[Sequence[float | None]]) -> pa.Array:
    """A list of reals for each row. None becomes a null, which is not the same as NaN."""
    entries = np.array([each for row in rows for each in row], object)
    is_there = np.not_equal(entries, np.array(None))
    buffers = np.packbits(is_there, bitorder="little"), np.where(is_there, entries, 0).astype(float)
    numbers = pa.Array.from_buffers(pa.float64(), len(entries), list(map(pa.py_buffer, buffers)))
    return pa.ListArray.from_arrays(_offsets(np.array(list(map(len, rows)))), numbers)


def _offsets(counts: np.ndarray) -> pa.Array:
    return nested(np.append(0, np.cumsum(counts)).astype(np.int32))
