"""How the field of each spin is stored.

A field of spin 3/2 or 2 has one vector index more than a spinor or a vector has. It is handled as four
*rows*, one for each value of that extra index, each of which is a spinor or a vector.
"""

from collections.abc import Sequence
from typing import TypeVar

from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR

Component = TypeVar("Component")

COMPONENTS = {SCALAR: 1, FERMION: 4, VECTOR: 4, VECTOR_SPINOR: 16, TENSOR: 10}
# The components that make each row. A tensor is symmetric, so its rows share them.
ROWS = {
    VECTOR_SPINOR: ((0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11), (12, 13, 14, 15)),
    TENSOR: ((0, 1, 2, 3), (1, 4, 5, 6), (2, 5, 7, 8), (3, 6, 8, 9)),
}


def rows_of(spin: int, field: Sequence[Component]) -> list[list[Component]]:
    return [[field[place] for place in row] for row in ROWS[spin]]


def from_rows(spin: int, rows: Sequence[Sequence[Component]]) -> list[Component]:
    """Undoes `rows_of`."""
    parts = {
        place: part
        for places, row in zip(ROWS[spin], rows, strict=True)
        for place, part in zip(places, row, strict=True)
    }
    return [parts[place] for place in range(COMPONENTS[spin])]
