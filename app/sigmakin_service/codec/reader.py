"""A request's body to NumPy columns: by `view_batch` if it is plain, or else by `IrregularBatch`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sigmakin.api.reading import ColumnReader
from sigmakin.errors import BatchError, SigmakinError
from sigmakin_service.codec import framing
from sigmakin_service.codec.columns import COLUMNS, checked_names, table_columns
from sigmakin_service.codec.compaction import compact_momenta, momenta_spans
from sigmakin_service.codec.plain import PlainBatch, view_columns
from sigmakin_service.errors import NotArrowError, TooLargeError

MAX_RECORD_BATCHES = 65_536
_KNOWN = frozenset(COLUMNS)
_MAX_BUFFERS = 128  # all allowed columns together have under 40


class BatchLimits(NamedTuple):
    rows: int
    decoded_bytes: int
    schema_bytes: int


def view_batch(body: memoryview, limits: BatchLimits) -> PlainBatch | None:
    """None unless the batch is plain and its columns are in order."""
    plain = view_columns(body, limits.rows)
    return (
        plain
        if plain and _KNOWN.issuperset(plain.columns) and getattr(plain.columns.get("momenta"), "ndim", 0) > 1
        else None
    )


class IrregularBatch:
    """Any Arrow stream or file. Constructing it checks the declared sizes and allocates none of them."""

    def __init__(self, body: memoryview, limits: BatchLimits) -> None:
        self._body, self._limits = body, limits
        self.rows, self.decoded_bytes = _declared_size(body, limits)
        open_body = pa.ipc.open_file if framing.is_file(body) else pa.ipc.open_stream
        with _arrow_errors():
            self._reader = open_body(pa.py_buffer(body), options=pa.ipc.IpcReadOptions(use_threads=False))
            self._names = checked_names(self._reader.schema)
        self.metadata: dict[bytes, bytes] = self._reader.schema.metadata or {}

    def columns(self, reader: ColumnReader) -> dict[str, np.ndarray]:
        """May rearrange the body, so it can be called once."""
        # List views and nulls can describe many numbers in few bytes.
        _check_bytes(self.rows * reader.legs * 4 * np.dtype(np.float32).itemsize, self._limits)
        with _arrow_errors():
            table = self._reader.read_all()
            table.validate(full=True)
            if not (spans := momenta_spans(table, self._body)):
                return table_columns(table, self._names, reader)
            others = table_columns(table, [name for name in self._names if name != "momenta"], reader)
            columns = {name: column.copy() for name, column in others.items()}
            return columns | {"momenta": compact_momenta(table, self._body, spans)}


def _declared_size(body: memoryview, limits: BatchLimits) -> tuple[int, int]:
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


def _check_bytes(size: int, limits: BatchLimits) -> None:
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
    except framing.ARROW_ERRORS as error:
        raise NotArrowError(f"the Arrow body is damaged: {str(error)[:300]}") from error
