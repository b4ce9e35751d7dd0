"""Partial widths by Gauss quadrature over a cascade of two-body decays. No random number is drawn.

Diagrams with poles in the same invariant masses share a cascade, whose nodes crowd around those poles.
Each cascade integrates the share of |M|² that its own diagrams account for, as a channel of MadEvent does.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.process.currents import members
from sigmakin.process.diagrams import propagators
from sigmakin.widths.amplitudes import squared_amplitudes
from sigmakin.widths.diagrams import DecayDiagram, DecayProducts, Theory
from sigmakin.widths.fields import NumericField

MOST_PRODUCTS = 4
_POINTS_AT_ONCE = 1024  # bounds the memory that amplitudes take
_NARROWEST = 1e-10  # a pole's least m·Γ, as a share of the parent's squared mass


class Resolution(NamedTuple):
    masses: int  # nodes for an invariant mass that is far from any pole; a pole adds to them
    angles: int


# By the number of products. An estimate is good to a few tens of percent; the other to 10⁻³ for three
# products and a few percent for four.
ESTIMATE = {2: Resolution(1, 1), 3: Resolution(4, 3), 4: Resolution(3, 2)}
PRECISE = {2: Resolution(1, 1), 3: Resolution(20, 20), 4: Resolution(7, 4)}


class ResonancePeak(NamedTuple):
    position: float  # m²
    breadth: float  # m·Γ


Poles = Mapping[int, ResonancePeak]  # by the set of products that a propagator decays to, with a bit for each


def partial_width(
    theory: Theory,
    parent: int,
    products: DecayProducts,
    diagrams: Sequence[DecayDiagram],
    resolutions: Mapping[int, Resolution] = PRECISE,
) -> float:
    """In GeV, for a decay that is open."""
    mass, total = theory.masses[parent], 0.0
    poles, groups = zip(*_grouped(theory, parent, products, diagrams), strict=True)
    for own, near in enumerate(poles):
        cascade = _Cascade(mass, [theory.masses[pdg] for pdg in products], near, resolutions[len(products)])
        for start in range(0, len(cascade.weights), _POINTS_AT_ONCE):
            rows = slice(start, start + _POINTS_AT_ONCE)
            whole, alone = squared_amplitudes(theory, parent, products, groups, cascade.momenta[:, :, rows])
            share = alone[own] / np.maximum(sum(alone), np.finfo(float).tiny)
            total += math.fsum(whole * share * cascade.weights[rows])
    return total / (2 * mass * math.prod(map(math.factorial, Counter(products).values())))


def _grouped(
    theory: Theory, parent: int, products: DecayProducts, diagrams: Sequence[DecayDiagram]
) -> list[tuple[Poles, list[DecayDiagram]]]:
    """Each cascade's poles and diagrams. A resonance has its own; of other poles the nearest counts."""
    narrowest = _NARROWEST * theory.masses[parent] ** 2
    groups: dict[object, list[DecayDiagram]] = defaultdict(list)
    nearest: dict[object, dict[int, tuple[float, ResonancePeak]]] = {}
    for diagram in diagrams:
        near = {}
        for current in propagators(diagram):
            mass = theory.masses[current.particle.pdg]
            least, greatest = (limit**2 for limit in theory.mass_range(parent, products, current.legs))
            distance = max(least - mass**2, mass**2 - greatest)
            if distance < greatest - least:  # a pole further off is smooth enough for any cascade
                breadth = max(mass * theory.width(current.particle), narrowest)
                near[current.legs] = distance, ResonancePeak(mass**2, breadth)
        key = frozenset((legs, distance < 0 and pole) for legs, (distance, pole) in near.items())
        groups[key].append(diagram)
        nearest[key] = {legs: min(near[legs], nearest.get(key, near)[legs]) for legs in near}
    return [({legs: pole for legs, (_, pole) in nearest[key].items()}, groups[key]) for key in groups]


class _Cascade:
    """The nodes of one cascade: `momenta` in the parent's frame, and `weights` that sum to its volume."""

    def __init__(self, mass: float, masses: Sequence[float], poles: Poles, resolution: Resolution) -> None:
        self._masses, self._poles, self._resolution = masses, poles, resolution
        self.weights = np.ones(1)
        everything = (1 << len(masses)) - 1
        # Each new variable multiplies the points. Arrays stay small until the end, by broadcasting.
        self._axes = 0
        self._leaves: dict[int, NumericField] = {}
        self._decay(everything, np.array(mass), [mass, 0.0, 0.0, 0.0], angles=0)
        shape = self.weights.shape
        self.momenta = np.array(
            [[np.broadcast_to(part, shape).ravel() for part in self._leaves[n]] for n in range(len(masses))]
        )
        self.weights = self.weights.ravel()

    def _decay(self, legs: int, mass: np.ndarray, momentum: NumericField, angles: int) -> int:
        """Splits `legs` in two. The first split needs no angle and the second one, since |M|² is isotropic.

        Returns how many angles the next split needs.
        """
        if legs.bit_count() == 1:
            self._leaves[legs.bit_length() - 1] = momentum
            return angles
        inner = [part for part in self._poles if part & legs == part != legs]
        first = max(inner, key=int.bit_count, default=legs & -legs)
        second = legs ^ first
        first_mass = self._mass(first, mass - self._threshold(second))
        second_mass = self._mass(second, mass - first_mass)
        gaps = (mass**2 - (first_mass + second_mass) ** 2) * (mass**2 - (first_mass - second_mass) ** 2)
        length = np.sqrt(np.maximum(gaps, 0)) / (2 * mass)
        self.weights = self.weights * length / (4 * math.pi * mass)
        count = self._resolution.angles
        cos = 2 * self._variable(*_gauss(count)) - 1 if angles > 0 else 1.0
        turns = (np.arange(count) + 0.25) / count, np.ones(count) / count
        azimuth = 2 * math.pi * self._variable(*turns) if angles > 1 else 0.0
        sin = np.sqrt(1 - cos**2)
        space = [length * sin * np.cos(azimuth), length * sin * np.sin(azimuth), length * cos]
        angles += 1
        for part, own, sign in ((first, first_mass, 1), (second, second_mass, -1)):
            at_rest = [np.hypot(own, length), *(sign * component for component in space)]
            angles = self._decay(part, own, _boosted(at_rest, momentum, mass), angles)
        return angles

    def _threshold(self, legs: int) -> float:
        return sum(self._masses[leg] for leg in members(legs))

    def _mass(self, legs: int, greatest: np.ndarray) -> np.ndarray:
        """An invariant mass, with nodes that are even in the logarithm of the distance from its pole."""
        least = self._threshold(legs)
        if legs.bit_count() == 1:
            return np.array(least)
        position, breadth = self._poles.get(legs, ResonancePeak(0.0, float(np.max(greatest)) ** 2))
        low, high = (np.arcsinh((limit**2 - position) / breadth) for limit in (least, greatest))
        nodes, weights = _gauss(round(self._resolution.masses * (1 + np.max(high - low) / 4)))
        # The sine takes out the square roots with which phase space opens and closes.
        share = self._variable(
            np.sin(nodes * math.pi / 2) ** 2, weights * np.sin(nodes * math.pi) * math.pi / 2
        )
        y = low + (high - low) * share
        self.weights = self.weights * (high - low) * breadth * np.cosh(y) / (2 * math.pi)
        # sinh y − sinh(low), without the cancellation that a distant pole would bring.
        return np.sqrt(least**2 + 2 * breadth * np.cosh((y + low) / 2) * np.sinh((high - low) * share / 2))

    def _variable(self, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shape = (-1,) + (1,) * self._axes
        self._axes += 1
        self.weights = self.weights * weights.reshape(shape)
        return nodes.reshape(shape)


@functools.cache
def _gauss(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def _boosted(at_rest: NumericField, frame: NumericField, mass: np.ndarray) -> list[np.ndarray]:
    energy = sum(a * b for a, b in zip(at_rest, frame, strict=True)) / mass
    factor = (at_rest[0] + energy) / (frame[0] + mass)
    return [energy, *(own + factor * along for own, along in zip(at_rest[1:], frame[1:], strict=True))]
