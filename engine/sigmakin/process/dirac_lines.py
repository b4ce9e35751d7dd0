"""Follows the spinor indices of a product of Dirac matrices from one fermion to the other.

A model may transpose matrices and join them with the charge-conjugation matrix C. Since Γᵀ = ±CΓC⁻¹ and
ψᵀC is the conjugate fermion's ψ̄, each line equals one that has neither, up to a sign.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sigmakin.errors import ProcessError
from sigmakin.model.model import Factor


class DiracLine(NamedTuple):
    """sign × ψ̄(row) matrices ψ(column). The ends are numbers of legs, from 1."""

    row: int
    column: int
    matrices: list[Factor]  # from left to right
    sign: int


def dirac_lines(matrices: Sequence[Factor]) -> Iterator[DiracLine]:
    remaining = list(matrices)
    while ends := [index for matrix in remaining for index in matrix.indices[-2:] if index > 0]:
        start = max(ends)
        steps, end = _walk(remaining, start)
        line = _read(start, end, steps, as_row=True)
        if not line and sum(matrix.name == "C" for matrix, _ in steps) % 2:  # both ends are columns
            line = _read(start, end, steps, as_row=False)
        elif not line:
            backwards = [(matrix, not is_transposed) for matrix, is_transposed in reversed(steps)]
            line = _read(end, start, backwards, as_row=True)
        if not line:
            raise ProcessError("a vertex with a transposed γ matrix that no C goes with is not supported")
        yield line
    if remaining:
        raise ProcessError("a vertex with a Dirac trace is not supported")


def _walk(remaining: list[Factor], index: int) -> tuple[list[tuple[Factor, bool]], int]:
    """Takes a line's matrices out of `remaining`, each with whether it is entered by its column index.

    Also returns the leg at which the line ends.
    """
    steps: list[tuple[Factor, bool]] = []
    while not steps or index < 0:
        matrix = next(each for each in remaining if index in each.indices[-2:])
        remaining.remove(matrix)
        row, column = matrix.indices[-2:]
        steps.append((matrix, row != index))
        index = column if row == index else row
    return steps, index


def _read(row: int, column: int, steps: list[tuple[Factor, bool]], as_row: bool) -> DiracLine | None:
    """The line that starts with ψ̄ if `as_row`, and else with ψᵀ. None if that is not Lorentz covariant.

    The product so far is either a row spinor, or a row spinor times C⁻¹. The γ matrices must be transposed
    in the second case only. The projectors are symmetric.
    """
    sign, holds_c, matrices = 1, not as_row, []
    for matrix, is_transposed in steps:
        if matrix.name == "C":  # C = −Cᵀ = −C⁻¹
            sign *= (-1 if is_transposed else 1) * (1 if holds_c else -1)
            holds_c = not holds_c
            continue
        if matrix.name == "Gamma":
            if is_transposed != holds_c:
                return None
            sign *= -1 if holds_c else 1
        matrices.append(matrix)
    return DiracLine(row, column, matrices, -sign if holds_c else sign)
