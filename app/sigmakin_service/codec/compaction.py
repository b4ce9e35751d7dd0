"""Joins the momenta of several record batches inside the body that holds them, and so in no more memory."""

import ctypes

import numpy as np
import pyarrow as pa

from sigmakin_service.codec.plain import plain_column

ByteSpan = tuple[int, int]  # an address, and a number of bytes


def momenta_spans(table: pa.Table, body: memoryview) -> list[ByteSpan]:
    """Where each batch's numbers are; empty unless all lie in the body, in order and without nulls."""
    chunks, column = table["momenta"].chunks, plain_column(table.field("momenta"))
    if len(chunks) < 2 or body.readonly or not (column and column.list_sizes):
        return []
    spans = []
    position = pa.py_buffer(body).address
    end = position + len(body)
    for chunk in filter(len, chunks):
        values = chunk.storage if isinstance(chunk, pa.ExtensionArray) else chunk
        while isinstance(values, pa.FixedSizeListArray) and not values.null_count:
            values = values.flatten()
        if values.null_count:
            return []
        start = values.buffers()[1].address + values.offset * column.dtype.itemsize
        size = len(values) * column.dtype.itemsize
        if not position <= start <= end - size:
            return []
        spans.append((start, size))
        position = start + size
    return spans


def compact_momenta(table: pa.Table, body: memoryview, spans: list[ByteSpan]) -> np.ndarray:
    """Moves the spans to the start of the body, which spoils the table and all other views of it."""
    column, position = plain_column(table.field("momenta")), pa.py_buffer(body).address
    assert column
    for start, size in spans:
        ctypes.memmove(position, start, size)
        position += size
    return np.ndarray((table.num_rows, *column.row_shape), column.dtype, body)
