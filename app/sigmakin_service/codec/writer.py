"""NumPy columns to an Arrow stream, as a list of buffers that refers to the large arrays.

pyarrow's writer would copy them, and takes several times as long as this for a small reply.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from sigmakin_service.codec import framing

Part = bytes | memoryview
PIECE_BYTES = 1 << 20
_COPIED_BYTES = 1 << 12  # so small a column is quicker to copy than to view
_Layout = tuple[tuple[str, np.dtype, tuple[int, ...]], ...]  # each column's name, type and shape


class GatheredRows:
    """`source[index]` as doubles: a column that is made piece by piece, while it is being sent."""

    dtype = np.dtype(np.float64)

    def __init__(self, source: np.ndarray, index: np.ndarray) -> None:
        self._source, self._index = source, index
        self.shape = (len(index), *source.shape[1:])
        self._row_bytes = self.dtype.itemsize * math.prod(source.shape[1:])
        self.nbytes = len(index) * self._row_bytes

    def __len__(self) -> int:
        return self.nbytes

    def gather(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self._source.take(self._index[start:stop], axis=0).astype(self.dtype, copy=False)

    def pieces(self) -> Iterator[bytes]:
        rows = PIECE_BYTES // self._row_bytes
        return (self.gather(start, start + rows).tobytes() for start in range(0, len(self._index), rows))


def pieces(parts: Sequence[Part | GatheredRows]) -> Iterator[bytes]:
    """The stream's bytes, never more than PIECE_BYTES at once."""
    for part in parts:
        if isinstance(part, GatheredRows):
            yield from part.pieces()
        else:
            yield from (
                bytes(part[start : start + PIECE_BYTES]) for start in range(0, len(part), PIECE_BYTES)
            )


def write_stream(
    columns: Mapping[str, np.ndarray | GatheredRows],
    metadata: tuple[bytes, bytes] = (b"", b""),
    valid: Mapping[str, np.ndarray] | None = None,
) -> list[Any]:
    """One record batch. The arrays are numbers in native byte order, of equal length.

    Further axes become fixed-size lists. `valid` marks the rows of a column that are not null.
    The result holds `Part`s, and any `GatheredRows` that is larger than one piece.
    """
    key, value = metadata
    layout = tuple([(name, array.dtype, array.shape) for name, array in columns.items()])
    nulls = tuple((name, int(np.count_nonzero(~rows))) for name, rows in valid.items()) if valid else ()
    before, after = _head_around(layout, nulls, key, len(value))
    parts: list[Part | GatheredRows] = [before + value + after]
    for name, array in columns.items():
        if valid and name in valid:
            bitmap = np.packbits(valid[name], bitorder="little").tobytes()
            parts.append(bitmap.ljust(_padded(len(bitmap)), b"\0"))
        size = array.nbytes
        if isinstance(array, GatheredRows):
            parts.append(array if size > PIECE_BYTES else array.gather().tobytes())
        elif size <= _COPIED_BYTES:
            parts.append(array.tobytes())
        else:
            parts.append(np.ascontiguousarray(array).data.cast("B"))
        if size % 8:
            parts.append(bytes(-size % 8))
    parts.append(framing.END_OF_STREAM)
    return parts


def with_metadata(parts: list[Any], metadata: Mapping[bytes, bytes]) -> list[Any]:
    """A stream from `write_stream`, with further metadata entries. It is slower, so for rare use."""
    head, *rest = parts
    end = framing.header_end(memoryview(head), 0)
    schema = pa.ipc.read_schema(pa.py_buffer(head[:end]))
    schema = schema.with_metadata({**(schema.metadata or {}), **metadata})
    return [schema.serialize().to_pybytes() + head[end:], *rest]


@lru_cache(maxsize=1024)
def _head_around(
    layout: _Layout, nulls: tuple[tuple[str, int], ...], key: bytes, value_size: int
) -> tuple[bytes, bytes]:
    """All that precedes the numbers, on either side of the metadata value, which changes with every reply."""
    rows = tuple((name, dtype, shape[1:]) for name, dtype, shape in layout)
    before, after = _schema_around(rows, key, value_size)
    return before, after + _batch_header(layout, dict(nulls))


def _batch_header(layout: _Layout, nulls: dict[str, int]) -> bytes:
    nodes: list[int] = []
    buffers: list[int] = []
    position = rows = 0
    for name, dtype, (rows, *list_sizes) in layout:
        bitmap_bytes = _padded(-(-rows // 8)) if name in nulls else 0
        nodes += (rows, nulls.get(name, 0))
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
def _schema_around(layout: _Layout, key: bytes, value_size: int) -> tuple[bytes, bytes]:
    """`layout` has the shapes of one row."""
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
