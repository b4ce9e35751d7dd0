"""Splits each current into the fewest colour components, and writes each component as a sum of products.

Linear relations among a current's flows (reflection, Kleiss–Kuijf, the 1/N terms) are found numerically, so
none is special to QCD. Only independent flows are computed at vertices; the others are sums of those.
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

MAX_COMPONENTS = 1000
Combination = tuple[tuple[int, float], ...]  # of a current's components; the first coefficient is 1
_ROUNDING = 1e-9  # exact coefficients are fractions with small denominators


@dataclass(eq=False)
class Basis:
    """The current is Σ flow × `matrix[flow, component]` × component, and a component is its pivot's
    coefficient.
    """

    flows: list[Flow]
    matrix: np.ndarray
    pivots: list[Flow]


class Attachment(NamedTuple):
    """One colour structure of a vertex, with what is attached to it."""

    tensor: Tensor
    slots: tuple[int, ...]
    parts: tuple[Basis, ...]


Products = list[tuple[float, tuple[Combination, ...]]]


@functools.lru_cache(maxsize=1 << 14)
def basis_of(tensor: Tensor) -> Basis:
    """The one component of an external leg, or of any current that is proportional to one flow."""
    ((flow, weight),) = tensor
    return Basis([flow], np.array([[weight]]), [flow])


@functools.lru_cache(maxsize=1 << 12)
def decompose(attachments: tuple[Attachment, ...]) -> tuple[Basis, list[dict[Attachment, Products]]]:
    """The basis of the sum of the attachments, and for each component the products that each attachment gives it."""
    entries: dict[Flow, list[tuple[int, float, tuple[int, ...]]]] = defaultdict(list)
    for number, (tensor, slots, parts) in enumerate(attachments):
        for rows in itertools.product(*(range(len(part.flows)) for part in parts)):
            for flow, weight in join(
                tensor, slots, tuple(p.flows[r] for p, r in zip(parts, rows, strict=True))
            ):
                entries[flow].append((number, weight, rows))
    flows = sorted(entries, key=lambda flow: (len(paths := lines(flow)), paths))
    if len(flows) == 1 and all(
        part.matrix.size == 1 for attachment in attachments for part in attachment.parts
    ):
        basis = basis_of(((flows[0], 1.0),))
    else:
        basis = _independent(flows, entries, attachments)

    components = []
    for pivot in basis.pivots:
        dense: dict[int, np.ndarray] = {}
        for number, weight, rows in entries[pivot]:
            factors = [part.matrix[row] for part, row in zip(attachments[number].parts, rows, strict=True)]
            dense[number] = dense.get(number, 0) + weight * functools.reduce(np.multiply.outer, factors)
        components.append(
            {attachments[number]: _products(coefficients) for number, coefficients in dense.items()}
        )
    return basis, components


def sparsened(
    basis: Basis, components: list[dict[Attachment, Products]]
) -> tuple[Basis, list[dict[Attachment, Products]]]:
    """Subtract components from one another while that leaves fewer products, as Fierz's 1/N terms often
    allow.
    """
    rows = [
        {(attachment, operands): w for attachment, products in own.items() for w, operands in products}
        for own in components
    ]
    matrix, improved = basis.matrix.copy(), True
    while improved:
        improved = False
        holders = defaultdict(list)
        for number, row in enumerate(rows):
            for key in row:
                holders[key].append(number)
        for i, j in dict.fromkeys(
            pair for shared in holders.values() for pair in itertools.permutations(shared, 2)
        ):
            ratios = Counter(
                _fraction(rows[i][key] / weight) for key, weight in rows[j].items() if key in rows[i]
            )
            ratio, cancelled = ratios.most_common(1)[0] if ratios else (0, 0)
            if cancelled > len(rows[j]) - ratios.total():
                difference = {
                    key: rows[i].get(key, 0) - ratio * rows[j].get(key, 0) for key in rows[i] | rows[j]
                }
                rows[i] = {
                    key: _fraction(weight) for key, weight in difference.items() if abs(weight) > _ROUNDING
                }
                matrix[:, j] += ratio * matrix[:, i]
                improved = True
    sparse: list[dict[Attachment, Products]] = [defaultdict(list) for _ in rows]
    for own, row in zip(sparse, rows, strict=True):
        for (attachment, operands), weight in row.items():
            own[attachment].append((weight, operands))
    return Basis(basis.flows, np.where(abs(matrix) > _ROUNDING, matrix, 0), basis.pivots), sparse


def _independent(
    flows: list[Flow],
    entries: dict[Flow, list[tuple[int, float, tuple[int, ...]]]],
    attachments: tuple[Attachment, ...],
) -> Basis:
    """Give every part random components, and see which flows' values follow from those of earlier flows."""
    samples = min(len(flows), MAX_COMPONENTS) + 24
    random = np.random.default_rng(0)
    draws = [
        [part.matrix @ random.normal(size=(len(part.pivots), samples)) for part in s.parts]
        for s in attachments
    ]
    values = np.zeros((len(flows), samples))
    for value, flow in zip(values, flows, strict=True):
        for number, weight, rows in entries[flow]:
            value += (
                functools.reduce(
                    np.multiply, (draw[row] for draw, row in zip(draws[number], rows, strict=True))
                )
                * weight
            )
    present = np.flatnonzero(np.linalg.norm(values, axis=1) > _ROUNDING)
    flows, values = [flows[row] for row in present], values[present]

    pivots: list[int] = []
    spanned = np.zeros((samples, samples))
    for row, value in enumerate(values):
        rest = value - (spanned[: len(pivots)] @ value) @ spanned[: len(pivots)]
        if (length := np.linalg.norm(rest)) > 1e-6 * np.linalg.norm(value):
            spanned[len(pivots)] = rest / length
            pivots.append(row)
            if len(pivots) > MAX_COMPONENTS:
                raise ComplexityError(
                    f"the process has more than {MAX_COMPONENTS} independent colour structures"
                )
    if len(pivots) == len(flows):
        return _shared(tuple(flows), np.eye(len(flows)).tobytes(), tuple(pivots))
    matrix = np.linalg.lstsq(values[pivots].T, values.T)[0].T
    rounded, where = np.unique(matrix.round(8), return_inverse=True)
    exact = np.array([float(Fraction(x).limit_denominator(5000)) for x in rounded])[where].reshape(
        matrix.shape
    )
    if abs(exact - matrix).max() > _ROUNDING:
        raise CompilerError("a relation among colour structures is not a simple fraction")
    return _shared(tuple(flows), exact.tobytes(), tuple(pivots))


@functools.lru_cache(maxsize=1 << 12)
def _shared(flows: tuple[Flow, ...], matrix: bytes, pivots: tuple[int, ...]) -> Basis:
    """Equal bases are one object, so that all that is built on them is found in the caches."""
    return Basis(
        list(flows), np.frombuffer(matrix).reshape(len(flows), len(pivots)), [flows[row] for row in pivots]
    )


def _products(coefficients: np.ndarray) -> Products:
    """Write a multilinear form as a short sum of products of combinations, by cross elimination."""
    found: Products = []
    rest = coefficients.reshape(len(coefficients), -1).copy()
    while (large := np.argwhere(abs(rest) > _ROUNDING)).size:
        row, column = large[0]
        left, right = rest[:, column] / rest[row, column], rest[row].copy()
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
    exact = float(Fraction(number).limit_denominator(5000))
    return exact if abs(exact - number) < 1e-13 else number
