"""NumPy arrays as Arrow arrays, by way of their buffers.

Arrow's own conversions import pandas where it is installed, which takes a good part of a short run.
"""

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
    offsets = nested(np.append(0, np.cumsum(counts)).astype(np.int32))
    return {name: pa.ListArray.from_arrays(offsets, nested(numbers)) for name, numbers in columns.items()}
