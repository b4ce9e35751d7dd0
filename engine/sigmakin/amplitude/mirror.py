"""Finds out whether reversing every helicity only conjugates the amplitudes, as in massless QCD and QED.

This takes a family's helicity amplitudes. If they have this mirror symmetry, half of the configurations need
no work. The identity is one between polynomials, so it is tested on random numbers in place of all fields,
momenta, denominators and couplings. No kinematics or parameter enters.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from sigmakin.amplitude.helicity_currents import Amplitudes, HelicityAxes, HelicityCurrent, is_chiral, needed
from sigmakin.fields.algebra import ZERO, Complex, Field
from sigmakin.fields.spins import COMPONENTS
from sigmakin.fields.wavefunctions import propagate
from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR_SPINOR
from sigmakin.process.currents import members
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient
from sigmakin.process.trees import Leg

# How closely a symmetry must hold: for each amplitude, and beside the largest one. Both lie far above
# rounding, and far below what random numbers give where there is no symmetry.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-9, 1e-13


def is_mirror_symmetric(axes: HelicityAxes, symbols: Symbols, amplitudes: Amplitudes) -> bool:
    """Whether each configuration's amplitudes are, up to one phase, the conjugates of its reverse's."""
    legs, configurations = axes.legs, amplitudes.configurations
    currents = needed(current for row in configurations.values() for current in row)
    if (
        not any(map(is_chiral, legs))
        or any(leg.particle.spin == FERMION and not is_chiral(leg) for leg in legs)
        or any({-helicity for helicity in leg.helicities} != set(leg.helicities) for leg in legs)
        or any(current.spin == VECTOR_SPINOR or current.form_factor for current in currents)
        or any(current.propagator and not _is_plain(current) for current in currents)
    ):
        return False
    point = _RandomPoint(legs, symbols)
    for configuration, row in configurations.items():
        reverse = tuple(state ^ is_chiral(leg) for state, leg in zip(configuration, legs, strict=True))
        image = configurations.get(reverse)
        if image is None:
            return False
        own, mirrored = point.amplitudes(row).conj(), point.amplitudes(image)
        overlap = np.vdot(own, mirrored)
        if not overlap:
            return False
        rotated = own * overlap / abs(overlap)
        if not np.allclose(rotated, mirrored, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE * abs(own).max()):
            return False
    return True


def first_half(legs: Sequence[Leg], amplitudes: Amplitudes) -> Amplitudes:
    """Keep the configurations in which the first massless fermion is in its first state."""
    first = next(number for number, leg in enumerate(legs) if is_chiral(leg))
    kept = {states: row for states, row in amplitudes.configurations.items() if states[first] == 0}
    return Amplitudes(kept, amplitudes.factor, mirrored=True)


def _is_plain(current: HelicityCurrent) -> bool:
    """Whether the propagator has no width, no polarisation, and no mass that mixes the chiralities."""
    assert current.propagator is not None
    pole = current.propagator.pole
    return not (pole.damped or pole.helicities or (current.spin == FERMION and pole.massive))


class _RandomPoint:
    """Evaluates helicity currents with random numbers in place of wavefunctions, momenta and couplings."""

    def __init__(self, legs: Sequence[Leg], symbols: Symbols) -> None:
        self._random = random = np.random.default_rng(0)
        self._momenta, self._externals = random.normal(size=(2, len(legs), 4))
        self._symbols = [self._number() + 1j * self._number() * (not symbol.is_real) for symbol in symbols]
        self._real = functools.cache(lambda name: self._number())
        self._field = functools.cache(self._evaluate)

    def _number(self) -> float:
        return float(self._random.uniform(0.5, 1.5))

    def amplitudes(self, row: Sequence[HelicityCurrent | None]) -> np.ndarray:
        values = [self._field(current)[0] if current else ZERO for current in row]
        return np.array([complex(value.re, value.im) for value in values])

    def _momentum(self, legs: int) -> Field:
        return [Complex(part) for part in self._momenta[members(legs)].sum(axis=0).tolist()]

    def _coefficient(self, coefficient: Coefficient) -> complex:
        symbols = math.prod(self._symbols[symbol] for symbol in coefficient.symbols)
        return coefficient.number * symbols * self._real("g_s") ** coefficient.power

    def _external(self, current: HelicityCurrent) -> Field:
        a, b, c, d = self._externals[current.legs.bit_length() - 1].tolist()
        if current.spin == TENSOR:
            return [Complex(self._real((current.legs, "part", n))) for n in range(COMPONENTS[TENSOR])]
        if current.spin != FERMION:
            return [Complex(1)] if current.spin == SCALAR else [Complex(part) for part in (a, b, c, d)]
        left, right = [Complex(a, b), Complex(c, d)], [Complex(-c, d), Complex(a, -b)]  # charge conjugates
        return [*left, ZERO, ZERO] if current.sparsity[0] else [ZERO, ZERO, *right]

    def _evaluate(self, current: HelicityCurrent) -> Field:
        """The field of a current, computed as `VertexSum` computes it."""
        if not current.terms:
            return self._external(current)
        total = [ZERO] * COMPONENTS[current.spin]
        for contraction, coefficients, operands in current.terms:
            first, *others = map(self._field, operands)
            momenta = {
                vertex_leg: self._momentum(operands[vertex_leg - 1].legs)
                for vertex_leg in contraction.momenta
            }
            for structure, coefficient in enumerate(coefficients):
                scaled = [part * self._coefficient(coefficient) for part in first]
                total = contraction.accumulate(total, structure, [scaled, *others], momenta)
        if not (propagator := current.propagator):
            return total
        denominator = Complex(self._real((current.legs, propagator.mass)))
        mass_term = Complex(self._real(propagator.mass)) if propagator.pole.massive else None
        return propagate(current.spin, total, self._momentum(current.legs), denominator, mass_term)
