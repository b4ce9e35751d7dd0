"""NumPy columns to an Arrow stream, as a list of buffers that refers to the arrays and copies none."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from sigmakin_service.codec import framing

Part = bytes | memoryview
_Shapes = tuple[tuple[np.dtype, tuple[int, ...], int], ...]  # each column's type, shape and number of nulls
_Fields = tuple[tuple[str, np.dtype, tuple[int, ...]], ...]  # each column's name, type and shape of a row


def write_stream(
    columns: Mapping[str, np.ndarray],
    metadata: tuple[bytes, bytes] = (b"", b""),
    valid: Mapping[str, np.ndarray] | None = None,
) -> list[Part]:
    """One record batch. The arrays are C-contiguous numbers in native byte order, of equal length.

    Further axes become fixed-size lists. `valid` marks the rows of a column that are not null.
    """
    data: list[Part] = []
    fields, shapes = [], []
    for name, array in columns.items():
        dtype, shape, size, nulls = array.dtype, array.shape, array.nbytes, 0
        if valid and name in valid and (nulls := shape[0] - int(np.count_nonzero(valid[name]))):
            bitmap = np.packbits(valid[name], bitorder="little").tobytes()
            data.append(bitmap.ljust(_padded(len(bitmap)), b"\0"))
        if size:
            data.append(array.data.cast("B"))
            if size % 8:
                data.append(bytes(-size % 8))
        fields.append((name, dtype, shape[1:]))
        shapes.append((dtype, shape, nulls))
    key, value = metadata
    before, after = _schema_around(tuple(fields), key, len(value))
    return [before + value + after + _batch_header(tuple(shapes)), *data, framing.END_OF_STREAM]


@lru_cache(maxsize=1024)
def _batch_header(shapes: _Shapes) -> bytes:
    nodes: list[int] = []
    buffers: list[int] = []
    position = rows = 0
    for dtype, (rows, *list_sizes), nulls in shapes:
        bitmap_bytes = _padded(-(-rows // 8)) if nulls else 0
        nodes += (rows, nulls)
        buffers += (position, bitmap_bytes)
        position, count = position + bitmap_bytes, rows
        for size in list_sizes:
            count *= size
            nodes += (count, 0)
            buffers += (position, 0)
        buffers += (position, count * dtype.itemsize)
        position += _padded(count * dtype.itemsize)
    return framing.batch_message(rows, nodes, buffers, position)


def _padded(size: int) -> int:
    return size + -size % 8


@lru_cache(maxsize=512)
def _schema_around(layout: _Fields, key: bytes, value_size: int) -> tuple[bytes, bytes]:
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
