"""Which Arrow columns a batch may have, and their values as NumPy arrays."""

import numpy as np
import pyarrow as pa

from sigmakin.api import arrow
from sigmakin.api import columns as engine_columns
from sigmakin.api.reading import ColumnReader, column_named
from sigmakin.errors import BatchError

COLUMNS = ("momenta", *engine_columns.COLUMNS)


def checked_names(schema: pa.Schema) -> list[str]:
    """The names of the batch's columns, once each is known to be allowed and of a usable type."""
    names: list[str] = []
    for field in schema:
        if field.name.startswith("__index_level_"):  # pandas adds it to a frame that was filtered
            continue
        if field.name != "momenta":
            column_named(field.name)
        if field.name in names:
            raise BatchError(f"the column {field.name!r} is there twice")
        _check_type(field)
        names.append(field.name)
    if "momenta" not in names:
        raise BatchError("the column 'momenta' is missing; it holds (E, px, py, pz) of each particle")
    return names


def table_columns(table: pa.Table, names: list[str], reader: ColumnReader) -> dict[str, np.ndarray]:
    """Views where the layout allows them. A row of weight 0 may hold nulls, which pandas makes of NaN."""
    reader = reader._replace(weight=table["weight"] if "weight" in names else None)
    columns = {name: reader.read(name, table[name]) for name in names}
    if "momenta" in columns:
        columns["momenta"] = columns["momenta"].reshape(
            table.num_rows, reader.count_particles(columns["momenta"].shape), 4
        )
    return columns


def _check_type(field: pa.Field) -> None:
    """Before anything is decoded. The engine's reader judges the rest."""
    kind, is_view = arrow.storage_type(field.type), False
    while isinstance(kind, arrow.LISTS):
        is_view |= isinstance(kind, pa.ListViewType | pa.LargeListViewType)
        kind = arrow.storage_type(kind.value_type)
    if isinstance(kind, pa.StructType) and is_view:  # flattening copies every field, however large
        raise BatchError(f"the column {field.name!r} has list views of records; send plain lists of them")
    if not isinstance(kind, pa.StructType) and not arrow.holds_numbers(arrow.layout(kind)[1]):
        raise BatchError(f"the column {field.name!r} has type {str(field.type)[:200]}; it must hold numbers")
