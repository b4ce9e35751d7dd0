"""Which decays make up a particle's width. The rules are those of MadWidth (arXiv:1402.1178).

A diagram is left out if it only corrects a decay into fewer particles: if one of its propagators can be on
shell, or if it radiates a particle from a line that goes on.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sigmakin.errors import ComplexityError, ProcessError
from sigmakin.model.model import is_fermion
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import propagators
from sigmakin.process.selection import Selection
from sigmakin.widths.diagrams import DecayDiagram, DecayProducts, Theory, decay_diagrams, steps

PION_SCALE = 0.1  # GeV; a lighter propagator cannot give hadrons
# Two propagators off shell keep a four-body width below this share of the mass, times the square of the first
# coupling. Each costs Γ/(πm) or less, which is 3·10⁻³ for a strong decay, and the first decay 1/(8π).
_FOUR_BODY_CEILING = 1e-6
MAX_STATES = 500_000  # that the search for one particle's decays may try
MAX_DIAGRAMS = 20_000


class DecayChannel(NamedTuple):
    products: DecayProducts
    diagrams: list[DecayDiagram]
    # Those that start with a decay which is closed, or have one vertex. Others merely dress an open decay.
    leading: list[DecayDiagram]
    is_partial: bool  # whether other diagrams of this final state are left out


class DecayChannels:
    """The decays of one particle."""

    def __init__(self, theory: Theory, parent: int) -> None:
        self._theory, self._parent, self._mass = theory, parent, theory.masses[parent]
        self._splittings = _splittings(theory)
        self._selection = Selection(theory.index.interactions, ProcessDefinition((), ()), 0, False, ())
        self._states_tried = self._diagrams_drawn = 0
        self._states = functools.cache(self._find_states)
        for partner, *others in self._splittings[parent]:
            if not others:
                raise ProcessError(f"a vertex of two legs mixes it with {theory.names([partner])}")

    @functools.cached_property
    def unstable(self) -> set[int]:
        """The particles that some chain of vertices, on shell or not, takes to lighter ones."""
        masses = self._theory.masses
        lightest, changed = dict(masses), True
        while changed:
            changed = False
            for pdg, options in self._splittings.items():
                for products in options if lightest[pdg] else ():
                    if (total := sum(lightest[product] for product in products)) < lightest[pdg]:
                        lightest[pdg], changed = total, True
        return {pdg for pdg, mass in masses.items() if lightest[pdg] < mass}

    def with_products(self, count: int, negligible: float = 0.0) -> Iterator[DecayChannel]:
        """Four-body decays come in thousands, so those certainly below `negligible` GeV are not drawn."""
        starts = tuple(self._splittings[self._parent])
        if count == 4:
            starts = tuple(start for start in starts if self._four_body_ceiling(start) >= negligible)
        for products in sorted(self._states(count, starts)):
            if self._is_open(products) and not self._is_radiative(products):
                channel = self._channel(products)
                if channel.diagrams:
                    yield channel

    def _is_open(self, products: Sequence[int]) -> bool:
        return self._theory.threshold(products) < self._mass

    def _four_body_ceiling(self, start: DecayProducts) -> float:
        """For the decays whose first vertex gives `start`, in GeV."""
        theory = self._theory
        if len(start) < 4 and self._is_open(start):
            return -1.0  # these only dress the decay into `start`
        vertices = (v for v, p in theory.index.open[start] if p.pdg == self._parent and theory.acts(v))
        strength = max(theory.strength(vertex, self._mass) for vertex in vertices)
        distance = max(1, theory.threshold(start) / self._mass)
        return _FOUR_BODY_CEILING * self._mass * (strength / distance) ** 2

    def _find_states(self, count: int, starts: tuple[DecayProducts, ...]) -> set[DecayProducts]:
        """The sets of `count` particles that follow from the first decays `starts`."""
        states = {products for products in starts if len(products) == count}
        for fewer in range(2, count):
            for state in self._states(fewer, starts):
                if count == 3 or not self._is_open(state):
                    states.update(self._extended(state, count))
        return states

    def _extended(self, state: DecayProducts, count: int) -> Iterator[DecayProducts]:
        """With one particle replaced by its products."""
        theory, is_open = self._theory, self._is_open(state)
        for position, pdg in enumerate(state):
            rest = state[:position] + state[position + 1 :]
            room = self._mass - theory.threshold(rest)
            for products in self._splittings[pdg] if pdg in self.unstable else ():
                threshold = theory.threshold(products)
                if threshold >= room and (is_open or count > 3):
                    break
                self._states_tried += 1
                if self._states_tried > MAX_STATES:
                    raise ComplexityError(f"it has more than {MAX_STATES:,} final states to consider")
                if len(rest) + len(products) == count and not (is_open and threshold < theory.masses[pdg]):
                    yield tuple(sorted(rest + products))

    def _is_radiative(self, products: DecayProducts) -> bool:
        """Whether it is another decay with a photon or a gluon added, which diverges when that is soft."""
        starts = tuple(self._splittings[self._parent])
        return len(products) > 2 and any(
            products[:n] + products[n + 1 :] in self._states(len(products) - 1, starts)
            for n, pdg in enumerate(products)
            if not self._theory.masses[pdg] and not is_fermion(self._theory.particles[pdg].spin)
        )

    def _channel(self, products: DecayProducts) -> DecayChannel:
        drawn = decay_diagrams(self._theory, self._parent, products, self._selection)
        self._diagrams_drawn += len(drawn)
        if self._diagrams_drawn > MAX_DIAGRAMS:
            raise ComplexityError(f"its decays have more than {MAX_DIAGRAMS:,} diagrams")
        kept, left_out = [], set()
        for diagram in drawn:
            if self._is_new_decay(products, diagram):
                kept.append(diagram)
            else:
                left_out.add(self._orders(diagram))
        # Gauge invariance ties a contact vertex to the diagrams of its own order. Alone it is too large.
        kept = [diagram for diagram in kept if propagators(diagram) or self._orders(diagram) not in left_out]
        leading = [diagram for diagram in kept if self._is_leading(products, diagram)]
        return DecayChannel(products, kept, leading, len(kept) < len(drawn))

    def _is_new_decay(self, products: DecayProducts, diagram: DecayDiagram) -> bool:
        theory = self._theory
        for pdg, join in steps(self._parent, diagram):
            if _radiates(pdg, [part.particle.pdg for part in join.parts]):
                return False
        for current in propagators(diagram):
            particle, parts = current.particle, current.joins[0].parts
            if particle.pdg not in self.unstable or theory.can_be_on_shell(self._parent, products, current):
                return False
            _, greatest = theory.mass_range(self._parent, products, current.legs)
            if greatest < PION_SCALE and any(each.particle.color != 1 for each in (current, *parts)):
                return False
        return len(products) < 4 or self._is_leading(products, diagram)

    def _is_leading(self, products: DecayProducts, diagram: DecayDiagram) -> bool:
        theory = self._theory
        return all(
            theory.masses[current.particle.pdg] >= theory.mass_range(self._parent, products, current.legs)[1]
            for current in propagators(diagram)
        )

    def _orders(self, diagram: DecayDiagram) -> frozenset[tuple[str, int]]:
        total: dict[str, int] = defaultdict(int)
        for _, join in steps(self._parent, diagram):
            for name, power in join.vertex.orders:
                total[name] += power
        return frozenset(total.items())


def _radiates(pdg: int, products: Sequence[int]) -> bool:
    return pdg in products or -pdg in products


def _splittings(theory: Theory) -> dict[int, list[DecayProducts]]:
    """What each particle turns into at one vertex, lightest first, without radiation."""
    found: dict[int, set[DecayProducts]] = {pdg: set() for pdg in theory.particles}
    for products, options in theory.index.open.items():
        for vertex, particle in options:
            if not _radiates(particle.pdg, products) and theory.acts(vertex):
                found[particle.pdg].add(products)
    return {pdg: sorted(sorted(options), key=theory.threshold) for pdg, options in found.items()}
