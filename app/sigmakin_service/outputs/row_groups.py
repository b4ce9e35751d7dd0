"""One Parquet file from row groups that were encoded apart, and whose first column is scaled at the end.

Arrow's writer encodes on one thread, which a GPU outruns. So each row group is written as a file of its own
in memory, on any thread, and its bytes are moved into the real file with their offsets corrected.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigmakin_service.outputs.thrift import I64, LIST, STRUCT, Struct, encode_struct, read_struct

_MAGIC = b"PAR1"
_TAIL = 4 + len(_MAGIC)  # the footer's length comes before the closing mark
# The numbers of fields in parquet.thrift, by the struct that has them.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSETS, _GROUP_ORDINAL = 1, (5,), 7
_CHUNK_METADATA, _CHUNK_OFFSETS = 3, (2,)
_METADATA_SIZE, _METADATA_FIRST_PAGE, _METADATA_OFFSETS = 7, 9, (9, 10, 11)
_PAGE_SIZE, _PAGE_DATA, _DATA_VALUES = 3, 5, 1


class RowGroup(NamedTuple):
    data: memoryview  # of the file in memory, from after its opening mark
    description: Struct
    rows: int
    first_column: list[tuple[int, int]]  # where each page's reals lie in `data`, and their size in bytes

    @classmethod
    def of(cls, table: pa.Table) -> "RowGroup":
        """The first column must be of float64, without nulls."""
        file = _in_memory(table)
        footer, end = _footer(file)
        (description,) = footer[_FILE_GROUPS][1][1]
        pages = list(_plain_values(file, _columns(description)[0][_CHUNK_METADATA][1]))
        return cls(file[len(_MAGIC) : end], description, len(table), pages)


class JoinedFile:
    def __init__(self, file: BinaryIO) -> None:
        """`file` is empty, and open for reading too."""
        self._file, self._rows = file, 0
        self._descriptions: list[bytes] = []
        self._first_column: list[tuple[int, int]] = []
        file.write(_MAGIC)

    def append(self, group: RowGroup) -> None:
        start = self._file.tell()
        self._file.write(group.data)
        self._rows += group.rows
        self._first_column += [(start + place, size) for place, size in group.first_column]
        shift = start - len(_MAGIC)
        _move(group.description, _GROUP_OFFSETS, shift)
        for chunk in _columns(group.description):
            _move(chunk, _CHUNK_OFFSETS, shift)
            _move(chunk[_CHUNK_METADATA][1], _METADATA_OFFSETS, shift)
        group.description.pop(_GROUP_ORDINAL, None)  # only encryption needs it, and it has 16 bits
        self._descriptions.append(encode_struct(group.description))

    def close(self, schema: pa.Schema, factor: float) -> None:
        """`schema` is that of the row groups, with the file's metadata. `factor` scales the first column."""
        footer = _footer(_in_memory(pa.Table.from_batches([], schema)))[0]
        text = encode_struct(
            footer | {_FILE_ROWS: (I64, self._rows), _FILE_GROUPS: (LIST, (STRUCT, self._descriptions))}
        )
        self._file.write(text + len(text).to_bytes(4, "little") + _MAGIC)
        for place, size in self._first_column:
            self._file.seek(place)
            scaled = np.frombuffer(self._file.read(size), "<f8") * factor
            self._file.seek(place)
            self._file.write(scaled.astype("<f8").tobytes())


def _in_memory(table: pa.Table) -> memoryview:
    """Reals are stored as they are: they hardly shrink, and compressing them takes most of the time."""
    sink = pa.BufferOutputStream()
    whole_numbers = [path for field in table.schema if (path := _path_of_whole_numbers(field))]
    options = {"compression": "none", "use_dictionary": whole_numbers, "write_statistics": False}
    pq.write_table(table, sink, row_group_size=max(len(table), 1), data_page_version="1.0", **options)
    return memoryview(sink.getvalue()).cast("B")


def _path_of_whole_numbers(field: pa.Field) -> str | None:
    path, kind = field.name, field.type
    while pa.types.is_nested(kind):
        path, kind = f"{path}.list.element", kind.value_type
    return path if pa.types.is_integer(kind) else None


def _footer(file: memoryview) -> tuple[Struct, int]:
    """And where it starts."""
    start = len(file) - _TAIL - int.from_bytes(file[-_TAIL : -len(_MAGIC)], "little")
    return read_struct(io.BytesIO(file[start:])), start


def _columns(description: Struct) -> list[Struct]:
    return description[_GROUP_COLUMNS][1][1]


def _plain_values(file: memoryview, metadata: Struct) -> Iterator[tuple[int, int]]:
    """A page is a header, the levels that tell of nulls, and then the values."""
    start, size = metadata[_METADATA_FIRST_PAGE][1], metadata[_METADATA_SIZE][1]
    pages = io.BytesIO(file[start : start + size])
    while pages.tell() < size:
        header = read_struct(pages)
        end, length = (
            pages.seek(header[_PAGE_SIZE][1], io.SEEK_CUR),
            8 * header[_PAGE_DATA][1][_DATA_VALUES][1],
        )
        yield start - len(_MAGIC) + end - length, length


def _move(struct: Struct, offsets: tuple[int, ...], shift: int) -> None:
    for number in offsets:
        if number in struct and struct[number][1]:  # 0 stands for none
            struct[number] = I64, struct[number][1] + shift
