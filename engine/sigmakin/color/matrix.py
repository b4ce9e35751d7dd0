"""The exact sum over colours, as a quadratic form that is cheap to evaluate.

This takes the colour bases of an amplitude and builds its colour matrix. Exchanging two gluons or reversing
the colour lines leaves that matrix as it is. So sums and differences of the components that these symmetries
exchange, called butterflies as in a fast Fourier transform, make it block-diagonal. Each block is then
written as a sum of squares, by Cholesky's method.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigmakin.color.basis import Basis
from sigmakin.color.flows import Flow, relabel
from sigmakin.color.overlaps import overlaps

_VANISHING = 1e-9  # a colour matrix with no larger entry is zero
# What rounding may leave of a zero, in a matrix whose largest entry is 1.
_ZERO_EIGENVALUE = 1e-12  # also of a pivot, and of the change under a symmetry
_ZERO_ENTRY = 1e-13
_ZERO_WEIGHT = 1e-14
SparseRow = tuple[tuple[int, float], ...]  # the number of a component, and its weight


class Square(NamedTuple):
    sign: int  # negative only in an interference
    row: SparseRow


Butterfly = tuple[int, int]  # x[i], x[j] = x[i] + x[j], x[i] − x[j]


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """`scale` × Σ sign × |row · x|², where x is the colour components after the butterflies."""

    scale: float
    butterflies: tuple[Butterfly, ...]
    orbits: list[list[int]]  # the sets of components that the butterflies mix
    blocks: list[tuple[Square, ...]]  # no two blocks read the same x

    @classmethod
    def of_squares(cls, squares: Sequence[Square]) -> "QuadraticForm":
        """A few squares of the components as they are, such as the square of one colour flow."""
        return cls(1.0, (), [], [tuple(squares)])


def color_sum(bases: Sequence[Basis], interferes: Sequence[Sequence[bool]]) -> QuadraticForm:
    """The sum over colours of Σ A_g conj(A_h), over the pairs of amplitudes for which `interferes[g][h]`.

    Each amplitude has one of the `bases`. The form acts on the components of the first, followed by those of
    the second, and so on.
    """
    pivots = [(group, flow) for group, basis in enumerate(bases) for flow in basis.pivots]
    if not pivots:
        return QuadraticForm(0.0, (), [], [])
    groups = np.array([group for group, _ in pivots])
    matrix = color_matrix(bases) * np.array(interferes)[np.ix_(groups, groups)]
    scale = float(abs(matrix).max())
    if scale < _VANISHING:
        return QuadraticForm(0.0, (), [], [])

    butterflies, transform = _butterflies(_symmetries(pivots, matrix / scale), len(pivots))
    inverse = transform / (transform**2).sum(axis=1, keepdims=True)  # the rows are orthogonal
    reduced = inverse @ matrix @ inverse.T
    scale = float(abs(reduced).max())
    reduced /= scale
    blocks = [_squares(reduced, block) for block in _connected(abs(reduced) > _ZERO_ENTRY)]
    return QuadraticForm(
        scale, tuple(butterflies), _orbits(butterflies, len(pivots)), [block for block in blocks if block]
    )


def color_matrix(bases: Sequence[Basis]) -> np.ndarray:
    """The sum over colours as a matrix between the components of all these amplitudes."""
    flows = sorted({flow for basis in bases for flow in basis.flows})
    position = {flow: row for row, flow in enumerate(flows)}
    groups = np.array([group for group, basis in enumerate(bases) for _ in basis.pivots])
    expansion = np.zeros((len(flows), len(groups)))
    for group, basis in enumerate(bases):
        expansion[np.ix_([position[flow] for flow in basis.flows], groups == group)] = basis.matrix
    return expansion.T @ overlaps(flows) @ expansion if flows else expansion


def _candidates(flow: Flow) -> Iterator[tuple[dict[int, int], bool]]:
    """Renamings that may leave the colour matrix as it is, and whether they reverse the lines."""
    starts, ends = {start for start, _ in flow}, {end for _, end in flow}
    triplets, antitriplets = sorted(starts - ends), sorted(ends - starts)
    swaps = [
        {a: b, b: a}
        for kind in (sorted(starts & ends), triplets, antitriplets)
        for a, b in itertools.combinations(kind, 2)
    ]
    yield from ((swap, False) for swap in swaps)
    for partners in itertools.permutations(antitriplets):
        yield dict(zip(triplets + list(partners), list(partners) + triplets, strict=True)), True
    if not triplets:
        yield from ((swap, True) for swap in swaps)


def _symmetries(pivots: list[tuple[int, Flow]], matrix: np.ndarray) -> list[np.ndarray]:
    """Permutations of the components that leave the matrix as it is, undo themselves and commute."""
    position = {pivot: number for number, pivot in enumerate(pivots)}
    found: list[np.ndarray] = []
    for names, reverse in _candidates(pivots[0][1]) if len(pivots) > 2 else ():
        image = np.array([position.get((group, relabel(flow, names, reverse)), -1) for group, flow in pivots])
        commutes = image.min() >= 0 and all((image[other] == other[image]).all() for other in found)
        if commutes and np.allclose(matrix[np.ix_(image, image)], matrix, rtol=0, atol=_ZERO_EIGENVALUE):
            found.append(image)
    return found


def _butterflies(symmetries: list[np.ndarray], size: int) -> tuple[list[Butterfly], np.ndarray]:
    """The butterflies that make each component even or odd under each symmetry, and their matrix."""
    transform = np.eye(size, dtype=np.int8)
    butterflies = []
    for image in symmetries:
        row_of = {(sign * row).tobytes(): number for number, row in enumerate(transform) for sign in (1, -1)}
        partners = [row_of[row[image].tobytes()] for row in transform]
        for i, j in enumerate(partners):
            if (transform[i] != 0).argmax() < (transform[j] != 0).argmax():
                transform[i], transform[j] = transform[i] + transform[j], transform[i] - transform[j]
                butterflies.append((i, j))
    return butterflies, transform.astype(float)


def _orbits(butterflies: list[Butterfly], size: int) -> list[list[int]]:
    """The sets of components that the butterflies mix.

    Each is listed in the order in which the butterflies join it, so that orbits of one size get the same
    code.
    """
    orbit_of = {member: [member] for member in range(size)}
    for i, j in butterflies:
        if orbit_of[i] is not orbit_of[j]:
            joined = orbit_of[i] + orbit_of[j]
            orbit_of.update(dict.fromkeys(joined, joined))
    return [orbit for member, orbit in orbit_of.items() if member == orbit[0]]


def _connected(linked: np.ndarray) -> list[list[int]]:
    """The connected parts of the graph whose adjacency matrix is `linked`."""
    linked = linked | linked.T
    unseen = set(range(len(linked)))
    parts = []
    while unseen:
        part = [min(unseen)]
        unseen.remove(part[0])
        for member in part:
            fresh = unseen.intersection(np.flatnonzero(linked[member]).tolist())
            unseen -= fresh
            part += fresh
        parts.append(sorted(part))
    return parts


def _squares(matrix: np.ndarray, block: list[int]) -> tuple[Square, ...]:
    """One block of the matrix as a sum of squares.

    Cholesky's method gives triangular rows, and pivoting copes with the singular matrices that three colours
    give. An interference can have negative eigenvalues, and is then written with its eigenvectors.
    """
    rest = matrix[np.ix_(block, block)]
    values, vectors = np.linalg.eigh(rest)
    rows = []
    if values.min() < -_ZERO_EIGENVALUE:
        for value, vector in zip(values, vectors.T, strict=True):
            if abs(value) > _ZERO_EIGENVALUE:
                rows.append((int(np.sign(value)), np.sqrt(abs(value)) * vector))
    else:
        while True:
            pivot = int(rest.diagonal().round(12).argmax())  # rounding makes the first of equals win
            if rest[pivot, pivot] <= _ZERO_EIGENVALUE:
                break
            row = rest[pivot] / np.sqrt(rest[pivot, pivot])
            rows.append((1, row))
            rest = rest - np.outer(row, row)
    return tuple(
        Square(sign, tuple((block[n], float(row[n])) for n in np.flatnonzero(abs(row) > _ZERO_WEIGHT)))
        for sign, row in rows
    )
