"""Reads Arrow columns as NumPy arrays, without a copy where the layout allows it.

Whatever is jagged, has nulls or holds records is read through Arrow, in the library as in the service. This
is the engine's only use of pyarrow, which takes long to import, so `reading.py` loads it on demand.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
ERRORS = (pa.ArrowException, OverflowError)
OnGap = Callable[[np.ndarray, Callable[[int], str]], None]  # takes rows, and what the nth of them holds


def as_arrow(given: Any) -> pa.Array:
    """One array. A table becomes an array of records."""
    if isinstance(given, pa.Table | pa.RecordBatch):
        given = given.to_struct_array()
    elif not isinstance(given, pa.Array | pa.ChunkedArray):
        given = pa.array(given)
    if isinstance(given, pa.ChunkedArray):
        if not len(given):  # pyarrow cannot join no chunks of every type
            return pa.nulls(0, given.type)
        return given.chunk(0) if given.num_chunks == 1 else given.combine_chunks()
    return given


def grouped(values: np.ndarray, groups: np.ndarray) -> pa.Array:
    """A list for each run of equal `groups`."""
    starts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    return pa.LargeListArray.from_arrays(np.r_[0, starts, len(values)][: len(values) + 1], values)


def record_fields(kind: pa.DataType) -> list[str] | None:
    """Of records, at any depth of lists."""
    while isinstance(kind := storage_type(kind), LISTS):
        kind = kind.value_type
    return [field.name for field in kind] if isinstance(kind, pa.StructType) else None


def layout(kind: pa.DataType, field: str | None = None) -> tuple[int, pa.DataType]:
    """How deep the lists are nested, and what they hold. Of records, `field` is followed."""
    kind = storage_type(kind)
    if isinstance(kind, LISTS):
        depth, leaf = layout(kind.value_type, field)
        return depth + 1, leaf
    if field is not None and isinstance(kind, pa.StructType):
        return layout(kind[kind.get_all_field_indices(field)[0]].type)
    return 0, kind.value_type if pa.types.is_dictionary(kind) else kind


def usual_length(array: pa.Array, choices: Sequence[int], field: str | None = None) -> int:
    """The one of `choices` that most of the outermost lists have."""
    if len(choices) == 1 or not len(array):
        return choices[0]
    lengths, _ = numbers(_field_of(array, field).value_lengths())
    return max(choices, key=lambda length: np.count_nonzero(lengths == length))


def read(array: pa.Array, shape: Sequence[int], on_gap: OnGap, field: str | None = None) -> np.ndarray:
    """Rows of that shape. One that holds a null or a list of another length is reported, and becomes NaN."""
    events, kept, per_row = len(array), np.arange(len(array)), 1
    if pa.types.is_null(array.type):
        on_gap(kept, lambda _: "a null")
        return np.full((events, *shape), np.nan)
    for size in shape:
        # The lists are checked before they are flattened, since views can describe many numbers in few bytes.
        array, kept = _whole_lists(_field_of(array, field), size, kept, per_row, on_gap)
        array, per_row = array.flatten(), per_row * size
    values, null = numbers(_field_of(array, field))
    values = values.reshape(len(kept), *shape)
    if null is not None and null.any():
        is_whole = ~null.reshape(len(kept), -1).any(axis=1)
        on_gap(kept[~is_whole], lambda _: "a null")
        values, kept = values[is_whole], kept[is_whole]
    if len(kept) == events:
        return values
    filled = np.full((events, *shape), np.nan, np.float32 if values.dtype == np.float32 else np.float64)
    filled[kept] = values
    return filled


def tensor_axes(kind: pa.DataType) -> tuple[list[int], list[int]] | None:
    """The shape in which a tensor's row is stored, and the order of axes that gives its logical form."""
    if not isinstance(kind, pa.FixedShapeTensorType):
        return None
    return kind.shape, kind.permutation or list(range(len(kind.shape)))


def numbers(array: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, with NaN or 0 for a null, and where the nulls are if there are any."""
    array = _storage(array)
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    dtype = number_type(array.type)
    if dtype is None or len(array) == 0:  # Arrow's null type, and no buffer to view
        return np.zeros(len(array), np.int64 if dtype is None else dtype), np.ones(len(array), bool)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    if not array.null_count:
        return np.require(values, requirements="A"), None
    bitmap = np.frombuffer(array.buffers()[0], np.uint8, math.ceil((array.offset + len(array)) / 8))
    null = np.unpackbits(bitmap, bitorder="little")[array.offset :][: len(array)] == 0
    return np.where(null, np.nan if dtype.kind == "f" else 0, values), null


def number_type(kind: pa.DataType) -> np.dtype | None:
    letter = (
        "f" if pa.types.is_floating(kind)
        else "i" if pa.types.is_signed_integer(kind)
        else "u" if pa.types.is_unsigned_integer(kind)
        else None
    )  # fmt: skip
    return np.dtype(f"<{letter}{kind.byte_width}") if letter else None


def holds_numbers(leaf: pa.DataType) -> bool:
    """The null type counts, since that is what Python's empty lists become."""
    return pa.types.is_null(leaf) or number_type(leaf) is not None


def storage_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _field_of(array: pa.Array, field: str | None) -> pa.Array:
    """With the nulls of the records themselves."""
    array = _storage(array)
    if field is None or not isinstance(array, pa.StructArray):
        return array
    index = array.type.get_all_field_indices(field)[0]
    return _storage(array.flatten()[index] if array.null_count else array.field(index))


def _whole_lists(
    lists: pa.Array, size: int, kept: np.ndarray, per_row: int, on_gap: OnGap
) -> tuple[pa.Array, np.ndarray]:
    """The lists of those rows whose `per_row` lists all have `size` entries, and the rows' numbers."""
    if not len(lists) or (getattr(lists.type, "list_size", None) == size and not lists.null_count):
        return lists, kept
    lengths, null = numbers(lists.value_lengths())
    wrong = np.flatnonzero(lengths != size)
    if not len(wrong):
        return lists, kept

    def found(number: int) -> str:
        is_null = null is not None and null[wrong[number]]
        return "a null" if is_null else f"a list of {lengths[wrong[number]]} where one of {size} is needed"

    on_gap(kept[wrong // per_row], found)
    is_whole = np.ones(len(kept), bool)
    is_whole[wrong // per_row] = False
    return lists.filter(np.repeat(is_whole, per_row)), kept[is_whole]
