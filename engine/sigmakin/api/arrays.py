"""Reads a caller's column as a NumPy array, whichever library holds it."""

from typing import Any

import numpy as np

from sigmakin.errors import BatchError

Array = Any  # NumPy or CuPy; a result lives where the request's momenta did


def host_array(name: str, given: Array) -> np.ndarray:
    """A view where the layout allows one."""
    if type(given) is np.ndarray and given.dtype.kind in "fiu":
        return given
    if hasattr(given, "mask") and np.ma.is_masked(given):
        raise BatchError(f"{name} has masked entries; give weight 0 to a row that is to be skipped")
    try:
        array = _from_arrow(given) if _is_arrow_list(given) else _without_objects(np.asarray(given))
    except (TypeError, ValueError) as error:
        raise BatchError(f"{name} is not an array of numbers on the host: {error}") from error
    require_real(name, array)
    return array


def require_real(name: str, array: Array) -> None:
    if array.dtype.kind not in "fiu":
        raise BatchError(f"{name} has type {array.dtype}; give real numbers")


def _is_arrow_list(given: Array) -> bool:
    """Told by its methods, since the engine does not import pyarrow."""
    kind = getattr(given, "type", None)
    return hasattr(given, "to_pylist") and hasattr(kind, "value_field")


def _from_arrow(column: Array) -> np.ndarray:
    """NumPy would make one Python object of each list, which takes a hundred times longer."""
    values = column.combine_chunks() if hasattr(column, "chunks") else column
    shape = [len(values)]
    while _is_arrow_list(values) and len(values):
        lengths = np.asarray(values.value_lengths())
        if values.null_count or (lengths != lengths[0]).any():
            raise ValueError("its lists are null or differ in length")
        shape.append(int(lengths[0]))
        values = values.flatten()
    return np.asarray(values).reshape(shape) if len(values) else np.empty(shape)


def _without_objects(array: np.ndarray) -> np.ndarray:
    """pandas holds a column of lists as an array of arrays."""
    if array.dtype == object and not array.size:
        return np.empty(array.shape)
    while array.dtype == object and all(isinstance(row, np.ndarray | list) for row in array.flat):
        array = np.array(array.tolist())
    return array
