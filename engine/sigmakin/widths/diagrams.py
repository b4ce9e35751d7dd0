"""The Feynman diagrams of a decay, and the masses and vertices that they use at one parameter point."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sigmakin.errors import ProcessError
from sigmakin.model.model import ParameterPoint, Particle, Structure, Vertex, is_fermion
from sigmakin.model.restricted import Model
from sigmakin.process.currents import Current, Join, Recursion, VertexIndex, members
from sigmakin.process.diagrams import propagators
from sigmakin.process.lorentz import Monomial, momentum_count, normal_form
from sigmakin.process.selection import Selection
from sigmakin.widths.fields import form_factor_atoms

DecayProducts = tuple[int, ...]  # PDG codes
DecayDiagram = Join  # the parent's vertex, with a single join in every current below it
FeynmanRule = Mapping[Structure, Mapping[Monomial, complex]]  # a Lorentz polynomial for each colour structure


@functools.lru_cache(maxsize=8)
def _vertex_index(model: Model) -> VertexIndex:
    return VertexIndex(model.interactions)


class Theory:
    """A model with numbers: those of `point`, at a given α_s."""

    def __init__(self, model: Model, point: ParameterPoint, alpha_s: float) -> None:
        self.particles = model.interactions.particles
        self.index = _vertex_index(model)
        self.masses = {pdg: abs(point.masses.get(p.mass or "", 0.0)) for pdg, p in self.particles.items()}
        self._model, self._point, self._g_s = model, point, math.sqrt(4 * math.pi * alpha_s)
        self._rules: dict[int, FeynmanRule] = {}

    def signed_mass(self, particle: Particle) -> float:
        return self._point.masses.get(particle.mass or "", 0.0)

    def width(self, particle: Particle) -> float:
        """For the particle's propagator."""
        return self._point.masses.get(particle.width or "", 0.0)

    def threshold(self, products: Sequence[int]) -> float:
        return sum(self.masses[pdg] for pdg in products)

    def acts(self, vertex: Vertex) -> bool:
        return not self._model.vanishes(vertex, self._point)

    def strength(self, vertex: Vertex, energy: float) -> float:
        """Its coupling without dimension at that energy, with longitudinal states at their largest."""
        if vertex.unsupported:
            return math.inf
        legs = [self.particles[pdg] for pdg in vertex.particles]
        power = sum(1.5 if is_fermion(leg.spin) else 1 for leg in legs) - 4
        sizes = (
            abs(number) * energy ** (power + momentum_count(monomial))
            for polynomial in self.rule(vertex).values()
            for monomial, number in polynomial.items()
        )
        light = (leg for leg in legs if 0 < self.masses[leg.pdg] < energy)
        # Each vector index of a field gives one power of energy over mass.
        growth = math.prod((energy / self.masses[leg.pdg]) ** ((leg.spin - 1) // 2) for leg in light)
        return max(sizes, default=0) * growth

    def rule(self, vertex: Vertex) -> FeynmanRule:
        if id(vertex) not in self._rules:
            self._check_supported(vertex)
            rule: dict[Structure, dict[Monomial, complex]] = defaultdict(lambda: defaultdict(complex))
            for color, lorentz, name in vertex.terms:
                coupling = sum(value * self._g_s**n for n, value in self._point.couplings[name].items())
                form_factor = form_factor_atoms(self._model.interactions.form_factors.get(name), self._point)
                for monomial, number in normal_form(lorentz) if coupling else ():
                    rule[color][monomial + form_factor] += number * coupling
            self._rules[id(vertex)] = rule
        return self._rules[id(vertex)]

    def names(self, codes: Sequence[int]) -> str:
        return " ".join(self.particles[pdg].name for pdg in codes)

    def _check_supported(self, vertex: Vertex) -> None:
        if feature := vertex.unsupported:
            raise ProcessError(
                f"it needs a vertex of {self.names(vertex.particles)}: {feature} is not supported"
            )

    def mass_range(self, parent: int, products: DecayProducts, legs: int) -> tuple[float, float]:
        """The least and the greatest invariant mass of the products that `legs` has a bit for."""
        least = self.threshold([products[leg] for leg in members(legs)])
        return least, self.masses[parent] - self.threshold(products) + least

    def can_be_on_shell(self, parent: int, products: DecayProducts, propagator: Current) -> bool:
        least, greatest = self.mass_range(parent, products, propagator.legs)
        return least < self.masses[propagator.particle.pdg] < greatest


def decay_diagrams(
    theory: Theory, parent: int, products: DecayProducts, selection: Selection
) -> list[DecayDiagram]:
    """Those that `selection` keeps and whose couplings are not zero. Leg n is `products[n]`."""
    leaves = [Current(1 << leg, theory.particles[pdg]) for leg, pdg in enumerate(products)]
    trees = Recursion(theory.index, leaves, selection, [1] * len(leaves)).open_trees(parent)

    @functools.cache
    def apart(current: Current) -> list[Current]:
        return [replace(current, joins=[j]) for j in singly(current.joins)] if current.joins else [current]

    def singly(joins: Sequence[Join]) -> list[Join]:
        return [
            join._replace(parts=parts)
            for join in joins
            if theory.acts(join.vertex)
            for parts in itertools.product(*map(apart, join.parts))
        ]

    return singly([join for joins in selection.accept(trees).values() for join in joins])


def steps(parent: int, diagram: DecayDiagram) -> Iterator[tuple[int, Join]]:
    """Each vertex, with the particle that decays there."""
    yield parent, diagram
    for current in propagators(diagram):
        yield current.particle.pdg, current.joins[0]
