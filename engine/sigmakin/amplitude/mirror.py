"""Finds out whether reversing every helicity only conjugates the amplitudes, as in massless QCD and QED.

Half of the sectors then need no work. The identity is one between polynomials, so it is tested on random
numbers in place of all fields, momenta, denominators and couplings: no kinematics or parameter enters.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from sigmakin.amplitude.algebra import ZERO, Complex, Field
from sigmakin.amplitude.wavefunctions import propagate
from sigmakin.amplitude.waves import Amplitudes, Axes, Wave, is_chiral, needed
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.process.currents import members
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient
from sigmakin.process.trees import Leg


def is_mirror_symmetric(axes: Axes, symbols: Symbols, amplitudes: Amplitudes) -> bool:
    legs, sectors = axes.legs, amplitudes.sectors
    waves = needed(wave for row in sectors.values() for wave in row)
    if (
        not any(map(is_chiral, legs))
        or any(leg.particle.spin == FERMION and not is_chiral(leg) for leg in legs)
        or any({-helicity for helicity in leg.helicities} != set(leg.helicities) for leg in legs)
        or any(wave.propagator and not _is_plain(wave) for wave in waves)
    ):
        return False
    probe = _Probe(legs, symbols)
    for sector, row in sectors.items():
        image = sectors.get(tuple(state ^ is_chiral(leg) for state, leg in zip(sector, legs, strict=True)))
        if image is None:
            return False
        own, mirrored = probe.amplitudes(row).conj(), probe.amplitudes(image)
        overlap = np.vdot(own, mirrored)
        if not overlap or not np.allclose(
            own * overlap / abs(overlap), mirrored, 1e-9, 1e-13 * abs(own).max()
        ):
            return False
    return True


def first_half(legs: Sequence[Leg], amplitudes: Amplitudes) -> Amplitudes:
    leg = next(number for number, leg in enumerate(legs) if is_chiral(leg))
    return Amplitudes(
        {s: row for s, row in amplitudes.sectors.items() if not s[leg]}, amplitudes.factor, True
    )


def _is_plain(wave: Wave) -> bool:
    """Without a width, a polarisation, or a mass that would mix the chiralities."""
    assert wave.propagator is not None
    pole = wave.propagator.pole
    return not (pole.damped or pole.helicities or (wave.spin == FERMION and pole.massive))


class _Probe:
    def __init__(self, legs: Sequence[Leg], symbols: Symbols) -> None:
        self._random = random = np.random.default_rng(0)
        self._momenta, self._externals = random.normal(size=(2, len(legs), 4))
        self._symbols = [self._number() + 1j * self._number() * (not symbol.is_real) for symbol in symbols]
        self._real = functools.cache(lambda name: self._number())
        self._field = functools.cache(self._evaluate)

    def _number(self) -> float:
        return float(self._random.uniform(0.5, 1.5))

    def amplitudes(self, row: Sequence[Wave | None]) -> np.ndarray:
        values = [self._field(wave)[0] if wave else ZERO for wave in row]
        return np.array([complex(value.re, value.im) for value in values])

    def _momentum(self, legs: int) -> Field:
        return [Complex(part) for part in self._momenta[members(legs)].sum(axis=0).tolist()]

    def _coefficient(self, coefficient: Coefficient) -> complex:
        symbols = math.prod(self._symbols[symbol] for symbol in coefficient.symbols)
        return coefficient.number * symbols * self._real("g_s") ** coefficient.power

    def _external(self, wave: Wave) -> Field:
        a, b, c, d = self._externals[wave.legs.bit_length() - 1].tolist()
        if wave.spin != FERMION:
            return [Complex(1)] if wave.spin == SCALAR else [Complex(part) for part in (a, b, c, d)]
        left, right = [Complex(a, b), Complex(c, d)], [Complex(-c, d), Complex(a, -b)]  # charge conjugates
        return [*left, ZERO, ZERO] if wave.pattern[0] else [ZERO, ZERO, *right]

    def _evaluate(self, wave: Wave) -> Field:
        if not wave.terms:
            return self._external(wave)
        total = [ZERO] * (1 if wave.spin == SCALAR else 4)
        for contraction, coefficients, operands in wave.terms:
            first, *others = map(self._field, operands)
            momenta = {slot: self._momentum(operands[slot - 1].legs) for slot in contraction.momenta}
            for block, coefficient in enumerate(coefficients):
                scaled = [part * self._coefficient(coefficient) for part in first]
                total = contraction.accumulate(total, block, [scaled, *others], momenta)
        if not (propagator := wave.propagator):
            return total
        denominator = Complex(self._real((wave.legs, propagator.mass)))
        mass_term = self._real(propagator.mass) if propagator.pole.massive else None
        return propagate(wave.spin, total, self._momentum(wave.legs), denominator, mass_term)
