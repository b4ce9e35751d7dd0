"""Colour sums between different amplitudes, and with two colour charges inserted."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.color.basis import Basis
from sigmakin.color.charges import radiate
from sigmakin.color.flows import Flow
from sigmakin.color.matrix import Butterfly, SparseRow, color_sum
from sigmakin.color.overlaps import overlaps
from sigmakin.errors import ComplexityError

# The products of two components, and with them a kernel's tasks and tables, grow with the square of this.
MAX_CORRELATED_COMPONENTS = 400
MAX_RADIATED_FLOWS = 10_000  # their colour matrix takes 800 MB
_ROUNDING = 1e-12  # what is left of a zero, beside the largest entry of a matrix


class ColorVectors(NamedTuple):
    """Several amplitudes as vectors in one orthonormal basis of their colours.

    The sum over colours of A_s conj(A_t) is `scale` × Σ_r y_sr conj(y_tr). Here y_sr is the row
    `rows[s][r]` times the components of all amplitudes, after the butterflies of `color.matrix`.
    """

    scale: float
    components: int
    butterflies: tuple[Butterfly, ...]
    orbits: list[list[int]]
    rows: list[list[SparseRow]]

    def repeated(self, count: int) -> "ColorVectors":
        """For amplitudes that are `count` times these, each time with components of their own."""
        starts = [copy * self.components for copy in range(count)]
        return ColorVectors(
            self.scale,
            count * self.components,
            tuple((i + start, j + start) for start in starts for i, j in self.butterflies),
            [[n + start for n in orbit] for start in starts for orbit in self.orbits],
            [
                [tuple((n + start, weight) for n, weight in row) for row in rows]
                for start in starts
                for rows in self.rows
            ],
        )


def component_ranges(bases: Sequence[Basis]) -> list[range]:
    """The components of each amplitude, which follow those of the one before."""
    bounds = itertools.accumulate((len(basis.pivots) for basis in bases), initial=0)
    return list(itertools.starmap(range, itertools.pairwise(bounds)))


def color_vectors(bases: Sequence[Basis]) -> ColorVectors:
    """Each amplitude has one of the `bases`. Its vector is its share in the squares of their sum."""
    whole = color_sum(bases, [[True] * len(bases)] * len(bases))
    ranges = component_ranges(bases)
    rows = [
        [tuple(entry for entry in row if entry[0] in own) for block in whole.blocks for _, row in block]
        for own in ranges
    ]
    return ColorVectors(whole.scale, sum(map(len, ranges)), whole.butterflies, whole.orbits, rows)


def charge_products(bases: Sequence[Basis], legs: int) -> dict[tuple[int, int], np.ndarray]:
    """The matrix of T_i·T_j between the components of all amplitudes, for the coloured legs i < j.

    It is the overlap of two amplitudes that each radiate a gluon, one from leg i and the other from leg j.
    """
    ranges = component_ranges(bases)
    if (components := sum(map(len, ranges))) > MAX_CORRELATED_COMPONENTS:
        raise ComplexityError(
            f"the amplitudes have {components} independent colour structures, and colour correlations are "
            f"computed for at most {MAX_CORRELATED_COMPONENTS}"
        )
    places: dict[Flow, int] = {}
    emissions = [
        (leg, places.setdefault(radiated, len(places)), own, weight * row)
        for basis, own in zip(bases, ranges, strict=True)
        for flow, row in zip(basis.flows, basis.matrix, strict=True)
        for leg in range(legs)
        for radiated, weight in radiate(flow, leg, legs)
    ]
    if not emissions:
        return {}
    if len(places) > MAX_RADIATED_FLOWS:
        raise ComplexityError(
            f"the amplitudes have {len(places)} colour flows with a further gluon, and colour correlations "
            f"are computed for at most {MAX_RADIATED_FLOWS}"
        )
    charges = {leg: np.zeros((len(places), components)) for leg in sorted({leg for leg, *_ in emissions})}
    for leg, place, own, row in emissions:
        charges[leg][place, own.start : own.stop] += row
    metric = overlaps(list(places))
    lowered = {leg: metric @ charge for leg, charge in charges.items()}
    pairs = itertools.combinations(charges, 2)
    return {(i, j): _without_rounding(charges[i].T @ lowered[j]) for i, j in pairs}


def _without_rounding(matrix: np.ndarray) -> np.ndarray:
    return np.where(abs(matrix) > _ROUNDING * max(abs(matrix).max(), 1), matrix, 0)
