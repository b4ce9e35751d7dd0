"""Feynman rules in the compiler's form: sums of colour tensor × Lorentz polynomial × coefficient.

This takes a model's vertices and gives their rules, with a symbol for each number that depends on the
parameters. So kernels depend on whether a coupling is constant, real or imaginary, and never on its value.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sigmakin.color.flows import Tensor, vertex_tensors
from sigmakin.model.model import Interactions, ParameterPoint, Vertex, VertexTerm, is_fermion
from sigmakin.model.source import FormFactor
from sigmakin.process.lorentz import Monomial, Polynomial, momentum_count, normal_form, snap
from sigmakin.process.trees import UNIT, VACUUM

_TOLERANCE = 1e-14  # what rounding leaves of an imaginary part that is really zero
_CANCELLED = 1e-13  # a smaller weight of a coupling is what is left of terms that cancel
CouplingSum = tuple[tuple[str, complex], ...]  # a linear combination of couplings


class Trait(NamedTuple):
    """What is known of a coupling whatever the parameters are."""

    phase: complex | None  # 1 or i, if the coupling is always that times a real number
    constant: complex | None  # its value, if no parameter changes it


Traits = Mapping[str, Mapping[int, Trait]]  # by coupling and power of g_s


def coupling_traits(points: Sequence[ParameterPoint]) -> Traits:
    """The traits that hold at all these points.

    The points should be generic ones, together with the caller's own in case that is special.
    """

    def trait(values: list[complex]) -> Trait:
        phases = [
            phase for phase in (1, 1j) if all(abs((v / phase).imag) <= _TOLERANCE * abs(v) for v in values)
        ]
        is_constant = all(abs(value - values[0]) <= _TOLERANCE * abs(values[0]) for value in values)
        return Trait(phases[0] if phases else None, values[0] if is_constant else None)

    return {
        name: {power: trait([complex(point.couplings[name][power]) for point in points]) for power in powers}
        for name, powers in points[0].couplings.items()
    }


class Symbol(NamedTuple):
    """A number that depends on the parameters: one power of g_s in a combination of couplings."""

    form: CouplingSum
    power: int
    dimension: int  # of mass
    is_real: bool

    def value(self, point: ParameterPoint) -> complex:
        total = sum(weight * point.couplings[name][self.power] for name, weight in self.form)
        return total.real if self.is_real else total


class Mass(NamedTuple):
    """A mass, a width or a form factor's number, which a subprocess lists among its symbols."""

    name: str
    dimension: int = 1
    is_real: bool = True

    def value(self, point: ParameterPoint) -> complex:
        return point.masses[self.name]


class Coefficient(NamedTuple):
    """number × Π symbols × g_s ** power. A symbol is given by its place in the subprocess's list."""

    number: complex
    symbols: tuple[int, ...] = ()
    power: int = 0

    def times(self, other: "Coefficient") -> "Coefficient":
        symbols = tuple(sorted(self.symbols + other.symbols)) if other.symbols else self.symbols
        return Coefficient(self.number * other.number, symbols, self.power + other.power)

    def scaled(self, number: complex) -> "Coefficient":
        return Coefficient(self.number * number, self.symbols, self.power)

    def over(self, divisor: "Coefficient") -> "Coefficient":
        symbols = list(self.symbols)
        for symbol in divisor.symbols:
            symbols.remove(symbol)
        return Coefficient(snap(self.number / divisor.number), tuple(symbols), self.power - divisor.power)


def common_factor(coefficients: Iterable[Coefficient]) -> Coefficient:
    """The factor to take out of a sum with these coefficients.

    It leaves as many of them as possible at ±1. It holds only symbols that all of them have, since a symbol
    may be zero and cannot be divided by.
    """
    everything = list(coefficients)
    first, *others = everything
    if not others:
        return first
    shared = Counter(first.symbols)
    for symbols in {other.symbols for other in others} if shared else ():
        shared &= Counter(symbols)
    sizes = [round(math.log(abs(coefficient.number)), 9) for coefficient in everything]
    typical = everything[sizes.index(Counter(sizes).most_common(1)[0][0])]
    return Coefficient(typical.number, tuple(sorted(shared.elements())), min(c.power for c in everything))


class RuleFormFactor(NamedTuple):
    expression: str  # see `FormFactor`
    dimension: int  # of mass, as far as single precision takes it out
    symbols: tuple[int, ...]  # of its real numbers, numbered within the vertex


class RulePiece(NamedTuple):
    """One term of a Feynman rule."""

    structure: int  # which of the vertex's colour structures this comes from
    color: Tensor
    color_phase: complex
    lorentz: Polynomial
    coefficient: Coefficient  # its symbol, if any, is numbered within the vertex
    form_factor: RuleFormFactor | None = None


@dataclass(eq=False)
class FeynmanRule:
    """A vertex's rule. Vertices that differ only in the values of their couplings have the same object."""

    spins: tuple[int, ...]
    pieces: tuple[RulePiece, ...]

    @property
    def color_tensors(self) -> list[Tensor]:
        return list(dict.fromkeys(piece.color for piece in self.pieces))

    @functools.cached_property
    def form_factors(self) -> list[RuleFormFactor | None]:
        return list(dict.fromkeys(piece.form_factor for piece in self.pieces))

    def by_form_factor(
        self, weights: tuple[complex, ...]
    ) -> list[tuple[RuleFormFactor | None, tuple[complex, ...]]]:
        """Each form factor, or None for the pieces without one, with the other pieces' weights set to 0."""
        if len(self.form_factors) == 1:
            return [(self.form_factors[0], weights)]
        pairs = list(zip(self.pieces, weights, strict=True))
        return [
            (own, tuple(weight * (piece.form_factor == own) for piece, weight in pairs))
            for own in self.form_factors
        ]


class RuleBook:
    """Looks up a vertex's rule, and the symbols that the rule's coefficients refer to."""

    def __init__(self, interactions: Interactions, traits: Traits) -> None:
        self._form_factors, self.propagator = interactions.form_factors, interactions.propagator
        self._particles = {**interactions.particles, VACUUM.pdg: VACUUM}
        self._traits = {**traits, UNIT: {0: Trait(1, 1)}}
        self._rules: dict[object, FeynmanRule] = {}
        self._known: dict[int, tuple[FeynmanRule, tuple[Symbol | Mass, ...]]] = {}

    def __getitem__(self, vertex: Vertex) -> tuple[FeynmanRule, tuple[Symbol | Mass, ...]]:
        if id(vertex) not in self._known:
            self._known[id(vertex)] = self._translate(vertex)
        return self._known[id(vertex)]

    def _translate(self, vertex: Vertex) -> tuple[FeynmanRule, tuple[Symbol | Mass, ...]]:
        """Gather a vertex's terms by colour structure, and then by the couplings that multiply them."""
        spins = tuple(self._particles[pdg].spin for pdg in vertex.particles)
        is_propagator = len(spins) == 2  # it leaves colour as it is, and is the inverse of a kinetic term
        colors = tuple(1 if is_propagator else self._particles[pdg].color for pdg in vertex.particles)
        dimension = (4 - len(spins) - sum(map(is_fermion, spins)) // 2) * (-1 if is_propagator else 1)
        structures = list(dict.fromkeys(term.color for term in vertex.terms))
        groups: dict[tuple[int, FormFactor | None], list[VertexTerm]] = defaultdict(list)
        for term in vertex.terms:
            groups[structures.index(term.color), self._form_factors.get(term.coupling)].append(term)
        pieces: list[RulePiece] = []
        symbols: list[Symbol | Mass] = []
        for (number, form_factor), terms in groups.items():
            own = form_factor and _rule_form_factor(form_factor, -2 * is_propagator, symbols)
            for power, form, polynomial in _proportional(self._forms(terms)):
                rest = dimension - momentum_count(polynomial[0][0]) - (own.dimension if own else 0)
                coefficient = self._coefficient(form, power, rest if form[0][0] != UNIT else 0, symbols)
                for phase, tensor in vertex_tensors(structures[number], colors) if coefficient.number else ():
                    pieces.append(RulePiece(number, tensor, phase, polynomial, coefficient, own))
        rule = self._rules.setdefault((spins, tuple(pieces)), FeynmanRule(spins, tuple(pieces)))
        return rule, tuple(symbols)

    def _forms(self, terms: Sequence[VertexTerm]) -> dict[tuple[int, Monomial], dict[str, complex]]:
        """The weight of each coupling, for each power of g_s and each monomial."""
        forms: dict[tuple[int, Monomial], dict[str, complex]] = defaultdict(lambda: defaultdict(complex))
        for term in terms:
            for monomial, weight in normal_form(term.lorentz):
                for power in self._traits[term.coupling]:
                    forms[power, monomial][term.coupling] += weight
        return forms

    def _coefficient(
        self, form: CouplingSum, power: int, dimension: int, symbols: list[Symbol | Mass]
    ) -> Coefficient:
        """The coefficient for a sum of couplings. Unless that is a constant, it is added to `symbols`."""
        traits = [(weight, self._traits[name][power]) for name, weight in form]
        if not dimension and all(trait.constant is not None for _, trait in traits):
            return Coefficient(sum(weight * (trait.constant or 0) for weight, trait in traits), (), power)
        phases = [
            p for p in (1, 1j) if all(t.phase and not (weight * t.phase / p).imag for weight, t in traits)
        ]
        phase = phases[0] if phases else 1
        symbol = Symbol(
            tuple((name, weight / phase) for name, weight in form), power, dimension, bool(phases)
        )
        if symbol not in symbols:
            symbols.append(symbol)
        return Coefficient(phase, (symbols.index(symbol),), power)


def _rule_form_factor(
    form_factor: FormFactor, dimension: int, symbols: list[Symbol | Mass]
) -> RuleFormFactor:
    """Its numbers are added to `symbols`."""
    numbers = [Mass(name, dimension=0) for name in form_factor.real_numbers]
    symbols += [number for number in numbers if number not in symbols]
    return RuleFormFactor(form_factor.expression, dimension, tuple(map(symbols.index, numbers)))


def _proportional(
    forms: Mapping[tuple[int, Monomial], Mapping[str, complex]],
) -> list[tuple[int, CouplingSum, Polynomial]]:
    """Gather the monomials whose couplings are proportional, so that each group takes one multiplication."""
    groups: dict[object, tuple[int, CouplingSum, list[tuple[Monomial, complex]]]] = {}
    for (power, monomial), weights in sorted(forms.items()):
        if form := tuple(
            (name, weight) for name, weight in sorted(weights.items()) if abs(weight) > _CANCELLED
        ):
            direction = tuple((name, snap(weight / form[0][1])) for name, weight in form)
            _, first, terms = groups.setdefault(
                (power, momentum_count(monomial), direction), (power, form, [])
            )
            terms.append((monomial, snap(form[0][1] / first[0][1])))
    return [(power, form, tuple(terms)) for power, form, terms in groups.values()]
