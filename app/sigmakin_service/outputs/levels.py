"""Parquet's repetition and definition levels, which give each number its place in nested lists.

The repetition level is 0 where a row begins, and otherwise the depth of the list that goes on there. The
definition level counts how much of the nesting is present, which tells a number from an empty list. Arrow
lets every list and number be null, so each list counts twice. No column here has nulls.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin_service.outputs.thrift import varint

_PER_WORD = 8  # numbers that are packed together; eight of any width end on a byte
_EMPTY_LIST = 1  # a definition level


class Levels(NamedTuple):
    entries: int  # the numbers and the empty lists
    runs: list[bytes]  # of the repetition levels, if there are lists, and of the definition levels


def fixed_levels(rows: int, shape: Sequence[int]) -> Levels:
    """Of rows that all have this shape."""
    entries, depth = rows * math.prod(shape), len(shape)
    definition = _constant_run(2 * depth + 1, entries)
    if not depth:
        return Levels(entries, [definition])
    # Every eight rows pack to the same bytes, so those are repeated and cut to length.
    width, words = depth.bit_length(), math.ceil(entries / _PER_WORD)
    eight_rows = _packed(np.tile(_repetition_in_row(shape), _PER_WORD), width)
    repetition = (eight_rows * math.ceil(rows / _PER_WORD))[: words * width]
    return Levels(entries, [_packed_run(repetition, width), definition])


def jagged_levels(offsets: np.ndarray, shape: Sequence[int]) -> Levels:
    """Of rows that are lists of items of this shape. A row's items lie between two neighbouring `offsets`."""
    depth, counts = len(shape) + 1, np.diff(offsets)
    starts = offsets[:-1] * math.prod(shape)
    repetition = np.tile(_repetition_in_row(shape) + 1, offsets[-1])
    repetition[starts[counts > 0]] = 0
    definition, empty = np.full_like(repetition, 2 * depth + 1), starts[counts == 0]
    runs = [
        run_of(np.insert(repetition, empty, 0), depth.bit_length()),
        run_of(np.insert(definition, empty, _EMPTY_LIST), (2 * depth + 1).bit_length()),
    ]
    return Levels(len(repetition) + len(empty), runs)


def run_of(numbers: np.ndarray, width: int) -> bytes:
    """Encodes uint8 `numbers` of `width` bits: as one number and a count if all are equal, else packed."""
    if numbers.min() == numbers.max():
        return _constant_run(int(numbers[0]), len(numbers))
    return _packed_run(_packed(numbers, width), width)


def _repetition_in_row(shape: Sequence[int]) -> np.ndarray:
    levels = np.zeros(shape, np.uint8)
    for axis in range(len(shape)):
        levels.swapaxes(0, axis)[1:] = axis + 1
    return levels.ravel()


def _constant_run(number: int, count: int) -> bytes:
    return varint(2 * count) + bytes([number])


def _packed_run(packed: bytes, width: int) -> bytes:
    return varint(2 * (len(packed) // width) + 1) + packed


def _packed(numbers: np.ndarray, width: int) -> bytes:
    """Eight numbers of `width` bits are the digits of one word, whose lowest `width` bytes are kept."""
    digits = np.append(numbers, np.zeros(-len(numbers) % _PER_WORD, np.uint8)).reshape(-1, _PER_WORD)
    words = np.einsum("wd,d->w", digits, 1 << width * np.arange(_PER_WORD, dtype=np.uint64))
    word = np.dtype({"names": ["kept"], "formats": [f"V{width}"], "itemsize": words.itemsize})
    return words.view(word)["kept"].tobytes()
