"""Which Arrow columns a batch may have, and their values as NumPy arrays."""

import math

import numpy as np
import pyarrow as pa

from sigmakin.api import columns as engine_columns
from sigmakin.errors import BatchError

COLUMNS = ("momenta", *engine_columns.COLUMNS)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def checked_names(schema: pa.Schema) -> list[str]:
    """The names of the batch's columns, once each is known to be allowed and of a usable type."""
    names: list[str] = []
    for field in schema:
        if field.name.startswith("__index_level_"):  # pandas adds it to a frame that was filtered
            continue
        if field.name not in COLUMNS:
            raise BatchError(f"unknown column {field.name[:80]!r}; the columns are {', '.join(COLUMNS)}")
        if field.name in names:
            raise BatchError(f"the column {field.name!r} is there twice")
        _check_type(field)
        names.append(field.name)
    if "momenta" not in names:
        raise BatchError("the column 'momenta' is missing; it holds (E, px, py, pz) of each particle")
    return names


def number_type(kind: pa.DataType) -> np.dtype | None:
    letter = (
        "f" if pa.types.is_floating(kind)
        else "i" if pa.types.is_signed_integer(kind)
        else "u" if pa.types.is_unsigned_integer(kind)
        else None
    )  # fmt: skip
    return np.dtype(f"<{letter}{kind.byte_width}") if letter else None


def table_columns(table: pa.Table, names: list[str], particles: int) -> dict[str, np.ndarray]:
    """Views where the layout allows them. A row of weight 0 may hold nulls, which pandas makes of NaN."""
    if not table.num_rows:  # pyarrow cannot make an empty array of every type
        return {name: np.zeros((0, particles, 4) if name == "momenta" else 0) for name in names}
    live = np.ones(table.num_rows, bool)
    columns = {}
    for name in sorted(names, key=lambda name: name != "weight"):
        column = table[name]
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if name == "momenta":
            columns[name] = _momenta(array, particles, live)
            continue
        columns[name], null = numbers(array)
        _refuse_nulls(name, null, live)
        if name == "weight":
            live = columns[name] != 0
    return columns


def numbers(array: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, with NaN or 0 for a null, and where the nulls are if there are any."""
    array = _storage(array)
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    dtype = number_type(array.type)
    if dtype is None or len(array) == 0:  # Arrow's null type, and no buffer to view
        return np.zeros(len(array), np.int64 if dtype is None else dtype), np.ones(len(array), bool)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    null = _nulls(array)
    if null is None:
        return np.require(values, requirements="A"), None
    return np.where(null, np.nan if dtype.kind == "f" else 0, values), null


def _check_type(field: pa.Field) -> None:
    kind, depth = _storage_type(field.type), 0
    while isinstance(kind, _LISTS):
        kind, depth = _storage_type(kind.value_type), depth + 1
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_null(kind) and depth == 0:  # what an empty Python list becomes
        return
    depths, wanted = ((1, 2), "lists of numbers") if field.name == "momenta" else ((0,), "one number per row")
    if depth not in depths or number_type(kind) is None:
        raise BatchError(f"the column {field.name!r} has type {str(field.type)[:200]}; it must hold {wanted}")


def _momenta(array: pa.Array, particles: int, live: np.ndarray) -> np.ndarray:
    tensor = array.type if isinstance(array.type, pa.FixedShapeTensorType) else None
    array, rows = _storage(array), np.arange(len(array))
    if pa.types.is_null(array.type):
        _refuse_nulls("momenta", live, live)
        return np.zeros((len(live), particles, 4))
    nested = isinstance(_storage_type(array.type.value_type), _LISTS)
    # Lists of cut rows may be null or of any length, so the rows that are in order are picked out first.
    outer, rows = _whole_lists(array, rows, particles if nested else 4 * particles, live, particles)
    if nested:
        outer, rows = _whole_lists(outer, np.repeat(rows, particles), 4, live, particles)
    values, null = numbers(outer)
    values = values.reshape(len(rows), 4 if nested else 4 * particles)
    if null is not None:
        _refuse_nulls("momenta", np.isin(np.arange(len(live)), rows[null.reshape(values.shape).any(1)]), live)
    if values.size != len(live) * particles * 4:
        padded = np.zeros((len(live), particles, 4), values.dtype)
        padded[live] = values[live[rows]].reshape(-1, particles, 4)
        values = padded
    if tensor is None:
        return values.reshape(len(live), particles, 4)
    axes = [0, *(1 + axis for axis in tensor.permutation or range(len(tensor.shape)))]
    return np.ascontiguousarray(values.reshape(len(live), *tensor.shape).transpose(axes))


def _whole_lists(
    lists: pa.Array, rows: np.ndarray, size: int, live: np.ndarray, particles: int
) -> tuple[pa.Array, np.ndarray]:
    """The contents of the lists that have `size` entries, and those lists' rows."""
    if len(lists) == 0:
        return _storage(lists.flatten()), rows
    lengths, null = numbers(lists.value_lengths())
    whole = lengths == size
    if not whole.all():
        wrong = np.flatnonzero(~whole & live[rows])
        if len(wrong):
            found = "a null" if null is not None and null[wrong[0]] else f"a list of {lengths[wrong[0]]}"
            raise BatchError(
                f"row {rows[wrong[0]]} of the column 'momenta' holds {found}; this process needs "
                f"{4 * particles} numbers or {particles} lists of 4"
            )
        lists, rows = lists.filter(whole), rows[whole]
    return _storage(lists.flatten()), rows


def _refuse_nulls(name: str, null: np.ndarray | None, live: np.ndarray) -> None:
    if null is not None and (null & live).any():
        row = np.argmax(null & live)
        raise BatchError(f"row {row} of the column {name!r} holds a null; only a row of weight 0 may")


def _nulls(array: pa.Array) -> np.ndarray | None:
    if not array.null_count:
        return None
    bitmap = np.frombuffer(array.buffers()[0], np.uint8, math.ceil((array.offset + len(array)) / 8))
    return np.unpackbits(bitmap, bitorder="little")[array.offset :][: len(array)] == 0


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _storage_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
