"""|M|² of a decay, averaged over the parent's spins and colours and summed over its products'."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.color import flows as color_flows
from sigmakin.color.flows import Flow
from sigmakin.color.overlaps import overlaps
from sigmakin.model.model import Particle, is_fermion
from sigmakin.process.currents import Current, Join, members
from sigmakin.process.lorentz import parity
from sigmakin.widths.diagrams import DecayDiagram, DecayProducts, Theory
from sigmakin.widths.fields import (
    NumericField,
    custom_propagated,
    probe,
    propagated,
    spin_states,
    vertex_value,
)


def squared_amplitudes(
    theory: Theory,
    parent: int,
    products: DecayProducts,
    groups: Sequence[Sequence[DecayDiagram]],
    momenta: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Of all diagrams together, and of each group alone. `momenta` goes by product, component and point."""
    currents = _Currents(theory, [theory.particles[pdg] for pdg in products], momenta)
    decaying = theory.particles[parent]
    states = list(currents.states(decaying, -momenta.sum(axis=0), axis=len(products)))

    def square(amplitudes: Mapping[Flow, Any]) -> np.ndarray:
        total, values = np.zeros(momenta.shape[-1]), list(amplitudes.values())
        for (i, j), overlap in np.ndenumerate(_overlaps(tuple(amplitudes))) if amplitudes else ():
            total += overlap * (values[i] * np.conj(values[j])).real.sum(axis=tuple(range(len(products) + 1)))
        return total / (decaying.spin * abs(decaying.color))

    parts = [_by_word(term for each in group for term in currents.joined(each, states)) for group in groups]
    alone = [square(part) for part in parts]
    return square(_by_word(term for part in parts for term in part.items())) if parts[1:] else alone[0], alone


_overlaps = functools.lru_cache(maxsize=1024)(overlaps)


def _by_word(terms: Iterable[tuple[Flow, Any]]) -> dict[Flow, Any]:
    sums: dict[Flow, Any] = {}
    for flow, value in terms:
        sums[flow] = sums[flow] + value if flow in sums else value
    return sums


class _Currents:
    """Arrays have an axis for the spin of each product, one for the parent's, and one for the points."""

    def __init__(self, theory: Theory, products: Sequence[Particle], momenta: np.ndarray) -> None:
        self._theory, self._products = theory, products
        self._dimensions = len(products) + 2
        self._known: dict[Current, dict[Flow, NumericField]] = {}
        self._momentum = functools.cache(lambda legs: momenta[members(legs)].sum(axis=0))

    def states(self, particle: Particle, momentum: np.ndarray, axis: int) -> np.ndarray:
        states = spin_states(particle.spin, self._theory.signed_mass(particle), momentum)
        return np.expand_dims(states, [1 + other for other in range(self._dimensions - 1) if other != axis])

    def joined(self, join: Join, remaining: NumericField) -> Iterator[tuple[Flow, Any]]:
        """The vertex's value for each colour flow, with the field `remaining` at its open slot."""
        rule = self._theory.rule(join.vertex)  # refuses what is not supported, before its parts are needed
        particles = [self._theory.particles[pdg] for pdg in join.vertex.particles]
        spins, colors = [p.spin for p in particles], tuple(p.color for p in particles)
        (open_slot,) = set(range(len(spins))) - set(join.vertex_legs)
        slots = [open_slot, *join.vertex_legs]

        def by_slot(items: Sequence[Any]) -> list[Any]:
            return [items[slots.index(slot)] for slot in range(len(slots))]

        flowing = [self._momentum(part.legs) for part in join.parts]
        momenta = by_slot([-sum(flowing), *flowing])
        # Spinors anticommute. A vertex has them in the order of its slots, a current in that of its legs.
        legs = [leg for part in join.parts for leg in members(part.legs)]
        sign = parity([slot for slot in slots if is_fermion(spins[slot])])
        sign *= parity([leg for leg in legs if is_fermion(self._products[leg].spin)])
        for choice in itertools.product(*(self._current(part).items() for part in join.parts)):
            flows, fields = zip(*choice, strict=True)
            for color, polynomial in rule.items():
                value = vertex_value(polynomial, spins, by_slot([remaining, *fields]), momenta)
                for phase, tensor in color_flows.vertex_tensors(color, colors):
                    for flow, weight in color_flows.join(tensor, join.vertex_legs, flows):
                        yield flow, value * (sign * phase * weight)

    def _current(self, current: Current) -> dict[Flow, NumericField]:
        if current not in self._known:
            self._known[current] = self._off_shell(current) if current.joins else self._external(current)
        return self._known[current]

    def _external(self, current: Current) -> dict[Flow, NumericField]:
        (leg,) = members(current.legs)
        ((flow, weight),) = color_flows.external(leg, current.particle.color)
        return {flow: list(weight * self.states(current.particle, self._momentum(1 << leg), axis=leg))}

    def _off_shell(self, current: Current) -> dict[Flow, NumericField]:
        particle, momentum = current.particle, self._momentum(current.legs)
        sources = _by_word(self.joined(current.joins[0], list(probe(particle.spin, self._dimensions))))
        if vertex := self._theory.index.interactions.propagator(particle, has_width=True):
            rule = self._theory.rule(vertex).values()
            return {flow: custom_propagated(rule, particle, momentum, own) for flow, own in sources.items()}
        mass, width = self._theory.signed_mass(particle), self._theory.width(particle)
        return {
            flow: propagated(particle.spin, mass, width, momentum, list(source))
            for flow, source in sources.items()
        }
