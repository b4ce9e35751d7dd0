"""The colour basis: splits a current into the fewest colour components.

This takes the vertices that make a current, with the bases of the currents that meet there. It gives the
current's own basis, and writes each of its components as a sum of products of theirs.

The linear relations among a current's flows (reflection, Kleiss–Kuijf, the 1/N terms) are found numerically,
so none is special to QCD. Only independent flows are computed at vertices. The others are sums of those.
"""

import functools
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sigmakin.color.flows import Flow, Tensor, join, lines
from sigmakin.errors import CompilerError, ComplexityError

MAX_COMPONENTS = 1000  # bounds the time to compile; eight gluons need 720
Combination = tuple[tuple[int, float], ...]  # of a current's components; the first coefficient is 1

# Exact coefficients are fractions with small denominators, so they are far from zero and from one another.
_ROUNDING = 1e-9
_LARGEST_DENOMINATOR = 5000
_FRACTION_TOLERANCE = 1e-13  # a number this close to such a fraction differs from it only by rounding
_INDEPENDENT = 1e-6  # a flow is independent if this much of its length lies outside the span of earlier ones
_SPARE_SAMPLES = 24  # beyond one for each flow; they keep the random samples well conditioned


@dataclass(eq=False)
class Basis:
    """How a current's colour flows depend on its independent components.

    The current is Σ flows[f] × matrix[f, c] × (component c). Component c is the coefficient of the flow
    `pivots[c]`, unless `with_fewer_products` has changed the basis.
    """

    flows: list[Flow]
    matrix: np.ndarray
    pivots: list[Flow]


class Attachment(NamedTuple):
    """One colour tensor of a vertex, with the bases of the currents on its legs."""

    tensor: Tensor
    vertex_legs: tuple[int, ...]
    parts: tuple[Basis, ...]


ProductSum = list[tuple[float, tuple[Combination, ...]]]  # each term: a weight, and a factor from each part
# What gives a flow: the number of an attachment, a weight, and the number of a flow of each of its parts.
Origins = dict[Flow, list[tuple[int, float, tuple[int, ...]]]]


@functools.lru_cache(maxsize=1 << 14)
def basis_of(tensor: Tensor) -> Basis:
    """The one component of an external leg, or of any current that is proportional to one flow."""
    ((flow, weight),) = tensor
    return Basis([flow], np.array([[weight]]), [flow])


@functools.lru_cache(maxsize=1 << 12)
def decompose(attachments: tuple[Attachment, ...]) -> tuple[Basis, list[dict[Attachment, ProductSum]]]:
    """The basis of the current that is the sum of the attachments.

    Also returns, for each of its components, the products that each attachment contributes to it.
    """
    origins: Origins = defaultdict(list)
    for number, (tensor, vertex_legs, parts) in enumerate(attachments):
        for rows in itertools.product(*(range(len(part.flows)) for part in parts)):
            part_flows = tuple(part.flows[row] for part, row in zip(parts, rows, strict=True))
            for flow, weight in join(tensor, vertex_legs, part_flows):
                origins[flow].append((number, weight, rows))
    # Flows of few lines come first, so that they become the pivots and the 1/N terms follow from them.
    flows = sorted(origins, key=lambda flow: (len(paths := lines(flow)), paths))
    has_simple_parts = all(part.matrix.size == 1 for attachment in attachments for part in attachment.parts)
    if len(flows) == 1 and has_simple_parts:
        basis = basis_of(((flows[0], 1.0),))
    else:
        basis = _independent(flows, origins, attachments)

    components = []
    for pivot in basis.pivots:
        by_attachment: dict[int, np.ndarray] = {}
        for number, weight, rows in origins[pivot]:
            factors = [part.matrix[row] for part, row in zip(attachments[number].parts, rows, strict=True)]
            product = functools.reduce(np.multiply.outer, factors)
            by_attachment[number] = by_attachment.get(number, 0) + weight * product
        components.append(
            {attachments[number]: _products(coefficients) for number, coefficients in by_attachment.items()}
        )
    return basis, components


def with_fewer_products(
    basis: Basis, components: list[dict[Attachment, ProductSum]]
) -> tuple[Basis, list[dict[Attachment, ProductSum]]]:
    """Change the basis by subtracting components from one another, while that leaves fewer products.

    The 1/N terms of Fierz's identity often allow this.
    """
    rows = [
        {(attachment, operands): w for attachment, products in own.items() for w, operands in products}
        for own in components
    ]
    matrix = basis.matrix.copy()
    improved = True
    while improved:
        improved = False
        holders = defaultdict(list)
        for number, row in enumerate(rows):
            for key in row:
                holders[key].append(number)
        pairs = dict.fromkeys(
            pair for numbers in holders.values() for pair in itertools.permutations(numbers, 2)
        )
        for i, j in pairs:
            row, other = rows[i], rows[j]
            ratios = Counter(_fraction(row[key] / weight) for key, weight in other.items() if key in row)
            ratio, cancelled = ratios.most_common(1)[0] if ratios else (0, 0)
            added = len(other) - ratios.total()
            if cancelled > added:
                difference = {key: row.get(key, 0) - ratio * other.get(key, 0) for key in row | other}
                rows[i] = {
                    key: _fraction(weight) for key, weight in difference.items() if abs(weight) > _ROUNDING
                }
                matrix[:, j] += ratio * matrix[:, i]
                improved = True
    sparse: list[dict[Attachment, ProductSum]] = [defaultdict(list) for _ in rows]
    for own, row in zip(sparse, rows, strict=True):
        for (attachment, operands), weight in row.items():
            own[attachment].append((weight, operands))
    return Basis(basis.flows, np.where(abs(matrix) > _ROUNDING, matrix, 0), basis.pivots), sparse


def _independent(
    flows: list[Flow],
    origins: Origins,
    attachments: tuple[Attachment, ...],
) -> Basis:
    """Give every part random components, and see which flows' values follow from those of earlier flows."""
    samples = min(len(flows), MAX_COMPONENTS) + _SPARE_SAMPLES
    random = np.random.default_rng(0)
    draws = [
        [part.matrix @ random.normal(size=(len(part.pivots), samples)) for part in attachment.parts]
        for attachment in attachments
    ]
    values = np.zeros((len(flows), samples))
    for value, flow in zip(values, flows, strict=True):
        for number, weight, rows in origins[flow]:
            factors = (draw[row] for draw, row in zip(draws[number], rows, strict=True))
            value += functools.reduce(np.multiply, factors) * weight
    present = np.flatnonzero(np.linalg.norm(values, axis=1) > _ROUNDING)
    flows, values = [flows[row] for row in present], values[present]

    pivots: list[int] = []
    spanned = np.zeros((samples, samples))  # an orthonormal basis of the pivots' values, by Gram–Schmidt
    for row, value in enumerate(values):
        rest = value - (spanned[: len(pivots)] @ value) @ spanned[: len(pivots)]
        if (length := np.linalg.norm(rest)) > _INDEPENDENT * np.linalg.norm(value):
            spanned[len(pivots)] = rest / length
            pivots.append(row)
            if len(pivots) > MAX_COMPONENTS:
                raise ComplexityError(
                    f"the process has more than {MAX_COMPONENTS} independent colour structures"
                )
    if len(pivots) == len(flows):
        return _interned_basis(tuple(flows), np.eye(len(flows)).tobytes(), tuple(pivots))
    matrix = np.linalg.lstsq(values[pivots].T, values.T)[0].T
    rounded, where = np.unique(matrix.round(8), return_inverse=True)
    fractions = np.array([float(Fraction(x).limit_denominator(_LARGEST_DENOMINATOR)) for x in rounded])
    exact = fractions[where].reshape(matrix.shape)
    if abs(exact - matrix).max() > _ROUNDING:
        raise CompilerError("a relation among colour structures is not a simple fraction")
    return _interned_basis(tuple(flows), exact.tobytes(), tuple(pivots))


@functools.lru_cache(maxsize=1 << 12)
def _interned_basis(flows: tuple[Flow, ...], matrix: bytes, pivots: tuple[int, ...]) -> Basis:
    """Equal bases are one object, so that all that is built on them is found in the caches."""
    return Basis(
        list(flows), np.frombuffer(matrix).reshape(len(flows), len(pivots)), [flows[row] for row in pivots]
    )


def _products(coefficients: np.ndarray) -> ProductSum:
    """Write a multilinear form as a short sum of products, with one combination for each of its axes.

    Each step of Gaussian elimination splits off a combination along the first axis. The rest is treated
    alike.
    """
    found: ProductSum = []
    rest = coefficients.reshape(len(coefficients), -1).copy()
    while (large := np.argwhere(abs(rest) > _ROUNDING)).size:
        row, column = large[0]
        left = rest[:, column] / rest[row, column]
        right = rest[row].copy()
        rest -= np.outer(left, right)
        combination = tuple(
            (int(n), _fraction(float(left[n]))) for n in np.flatnonzero(abs(left) > _ROUNDING)
        )
        if coefficients.ndim == 1:
            return [(float(right[0]), (combination,))]
        found += [
            (weight, (combination, *others))
            for weight, others in _products(right.reshape(coefficients.shape[1:]))
        ]
    return found


@functools.lru_cache(maxsize=1 << 12)
def _fraction(number: float) -> float:
    """Remove the rounding from a simple fraction, so that equal coefficients compare equal."""
    exact = float(Fraction(number).limit_denominator(_LARGEST_DENOMINATOR))
    return exact if abs(exact - number) < _FRACTION_TOLERANCE else number
