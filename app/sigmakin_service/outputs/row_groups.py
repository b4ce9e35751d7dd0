"""One Parquet file from row groups that were encoded apart, and whose first column is scaled at the end.

Arrow writes the footer of a file without rows, which holds the schema. The row groups are entered into it.
"""

import io
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigmakin_service.outputs.pages import ColumnChunk
from sigmakin_service.outputs.thrift import I64, LIST, STRUCT, Struct, encode_struct, read_struct

_MAGIC = b"PAR1"
_TAIL = 4 + len(_MAGIC)  # the footer's length comes before the closing mark
# The numbers of fields in parquet.thrift, by the struct that has them.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_SIZE, _GROUP_ROWS, _GROUP_START, _GROUP_STORED_SIZE = 1, 2, 3, 5, 6


class RowGroup(NamedTuple):
    columns: Sequence[ColumnChunk]
    rows: int

    @classmethod
    def of(cls, columns: dict[str, pa.Array]) -> "RowGroup":
        """The first column must be of float64."""
        return cls([ColumnChunk(*each) for each in columns.items()], len(next(iter(columns.values()))))


class JoinedFile:
    def __init__(self, file: BinaryIO) -> None:
        """`file` is empty, and open for reading too."""
        self._file, self._rows = file, 0
        self._descriptions: list[bytes] = []
        self._first_column: list[tuple[int, int]] = []  # where each group's reals start, and their bytes
        file.write(_MAGIC)

    def append(self, group: RowGroup) -> None:
        start = end = self._file.tell()
        first, descriptions = group.columns[0], []
        self._first_column.append((start + first.size - len(first.pieces[-1]), len(first.pieces[-1])))
        for column in group.columns:
            self._file.writelines(column.pieces)
            descriptions.append(column.description(end))
            end += column.size
        self._rows += group.rows
        description = {
            _GROUP_COLUMNS: (LIST, (STRUCT, descriptions)),
            _GROUP_SIZE: (I64, end - start),
            _GROUP_ROWS: (I64, group.rows),
            _GROUP_START: (I64, start),
            _GROUP_STORED_SIZE: (I64, end - start),
        }
        self._descriptions.append(encode_struct(description))

    def close(self, schema: pa.Schema, factor: float) -> None:
        """`schema` is that of the row groups, with the file's metadata. `factor` scales the first column."""
        rows = {_FILE_ROWS: (I64, self._rows), _FILE_GROUPS: (LIST, (STRUCT, self._descriptions))}
        text = encode_struct(_footer_without_rows(schema) | rows)
        self._file.write(text + len(text).to_bytes(4, "little") + _MAGIC)
        for place, size in self._first_column:
            self._file.seek(place)
            scaled = np.frombuffer(self._file.read(size), "<f8") * factor
            self._file.seek(place)
            self._file.write(scaled.astype("<f8").tobytes())


def _footer_without_rows(schema: pa.Schema) -> Struct:
    file = io.BytesIO()
    pq.ParquetWriter(file, schema).close()
    length = int.from_bytes(file.getvalue()[-_TAIL : -len(_MAGIC)], "little")
    file.seek(-_TAIL - length, io.SEEK_END)
    return read_struct(file)
