"""A column of numbers, or of lists of numbers, as the pages of a Parquet file.

Arrow's writer finds each number's place in its lists one number at a time, which takes several times as long
as a GPU needs to make the event. Here the places follow from the sizes of the lists. Reals are stored as they
are, since they hardly shrink. The numbers of the fields and constants are those of parquet.thrift.
"""

import numpy as np
import pyarrow as pa

from sigmakin.api import arrow
from sigmakin_service.outputs.levels import fixed_levels, jagged_levels, run_of
from sigmakin_service.outputs.thrift import BINARY, I32, I64, LIST, STRUCT, Struct, encode_struct

Piece = bytes | memoryview

_INT32, _FLOAT, _DOUBLE = 1, 4, 5
_PLAIN, _RUNS, _DICTIONARY_RUNS = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_UNCOMPRESSED = 0
# The types that a column may have, each with its type in the file.
_TYPES = {
    pa.int8(): _INT32,
    pa.int16(): _INT32,
    pa.int32(): _INT32,
    pa.float32(): _FLOAT,
    pa.float64(): _DOUBLE,
}
_MOST_IN_DICTIONARY = 256  # so that an index is a byte
_WIDEST_DICTIONARY = 1 << 25  # from its least number to its greatest; this spans PDG codes of seven digits


class ColumnChunk:
    """One column of one row group. Its bytes are the `pieces`, of which the last holds the numbers."""

    def __init__(self, name: str, column: pa.Array) -> None:
        """`column` has at least one row, and is as `nested` or `jagged` made it."""
        rows, offsets, shape = len(column), None, []
        if pa.types.is_list(column.type):
            offsets, column = arrow.numbers(column.offsets)[0], column.values
        while pa.types.is_fixed_size_list(column.type):
            shape.append(column.type.list_size)
            column = column.values
        levels = fixed_levels(rows, shape) if offsets is None else jagged_levels(offsets, shape)
        self._path = [name.encode(), *[b"list", b"element"] * (len(shape) + (offsets is not None))]
        self._type, self._entries = _TYPES[column.type], levels.entries
        self._dictionary, self._encoding, data = _encoded(arrow.numbers(column)[0])
        level_bytes = b"".join(len(run).to_bytes(4, "little") + run for run in levels.runs)
        page = _page(_DATA_PAGE, (levels.entries, self._encoding, _RUNS, _RUNS), [level_bytes, data])
        self.pieces = [*self._dictionary, *page]
        self.size = _size(self.pieces)

    def description(self, start: int) -> Struct:
        """Its entry in the footer, if its bytes are written from `start` on."""
        metadata: Struct = {
            1: (I32, self._type),
            2: (LIST, (I32, sorted({_PLAIN, _RUNS, self._encoding}))),
            3: (LIST, (BINARY, self._path)),
            4: (I32, _UNCOMPRESSED),
            5: (I64, self._entries),
            6: (I64, self.size),  # before compression
            7: (I64, self.size),  # and after
            9: (I64, start + _size(self._dictionary)),  # of the data page
        }
        if self._dictionary:
            metadata[11] = I64, start  # of the dictionary's page
        return {2: (I64, 0), 3: (STRUCT, metadata)}  # the offset is obsolete, but required


def _encoded(numbers: np.ndarray) -> tuple[list[Piece], int, Piece]:
    """The page of the dictionary, if one pays; and the encoding of the numbers, with their bytes."""
    if numbers.dtype.kind == "f" or not len(numbers):
        return [], _PLAIN, _plain(numbers)
    least = int(numbers.min())
    if (span := int(numbers.max()) - least + 1) <= _WIDEST_DICTIONARY:
        places, occurs = np.subtract(numbers, least, dtype=np.intp), np.zeros(span, bool)
        occurs[places] = True
        if len(known := np.flatnonzero(occurs)) <= _MOST_IN_DICTIONARY:
            indices, width = np.empty(span, np.uint8), max((len(known) - 1).bit_length(), 1)
            indices[known] = np.arange(len(known))
            dictionary = _page(_DICTIONARY_PAGE, (len(known), _PLAIN), [_plain(known + least)])
            return dictionary, _DICTIONARY_RUNS, bytes([width]) + run_of(indices.take(places), width)
    return [], _PLAIN, _plain(numbers)


def _plain(numbers: np.ndarray) -> memoryview:
    stored = numbers if numbers.dtype.kind == "f" else numbers.astype("<i4")
    return stored.view(np.uint8).data


def _page(kind: int, fields: tuple[int, ...], content: list[Piece]) -> list[Piece]:
    """A header and the `content`. `fields` are the number of entries, and then their encodings."""
    own_field = 5 if kind == _DATA_PAGE else 7  # each kind of page has its own part of the header
    own = {number: (I32, value) for number, value in enumerate(fields, 1)}
    size = I32, _size(content)  # before compression, and after
    header: Struct = {1: (I32, kind), 2: size, 3: size, own_field: (STRUCT, own)}
    return [encode_struct(header), *content]


def _size(pieces: list[Piece]) -> int:
    return sum(map(len, pieces))
