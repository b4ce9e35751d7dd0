"""How the field of each spin is stored, and which states it has.

A field of spin 3/2 or 2 has one vector index more than a spinor or a vector has. It is handled as four
*rows*, one for each value of that extra index, each of which is a spinor or a vector.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR

SpinState = int | Literal["x", "y", "x0", "y0"]  # a helicity, or a real linear polarisation
Component = TypeVar("Component")

COMPONENTS = {SCALAR: 1, FERMION: 4, VECTOR: 4, VECTOR_SPINOR: 16, TENSOR: 10}
# The components that make each row. A tensor is symmetric, so its rows share them.
ROWS = {
    VECTOR_SPINOR: ((0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11), (12, 13, 14, 15)),
    TENSOR: ((0, 1, 2, 3), (1, 4, 5, 6), (2, 5, 7, 8), (3, 6, 8, 9)),
}
# The real states of a boson come in pairs. Each state is listed with the helicity that takes its place when
# the pair (a, b) is turned into (a ± ib) / √2.
LINEAR_STATES: dict[int, dict[SpinState, int]] = {
    VECTOR: {"x": -1, "y": 1, 0: 0},
    TENSOR: {"x": -2, "y": 2, "x0": -1, "y0": 1, 0: 0},
}


def linear_states(spin: int, helicities: tuple[int, ...]) -> tuple[SpinState, ...]:
    """Real states with the same sum of squares as these helicities, or else the helicities."""
    states = tuple(state for state, own in LINEAR_STATES.get(spin, {}).items() if own in helicities)
    is_whole = "x" in states and {-helicity for helicity in helicities} == set(helicities)
    return states if is_whole else helicities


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
