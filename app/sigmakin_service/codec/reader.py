"""A request's body to NumPy columns.

`view_batch` serves the layout that writers give NumPy arrays, in microseconds and without a copy.
`IrregularBatch` serves every other one through pyarrow.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigmakin.errors import BatchError, SigmakinError
from sigmakin_service.codec import BRIDGE_KEY, framing
from sigmakin_service.codec.columns import COLUMNS, checked_names, fixed_layout, table_columns
from sigmakin_service.errors import NotArrowError, TooLargeError

MAX_RECORD_BATCHES = 65_536
_MAX_CACHED_BYTES = 1 << 17
_MAX_BUFFERS = 128  # all allowed columns together have under 40


class Limits(NamedTuple):
    rows: int
    decoded_bytes: int
    schema_bytes: int


class PlainBatch(NamedTuple):
    columns: dict[str, np.ndarray]
    bridge: bytes | None  # the creation JSON, if the batch carries it


class _PlainColumn(NamedTuple):
    name: str
    dtype: np.dtype
    list_sizes: tuple[int, ...]
    row_shape: tuple[int, ...]


class _View(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int


def view_batch(body: memoryview, limits: Limits) -> PlainBatch | None:
    """Views into a stream of one uncompressed batch of fixed-size columns without nulls, or else None."""
    head_size = framing.header_end(body, framing.header_end(body, 0))
    if not 0 < head_size <= min(_MAX_CACHED_BYTES, len(body)) or body[-8:] != framing.END_OF_STREAM:
        return None
    views, bridge = _plain_views(bytes(body[:head_size]), len(body) - 8, limits.rows)
    if not views:
        return None
    return PlainBatch({name: np.ndarray(shape, kind, body, at) for name, shape, kind, at in views}, bridge)


@lru_cache(maxsize=256)  # a worker's batches mostly begin with the same bytes
def _plain_views(head: bytes, end: int, max_rows: int) -> tuple[list[_View], bytes | None]:
    """`head` is the schema and the first batch's header, and `end` is where that batch must end."""
    start = framing.header_end(memoryview(head), 0)
    layout, bridge = _plain_schema(head[:start])
    message = framing.message_at(memoryview(head), start, end)
    if message.kind != framing.RECORD_BATCH or message.end != end:
        return [], None
    rows, nodes, buffers, compressed = framing.batch_header(memoryview(head), message)
    if compressed or not 0 < rows <= max_rows:
        return [], None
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
            return [], None
        offset, length = message.data + buffers[buffer - 2], buffers[buffer - 1]
        if offset % 8 or not count * dtype.itemsize <= length <= end - offset:
            return [], None
        views.append(_View(name, (rows, *row_shape), dtype, offset))
    return views if tuple(expected_nodes) == nodes else [], bridge


@lru_cache(maxsize=128)
def _plain_schema(message: bytes) -> tuple[list[_PlainColumn], bytes | None]:
    with _arrow_errors():
        schema = pa.ipc.read_schema(pa.py_buffer(message))
        names = checked_names(schema)
    view = memoryview(message)
    layouts = [fixed_layout(kind) for kind in schema.types]
    plain = [_PlainColumn(name, *layout) for name, layout in zip(names, layouts, strict=False) if layout]
    if len(plain) != len(schema) or not framing.is_little_endian(
        view, framing.message_at(view, 0, len(view))
    ):
        return [], None
    if any(math.prod(column.list_sizes) <= 0 for column in plain):
        return [], None
    return plain, (schema.metadata or {}).get(BRIDGE_KEY)


class IrregularBatch:
    """Any Arrow stream or file. Constructing it checks the declared sizes and allocates none of them."""

    def __init__(self, body: memoryview, limits: Limits) -> None:
        self._limits = limits
        self.rows, self.decoded_bytes = _declared_size(body, limits)
        open_body = pa.ipc.open_file if framing.is_file(body) else pa.ipc.open_stream
        with _arrow_errors():
            self._reader = open_body(pa.py_buffer(body), options=pa.ipc.IpcReadOptions(use_threads=False))
            self._names = checked_names(self._reader.schema)
        self.bridge: bytes | None = (self._reader.schema.metadata or {}).get(BRIDGE_KEY)

    def columns(self, particles: int) -> dict[str, np.ndarray]:
        # List views and nulls can describe many numbers in few bytes.
        _check_bytes(self.rows * particles * 4 * np.dtype(np.float32).itemsize, self._limits)
        with _arrow_errors():
            table = self._reader.read_all()
            table.validate(full=True)
            return table_columns(table, self._names, particles)


def _declared_size(body: memoryview, limits: Limits) -> tuple[int, int]:
    rows = size = 0
    if framing.schema_bytes(body) > limits.schema_bytes:
        raise TooLargeError(f"the Arrow schema and its metadata exceed {limits.schema_bytes} bytes")
    for count, message in enumerate(framing.messages(body)):
        if count > MAX_RECORD_BATCHES:
            raise TooLargeError(f"the body has over {MAX_RECORD_BATCHES} record batches; write larger ones")
        if message.kind not in (framing.RECORD_BATCH, framing.DICTIONARY_BATCH):
            continue
        header = framing.batch_header(body, message)
        rows += header.rows if message.kind == framing.RECORD_BATCH else 0
        if max(rows, header.rows) > limits.rows:
            raise TooLargeError(
                f"the batch has {max(rows, header.rows)} rows or more; the limit is {limits.rows}"
            )
        if len(header.buffers) > 2 * _MAX_BUFFERS:
            raise BatchError(f"the batch has far too many columns; the columns are {', '.join(COLUMNS)}")
        size += framing.decoded_bytes(body, message, header)
        _check_bytes(size, limits)
    return rows, size


def _check_bytes(size: int, limits: Limits) -> None:
    if size > limits.decoded_bytes:
        raise TooLargeError(
            f"the batch takes {size} bytes or more once decoded; the limit is {limits.decoded_bytes}"
        )


@contextmanager
def _arrow_errors() -> Iterator[None]:
    try:
        yield
    except SigmakinError:
        raise
    except (pa.ArrowException, OSError, EOFError, UnicodeDecodeError) as error:
        raise NotArrowError(f"the Arrow body is damaged: {str(error)[:300]}") from error
