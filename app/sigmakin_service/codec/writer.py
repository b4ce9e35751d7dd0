"""NumPy columns to an Arrow stream, as a list of buffers that refers to the arrays and copies none."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from sigmakin_service.codec import framing

Part = bytes | memoryview
_Layout = tuple[tuple[str, np.dtype, tuple[int, ...]], ...]


def write_stream(
    columns: Mapping[str, np.ndarray],
    metadata: tuple[bytes, bytes] | None = None,
    valid: Mapping[str, np.ndarray] | None = None,
) -> list[Part]:
    """One record batch. The arrays are C-contiguous numbers in native byte order, of equal length.

    Further axes become fixed-size lists. `valid` marks the rows of a column that are not null.
    """
    parts: list[Part] = [b"", b""]
    layout = []
    nodes: list[int] = []
    buffers: list[int] = []
    position = rows = 0
    for name, array in columns.items():
        shape = array.shape
        layout.append((name, array.dtype, shape[1:]))
        count = rows = shape[0]
        if valid and name in valid:
            bitmap = np.packbits(valid[name], bitorder="little").tobytes()
            bitmap += bytes(-len(bitmap) % 8)
            parts.append(bitmap)
            nodes += (rows, rows - int(np.count_nonzero(valid[name])))
            buffers += (position, len(bitmap))
            position += len(bitmap)
        else:
            nodes += (rows, 0)
            buffers += (position, 0)
        for size in shape[1:]:
            count *= size
            nodes += (count, 0)
            buffers += (position, 0)
        size = array.nbytes
        buffers += (position, size)
        if size:
            parts.append(array.data.cast("B"))
            if size % 8:
                parts.append(bytes(-size % 8))
            position += size + -size % 8
    key, value = metadata or (b"", b"")
    before, after = _schema_around(tuple(layout), key, len(value))
    parts[0] = before + value + after
    parts[1] = framing.batch_message(rows, nodes, buffers, position)
    parts.append(framing.END_OF_STREAM)
    return parts


@lru_cache(maxsize=512)
def _schema_around(layout: _Layout, key: bytes, value_size: int) -> tuple[bytes, bytes]:
    """A schema message on either side of its metadata value, which changes with every reply."""
    fields = []
    for name, dtype, row_shape in layout:
        kind = pa.from_numpy_dtype(dtype)
        for size in reversed(row_shape):
            kind = pa.list_(kind, size)
        fields.append((name, kind))
    if not key:
        return pa.schema(fields).serialize().to_pybytes(), b""
    size_prefix, placeholder = value_size.to_bytes(4, "little"), b"\x01" * value_size
    message = pa.schema(fields, {key: placeholder}).serialize().to_pybytes()
    before, _, after = message.partition(size_prefix + placeholder)
    return before + size_prefix, after
