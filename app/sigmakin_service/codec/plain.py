"""Views into the layout that writers give NumPy arrays, in microseconds and without a copy.

That is a stream of one uncompressed record batch, whose columns are numbers in fixed-size lists, without
nulls. Anything else, damage included, is left to pyarrow.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigmakin.api.arrow import number_type
from sigmakin_service.codec import framing

_MAX_HEAD_BYTES = 1 << 17  # heads are kept as cache keys


class PlainBatch(NamedTuple):
    columns: dict[str, np.ndarray]
    metadata: Mapping[bytes, bytes]  # the schema's


class _Column(NamedTuple):
    name: str
    dtype: np.dtype
    list_sizes: tuple[int, ...]
    row_shape: tuple[int, ...]


class _View(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int


def view_columns(body: memoryview, max_rows: int, varying: tuple[int, int] = (0, 0)) -> PlainBatch | None:
    """`varying` spans metadata that differs from body to body, and would keep a layout from being cached."""
    head_size = framing.header_end(body, framing.header_end(body, 0))
    if not 0 < head_size <= min(_MAX_HEAD_BYTES, len(body)) or body[-8:] != framing.END_OF_STREAM:
        return None
    start, end = varying
    head = b"".join((body[:start], bytes(end - start), body[end:head_size]))
    views, metadata = _views(head, len(body) - 8, max_rows)
    if not views:
        return None
    return PlainBatch({name: np.ndarray(shape, kind, body, at) for name, shape, kind, at in views}, metadata)


@lru_cache(maxsize=256)  # a worker's batches mostly begin with the same bytes
def _views(head: bytes, end: int, max_rows: int) -> tuple[list[_View], Mapping[bytes, bytes]]:
    """`head` is the schema and the first batch's header, and `end` is where that batch must end."""
    start = framing.header_end(memoryview(head), 0)
    layout, metadata = _schema(head[:start])
    message = framing.message_at(memoryview(head), start, end)
    if message.kind != framing.RECORD_BATCH or message.end != end:
        return [], {}
    rows, nodes, buffers, compressed = framing.batch_header(memoryview(head), message)
    if compressed or not 0 < rows <= max_rows:
        return [], {}
    views, buffer = [], 0
    expected_nodes: list[int] = []
    for name, dtype, list_sizes, row_shape in layout:
        count = rows
        expected_nodes += (count, 0)
        for size in list_sizes:
            count *= size
            expected_nodes += (count, 0)
        buffer += 2 * len(list_sizes) + 4  # a validity bitmap per array, then the numbers
        if buffer > len(buffers):
            return [], {}
        offset, length = message.data + buffers[buffer - 2], buffers[buffer - 1]
        if offset % 8 or not count * dtype.itemsize <= length <= end - offset:
            return [], {}
        views.append(_View(name, (rows, *row_shape), dtype, offset))
    return views if tuple(expected_nodes) == nodes else [], metadata


@lru_cache(maxsize=128)
def _schema(message: bytes) -> tuple[list[_Column], Mapping[bytes, bytes]]:
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(message))
        columns = [column for field in schema if (column := plain_column(field))]
    except framing.ARROW_ERRORS:
        return [], {}
    view = memoryview(message)
    is_native = framing.is_little_endian(view, framing.message_at(view, 0, len(view)))
    if not is_native or len({column.name for column in columns}) != len(schema):
        return [], {}
    return columns, schema.metadata or {}


def plain_column(field: pa.Field) -> _Column | None:
    kind, row_shape = field.type, None
    if isinstance(kind, pa.FixedShapeTensorType):
        if kind.permutation and kind.permutation != sorted(kind.permutation):
            return None
        kind, row_shape = kind.storage_type, tuple(kind.shape)
    sizes: tuple[int, ...] = ()
    while isinstance(kind, pa.FixedSizeListType):
        kind, sizes = kind.value_type, (*sizes, kind.list_size)
    dtype, row_shape = number_type(kind), row_shape or sizes
    if dtype is None or max(len(sizes), len(row_shape)) > 4 or min((1, *sizes, *row_shape)) < 1:
        return None
    return _Column(field.name, dtype, sizes, row_shape) if math.prod(sizes) == math.prod(row_shape) else None
