"""|M|² of a decay, averaged over the parent's spins and colours and summed over its products'."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.model.model import FERMION, Particle
from sigmakin.process import color_words
from sigmakin.process.color_sum import overlaps
from sigmakin.process.color_words import OPEN, Word
from sigmakin.process.currents import Current, Join, members
from sigmakin.process.lorentz import parity
from sigmakin.widths.diagrams import Diagram, Products, Theory
from sigmakin.widths.fields import Field, probe, propagated, spin_states, vertex_value


def squared_amplitudes(
    theory: Theory,
    parent: int,
    products: Products,
    groups: Sequence[Sequence[Diagram]],
    momenta: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Of all diagrams together, and of each group alone. `momenta` goes by product, component and point."""
    currents = _Currents(theory, [theory.particles[pdg] for pdg in products], momenta)
    decaying = theory.particles[parent]
    states = list(currents.states(decaying, -momenta.sum(axis=0), axis=len(products)))

    def square(amplitudes: Mapping[Word, Any]) -> np.ndarray:
        total, values = np.zeros(momenta.shape[-1]), list(amplitudes.values())
        words = tuple(color_words.relabel(word, {OPEN: len(products)}) for word in amplitudes)
        for (i, j), overlap in np.ndenumerate(_overlaps(words)) if words else ():
            total += overlap * (values[i] * np.conj(values[j])).real.sum(axis=tuple(range(len(products) + 1)))
        return total / (decaying.spin * abs(decaying.color))

    parts = [_by_word(term for each in group for term in currents.joined(each, states)) for group in groups]
    alone = [square(part) for part in parts]
    return square(_by_word(term for part in parts for term in part.items())) if parts[1:] else alone[0], alone


_overlaps = functools.lru_cache(maxsize=1024)(overlaps)


def _by_word(terms: Iterable[tuple[Word, Any]]) -> dict[Word, Any]:
    sums: dict[Word, Any] = {}
    for word, value in terms:
        sums[word] = sums[word] + value if word in sums else value
    return sums


class _Currents:
    """Arrays have an axis for the spin of each product, one for the parent's, and one for the points."""

    def __init__(self, theory: Theory, products: Sequence[Particle], momenta: np.ndarray) -> None:
        self._theory, self._products = theory, products
        self._dimensions = len(products) + 2
        self._known: dict[Current, dict[Word, Field]] = {}
        self._momentum = functools.cache(lambda legs: momenta[members(legs)].sum(axis=0))

    def states(self, particle: Particle, momentum: np.ndarray, axis: int) -> np.ndarray:
        states = spin_states(particle.spin, self._theory.signed_mass(particle), momentum)
        return np.expand_dims(states, [1 + other for other in range(self._dimensions - 1) if other != axis])

    def joined(self, join: Join, remaining: Field) -> Iterator[tuple[Word, Any]]:
        """The vertex's value for each colour word, with the field `remaining` at its open slot."""
        particles = [self._theory.particles[pdg] for pdg in join.vertex.particles]
        spins, colors = [p.spin for p in particles], tuple(p.color for p in particles)
        (open_slot,) = set(range(len(spins))) - set(join.slots)
        slots = [open_slot, *join.slots]

        def by_slot(items: Sequence[Any]) -> list[Any]:
            return [items[slots.index(slot)] for slot in range(len(slots))]

        flowing = [self._momentum(part.legs) for part in join.parts]
        momenta = by_slot([-sum(flowing), *flowing])
        # Spinors anticommute. A vertex has them in the order of its slots, a current in that of its legs.
        legs = [leg for part in join.parts for leg in members(part.legs)]
        sign = parity([slot for slot in slots if spins[slot] == FERMION])
        sign *= parity([leg for leg in legs if self._products[leg].spin == FERMION])
        for choice in itertools.product(*(self._current(part).items() for part in join.parts)):
            words, fields = zip(*choice, strict=True)
            for color, polynomial in self._theory.rule(join.vertex).items():
                value = vertex_value(polynomial, spins, by_slot([remaining, *fields]), momenta)
                for phase, tensor in color_words.vertex_tensors(color, colors):
                    for word, weight in color_words.join(tensor, join.slots, words):
                        yield word, value * (sign * phase * weight)

    def _current(self, current: Current) -> dict[Word, Field]:
        if current not in self._known:
            self._known[current] = self._off_shell(current) if current.joins else self._external(current)
        return self._known[current]

    def _external(self, current: Current) -> dict[Word, Field]:
        (leg,) = members(current.legs)
        ((word, weight),) = color_words.external(leg, current.particle.color)
        return {word: list(weight * self.states(current.particle, self._momentum(1 << leg), axis=leg))}

    def _off_shell(self, current: Current) -> dict[Word, Field]:
        particle, momentum = current.particle, self._momentum(current.legs)
        sources = _by_word(self.joined(current.joins[0], list(probe(particle.spin, self._dimensions))))
        mass, width = self._theory.signed_mass(particle), self._theory.width(particle)
        return {
            word: propagated(particle.spin, mass, width, momentum, list(source))
            for word, source in sources.items()
        }
