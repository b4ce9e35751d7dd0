"""External states, vertices and propagators on arrays, in the conventions of `process.lorentz`.

A field has one array for a scalar, and four for a vector (with an upper index) or a chiral spinor. Every
particle is outgoing, so a decaying one has a negative energy.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.model.model import FERMION, SCALAR
from sigmakin.process.lorentz import METRIC, Atom, Monomial, SymbolicVector, parity

NumericField = Sequence[Any] | np.ndarray  # of arrays that broadcast together, or of plain numbers

_PERMUTATIONS = [(order, parity(order)) for order in itertools.permutations(range(4))]


def dot(a: NumericField, b: NumericField) -> Any:
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


def _slash(v: NumericField, spinor: NumericField) -> NumericField:
    plus, minus, lower, upper = v[0] + v[3], v[0] - v[3], v[1] + 1j * v[2], v[1] - 1j * v[2]
    a, b, c, d = spinor
    return [minus * c - upper * d, plus * d - lower * c, plus * a + upper * b, lower * a + minus * b]


def _mass_minus_slash(mass: float, momentum: NumericField, spinor: NumericField) -> NumericField:
    return [mass * part - slashed for part, slashed in zip(spinor, _slash(momentum, spinor), strict=True)]


def spin_states(spin: int, mass: float, momentum: np.ndarray) -> np.ndarray:
    """A complete set, by component, state and point. Only sums over it are used, so any basis will do."""
    if spin == SCALAR:
        return np.ones((1, 1, 1))
    energy, space = abs(momentum[0]), momentum[1:] * np.sign(momentum[0])
    if spin == FERMION:
        # Spinors at rest, boosted. The sign picks u or v, and a negative mass exchanges the two.
        sign = -math.copysign(1, mass) * np.sign(momentum[0])
        up, down = np.eye(2)[:, :, None]
        at_rest = [up, down, sign * up, sign * down]
        return np.array(_mass_minus_slash(mass, momentum, at_rest)) / np.sqrt(2 * (energy + abs(mass)))
    if mass:
        boosted = np.eye(3)[:, :, None] + space[:, None] * space / (mass * (energy + mass))
        return np.concatenate([space[None] / mass, boosted])
    polar, azimuth = np.arctan2(np.hypot(space[0], space[1]), space[2]), np.arctan2(space[1], space[0])
    cos, sin, zero = np.cos(azimuth), np.sin(azimuth), np.zeros_like(energy)
    return np.array(
        [[zero, zero], [np.cos(polar) * cos, -sin], [np.cos(polar) * sin, cos], [-np.sin(polar), zero]]
    )


def vertex_value(
    polynomial: Mapping[Monomial, complex],
    spins: Sequence[int],
    fields: Sequence[NumericField],
    momenta: Sequence[NumericField],
) -> Any:
    """A Lorentz polynomial with a field and a momentum at every slot."""

    def vector(which: SymbolicVector) -> NumericField:
        kind, slot = which
        if kind == "axis":
            return [int(axis == slot) for axis in range(4)]
        return fields[slot] if kind == "field" else momenta[slot]

    @functools.cache
    def value(atom: Atom) -> Any:
        if atom[0] == "dot":
            return dot(vector(atom[1]), vector(atom[2]))
        if atom[0] == "epsilon":
            a, b, c, d = map(vector, atom[1:])
            return sum(sign * a[i] * b[j] * c[k] * d[m] for (i, j, k, m), sign in _PERMUTATIONS)
        _, row, column, chirality, slashed = atom
        spinor: NumericField = [part if n // 2 == chirality else 0 for n, part in enumerate(fields[column])]
        for each in reversed(slashed):
            spinor = _slash(vector(each), spinor)
        bar = fields[row]
        return bar[0] * spinor[1] - bar[1] * spinor[0] - bar[2] * spinor[3] + bar[3] * spinor[2]

    total = sum(math.prod(map(value, monomial), start=number) for monomial, number in polynomial.items())
    scalars = (field[0] for field, spin in zip(fields, spins, strict=True) if spin == SCALAR)
    return math.prod(scalars, start=total)


def probe(spin: int, dimensions: int) -> np.ndarray:
    """At a vertex's open slot, makes the first axis of `vertex_value` the components of the current."""
    if spin == SCALAR:
        matrix = np.ones((1, 1))
    elif spin == FERMION:
        matrix = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]])
    else:
        matrix = np.diag(METRIC)
    return matrix.reshape(matrix.shape + (1,) * dimensions)


def propagated(
    spin: int, mass: float, width: float, momentum: np.ndarray, source: NumericField
) -> NumericField:
    """In unitary gauge, with a fixed width."""
    factor = 1j / (dot(momentum, momentum) - mass**2 + 1j * abs(mass) * width)
    if spin == FERMION:
        source = _mass_minus_slash(mass, momentum, source)
    elif spin != SCALAR:
        along = dot(momentum, source) / mass**2 if mass else 0
        source = [along * p - part for part, p in zip(source, momentum, strict=True)]
    return [part * factor for part in source]
