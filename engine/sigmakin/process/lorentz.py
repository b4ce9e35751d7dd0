"""Lorentz structures in a normal form: polynomials in scalar products, determinants and spinor chains.

This takes a structure as a UFO model writes it, and gives a polynomial in which no index is left. Its
variables are called atoms. A leg, in this module, is one of the vertex's.

Every fermion is a column spinor, as if it were a Majorana particle (Denner et al., Nucl. Phys. B387 (1992)
467), and ψ̄ is the antisymmetric product with a column. A chain can therefore be read in either direction,
and no fermion flow is ever chosen. The coefficients treat the spinors as commuting numbers in the order of
their legs.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from sigmakin.model.model import Factor, Product, Structure
from sigmakin.process.dirac_lines import dirac_lines

# ("field", leg), ("momentum", leg), ("axis", μ), or ("index", leg) for the extra index of spin 3/2 and 2
SymbolicVector = tuple[str, Any]
Atom = tuple[Any, ...]  # ("dot", a, b), ("epsilon", a, b, c, d), ("chain", row, column, chirality, vectors)
Monomial = tuple[Atom, ...]
Polynomial = tuple[tuple[Monomial, complex], ...]

LEFT, RIGHT = 0, 1  # a chain's chirality is that of its column spinor
METRIC = (1, -1, -1, -1)
_ROUNDING = 1e-13  # a relative difference below this is taken for rounding
_LARGEST_DENOMINATOR = 4096  # of a simple fraction; a much larger one would fit irrational numbers too
_MATRICES = ("Gamma", "Gamma5", "ProjM", "ProjP", "Identity", "C")
_TENSOR_INDEX = 1000  # UFO numbers the two indices of a tensor on leg n as 1000 + n and 2000 + n


def parity(sequence: Sequence[Any]) -> int:
    """The sign of the permutation that sorts the sequence."""
    return -1 if sum(a > b for a, b in itertools.combinations(sequence, 2)) % 2 else 1


def snap(number: complex) -> complex:
    """Remove the rounding from a simple fraction, so that equal structures compare equal."""

    def part(x: float) -> float:
        fraction = float(Fraction(x).limit_denominator(_LARGEST_DENOMINATOR))
        return fraction if abs(fraction - x) <= _ROUNDING * abs(number) else x

    real, imaginary = number.real, number.imag
    return complex(real if real == round(real) else part(real), imaginary and part(imaginary))


def collect(terms: Iterator[tuple[Monomial, complex]]) -> Polynomial:
    """Add like terms and drop those that cancel."""
    total: dict[Monomial, complex] = defaultdict(complex)
    size: dict[Monomial, float] = defaultdict(float)
    for monomial, coefficient in terms:
        key = tuple(sorted(monomial))
        total[key] += coefficient
        size[key] += abs(coefficient)
    return tuple((key, total[key]) for key in sorted(total) if abs(total[key]) > _ROUNDING * size[key])


@functools.lru_cache(maxsize=4096)
def normal_form(structure: Structure) -> Polynomial:
    """A UFO Lorentz structure as a polynomial. Legs count from 0, and momenta are outgoing."""
    return collect(term for product in structure for term in _expand(product))


def _expand(product: Product) -> Iterator[tuple[Monomial, complex]]:
    """The terms of one product. An index that joins two γ or ε tensors is summed over the four axes."""
    coefficient, factors = _without_summed_metrics(product)
    atoms: list[Atom] = []
    bound: dict[int, SymbolicVector] = {}
    matrices = [factor for factor in factors if factor.name in _MATRICES]
    spinor_legs = {index for matrix in matrices for index in matrix.indices[-2:]}

    def on_leg(index: int) -> SymbolicVector:
        which, leg = divmod(index, _TENSOR_INDEX)
        return ("index" if which == 2 or leg in spinor_legs else "field", leg - 1)

    for name, indices in factors:
        if name == "Metric":
            atoms.append(_dot(*map(on_leg, indices)))
        elif name == "P":
            index = indices[0]
            momentum = ("momentum", indices[1] - 1)
            if index > 0 or index in bound:
                atoms.append(_dot(on_leg(index) if index > 0 else bound.pop(index), momentum))
            else:
                bound[index] = momentum
    tensors = [factor for factor in factors if factor.name not in ("Metric", "P")]
    used = {index for factor in tensors for index in _lorentz_indices(factor)}
    bound |= {index: on_leg(index) for index in used if index > 0}
    summed = sorted(used - bound.keys())
    for axes in itertools.product(range(4), repeat=len(summed)):
        vectors = bound | {index: ("axis", axis) for index, axis in zip(summed, axes, strict=True)}
        weight = coefficient * math.prod(METRIC[axis] for axis in axes)
        determinants = []
        for name, indices in tensors:
            if name == "Epsilon":
                sign, atom = _epsilon([vectors[index] for index in indices])
                weight *= sign
                determinants.append(atom)
        if weight:
            for chains, sign in _chains(matrices, vectors):
                yield (*atoms, *determinants, *chains), weight * sign


def _lorentz_indices(factor: Factor) -> tuple[int, ...]:
    return factor.indices[: {"Metric": 2, "P": 1, "Gamma": 1, "Epsilon": 4}.get(factor.name, 0)]


def _without_summed_metrics(product: Product) -> tuple[complex, list[Factor]]:
    coefficient = product.coefficient
    factors = list(product.factors)
    while summed := [factor for factor in factors if factor.name == "Metric" and min(factor.indices) < 0]:
        factors.remove(summed[0])
        old, new = sorted(summed[0].indices)
        coefficient *= 4 if old == new else 1
        for position, factor in enumerate(factors):
            renamed = tuple(new if index == old else index for index in _lorentz_indices(factor))
            factors[position] = Factor(factor.name, renamed + factor.indices[len(renamed) :])
    return coefficient, factors


def _chains(
    matrices: list[Factor], vectors: Mapping[int, SymbolicVector]
) -> Iterator[tuple[list[Atom], int]]:
    """The lines of Dirac matrices as atoms, for each choice of the chiralities that they end on."""
    lines = []
    ends = []
    for row, column, line, line_sign in dirac_lines(matrices):
        slashed = tuple(vectors[matrix.indices[0]] for matrix in line if matrix.name == "Gamma")
        signs = {c: line_sign * _projection(line[::-1], c) for c in (LEFT, RIGHT)}
        lines.append([(("chain", row - 1, column - 1, c, slashed), sign) for c, sign in signs.items()])
        ends += [row, column]
    for choice in itertools.product(*lines):
        if sign := parity(ends) * math.prod(sign for _, sign in choice):
            yield [atom for atom, _ in choice], sign


def _projection(right_to_left: list[Factor], chirality: int) -> int:
    """The factor, 0 or ±1, that a line's projectors and γ5 give to a spinor of that chirality."""
    sign = 1
    for name, _ in right_to_left:
        if name == "Gamma":
            chirality ^= 1
        else:
            sign *= {"ProjM": (1, 0), "ProjP": (0, 1), "Gamma5": (-1, 1), "Identity": (1, 1)}[name][chirality]
    return sign


def _dot(first: SymbolicVector, second: SymbolicVector) -> Atom:
    return ("dot", *sorted((first, second)))


def _epsilon(vectors: Sequence[SymbolicVector]) -> tuple[int, Atom]:
    return parity(vectors) if len(set(vectors)) == 4 else 0, ("epsilon", *sorted(vectors))


def vectors_of(atom: Atom) -> tuple[SymbolicVector, ...]:
    return atom[4] if atom[0] == "chain" else atom[1:]


def with_vectors(atom: Atom, vectors: Sequence[SymbolicVector]) -> Atom:
    return (*atom[:4], tuple(vectors)) if atom[0] == "chain" else (atom[0], *vectors)


def momentum_count(monomial: Monomial) -> int:
    return sum(kind == "momentum" for atom in monomial for kind, _ in vectors_of(atom))


def rename(polynomial: Polynomial, names: Sequence[int]) -> Polynomial:
    """Renumber leg k to `names[k]`. The momentum of the new leg 0 becomes minus the sum of the others."""

    def renamed_vector(vector: SymbolicVector) -> list[tuple[SymbolicVector, int]]:
        kind, leg = vector
        if kind == "momentum" and names[leg] == 0:
            return [(("momentum", other), -1) for other in range(1, len(names))]
        return [(vector if kind == "axis" else (kind, names[leg]), 1)]

    @functools.cache
    def renamed_atom(atom: Atom) -> list[tuple[Atom, int]]:
        options = []
        for choice in itertools.product(*map(renamed_vector, vectors_of(atom))):
            vectors = [vector for vector, _ in choice]
            if atom[0] == "chain":
                sign, new = _oriented(names[atom[1]], names[atom[2]], atom[3], tuple(vectors))
            else:
                sign, new = (1, _dot(*vectors)) if atom[0] == "dot" else _epsilon(vectors)
            options.append((new, sign * (-1) ** sum(factor < 0 for _, factor in choice)))
        return [option for option in options if option[1]]

    return collect(
        (tuple(atom for atom, _ in choice), coefficient * (-1) ** sum(sign < 0 for _, sign in choice))
        for monomial, coefficient in polynomial
        for choice in itertools.product(*map(renamed_atom, monomial))
    )


def _oriented(row: int, column: int, chirality: int, vectors: tuple[SymbolicVector, ...]) -> tuple[int, Atom]:
    """Turn a chain so that its lower leg is the row, by χ̄ a̸…z̸ ψ = −(−1)ⁿ ψ̄ z̸…a̸ χ. The sign comes first."""
    if row < column:
        return 1, ("chain", row, column, chirality, vectors)
    return -((-1) ** len(vectors)), ("chain", column, row, chirality ^ len(vectors) % 2, vectors[::-1])


def on_rows(monomial: Monomial, legs: Sequence[int]) -> Iterator[Monomial]:
    """Write out the sums over the extra indices of these legs. The field of a leg becomes (leg, row)."""
    for rows in itertools.product(range(4), repeat=len(legs)):
        row_of = dict(zip(legs, rows, strict=True))
        fields = {leg: (leg, row) for leg, row in row_of.items()}
        vectors: dict[SymbolicVector, SymbolicVector] = {
            ("field", leg): ("field", own) for leg, own in fields.items()
        }
        vectors |= {("index", leg): ("axis", row) for leg, row in row_of.items()}
        atoms = (with_vectors(atom, [vectors.get(v, v) for v in vectors_of(atom)]) for atom in monomial)
        yield tuple(
            ("chain", *(fields.get(end, end) for end in atom[1:3]), *atom[3:]) if atom[0] == "chain" else atom
            for atom in atoms
        )


def transposed(monomial: Monomial, leg: int) -> tuple[Monomial, int]:
    """The monomial with the two indices of the tensor on that leg exchanged, and the sign that this gives."""
    exchange = {("field", leg): ("index", leg), ("index", leg): ("field", leg)}
    atoms, sign = [], 1
    for atom in monomial:
        vectors = [exchange.get(vector, vector) for vector in vectors_of(atom)]
        if atom[0] == "epsilon":
            sign *= parity(vectors)
        atoms.append(with_vectors(atom, vectors if atom[0] == "chain" else sorted(vectors)))
    return tuple(sorted(atoms)), sign
