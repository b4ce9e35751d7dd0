"""Helicity currents: the colour components of currents, for definite chiralities of the massless fermions.

This stage takes the currents of `process.currents`, split into colour components, and gives the currents that
a kernel computes. Terms that vanish are dropped, common factors are taken out, and equal currents are built
once.

A leg is either free or fixed. Every current that holds a free leg is computed for each of that leg's spin
states. A configuration chooses one state for each fixed leg. While currents are built, the fixed legs are the
massless fermions, so that the helicities which vanish by chirality drop out for any momenta.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.amplitude.widths import WidthScheme
from sigmakin.color.basis import Combination
from sigmakin.fields.algebra import Sparsity
from sigmakin.fields.contraction import Contraction, apply_rule, identity_contraction, times_scalar
from sigmakin.fields.wavefunctions import SpinState, external_sparsity, propagator_phase
from sigmakin.model.model import FERMION, SCALAR, is_fermion
from sigmakin.process.components import Components
from sigmakin.process.currents import Current, Join, members
from sigmakin.process.family import Symbols
from sigmakin.process.lorentz import parity
from sigmakin.process.rules import Coefficient, Mass, common_factor
from sigmakin.process.trees import Leg
from sigmakin.tasks.form_factors import FormFactorValue
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.vertex_sum import CoefficientKind, TermKind, probe

Configuration = tuple[int, ...]  # the number of each leg's state; 0 for a free leg


_STATE_BITS = 2  # `CurrentBuilder` packs a configuration into an integer, with so many bits for each leg
_STATE_MASK = (1 << _STATE_BITS) - 1
_CANCELLED = 1e-13  # a sum of coefficients that is this small beside its first term is only rounding


class CurrentTerm(NamedTuple):
    """One vertex of a current, with a coefficient for each Lorentz structure of its contraction."""

    contraction: Contraction
    coefficients: tuple[Coefficient, ...]
    operands: tuple["HelicityCurrent", ...]


class CurrentPropagator(NamedTuple):
    pole: Denominator
    mass: int | None  # this and the width are numbers of the family's symbols
    width: int | None


class CurrentFormFactor(NamedTuple):
    formula: FormFactorValue
    legs: tuple[int, ...]  # the external legs whose momenta it takes
    symbols: tuple[int, ...]  # the family's numbers of its real numbers


@dataclass(eq=False)
class HelicityCurrent:
    """A sum of vertices times a propagator, the wavefunction of an external leg, or a form factor."""

    serial: int  # counts the currents as they are made, which gives terms a repeatable order
    legs: int  # a bit for each external leg
    spin: int
    sparsity: Sparsity
    terms: tuple[CurrentTerm, ...] = ()  # none for an external leg
    kinds: tuple[TermKind, ...] = ()
    propagator: CurrentPropagator | None = None
    operations: int = 0  # for one state
    state: int = 0  # of an external leg that is fixed
    form_factor: CurrentFormFactor | None = None  # such a current is a scalar without legs or terms


ScaledCurrent = tuple[HelicityCurrent, Coefficient]


@dataclass
class Amplitudes:
    """The colour components of the amplitude, for each configuration in which some do not vanish.

    A component that vanishes is None. All others are still to be multiplied by `factor`.
    """

    configurations: dict[Configuration, list[HelicityCurrent | None]] = field(default_factory=dict)
    factor: Coefficient = Coefficient(1)  # noqa: RUF009
    mirrored: bool = False  # each configuration also stands for the one with all helicities reversed


class HelicityAxes:
    """The spin states of each leg, and which legs are free.

    Massless fermions and `looped` legs are fixed. A current is an array with an axis for each of its free
    legs.
    """

    def __init__(
        self, legs: Sequence[Leg], states: Sequence[tuple[SpinState, ...]], looped: Iterable[int] = ()
    ) -> None:
        self.legs, self.states = legs, states
        self.everything = (1 << len(legs)) - 1
        self.fixed = sum(1 << n for n, leg in enumerate(legs) if is_chiral(leg) or n in looped)
        self.size = functools.cache(self._size)

    def of(self, legs: int) -> list[int]:
        """The free legs among `legs` that have more than one state."""
        return [leg for leg in members(legs & ~self.fixed) if len(self.states[leg]) > 1]

    def _size(self, legs: int) -> int:
        """The number of spin states of a current of those legs."""
        return math.prod(len(self.states[leg]) for leg in self.of(legs))

    def configurations(self) -> Iterable[Configuration]:
        counts = [len(states) if self.fixed >> leg & 1 else 1 for leg, states in enumerate(self.states)]
        return itertools.product(*map(range, counts))

    def external_sparsity(self, number: int, state: int) -> Sparsity:
        leg, states = self.legs[number], self.states[number]
        own = states[state : state + 1] if is_chiral(leg) else states
        return external_sparsity(leg.particle.spin, leg.particle.mass is not None, leg.incoming, own)


def is_chiral(leg: Leg) -> bool:
    """Whether the leg is a massless fermion, whose helicity fixes its chirality."""
    return leg.particle.spin == FERMION and leg.particle.mass is None


def _coefficient_kind(coefficient: Coefficient, complex_symbols: set[int]) -> CoefficientKind:
    number = coefficient.number
    if (number.real and number.imag) or not complex_symbols.isdisjoint(coefficient.symbols):
        return CoefficientKind(parts=2, imaginary=False)
    is_unit = abs(number) == 1 and not coefficient.symbols and not coefficient.power
    return CoefficientKind(parts=0 if is_unit else 1, imaginary=bool(number.imag))


class CurrentAlgebra:
    """Makes helicity currents from terms, so that proportional currents are one object."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._complex = {number for symbol, number in symbols.items() if not symbol.is_real}
        self._serials = itertools.count()
        self._built: dict[tuple[CurrentPropagator | None, tuple[CurrentTerm, ...]], HelicityCurrent] = {}

    def _factorized(self, terms: list[CurrentTerm]) -> list[CurrentTerm]:
        """Merge terms that differ in one operand, such as a photon and a Z, by adding those operands."""
        if len({tuple(current.legs for current in term.operands) for term in terms}) == len(terms):
            return terms
        for position in range(max(len(term.operands) for term in terms)):
            groups: dict[object, list[CurrentTerm]] = defaultdict(list)
            for number, term in enumerate(terms):
                can_merge = (
                    len(term.coefficients) == 1
                    and position < len(term.operands)
                    and term.operands[position].terms
                )
                others = term.operands[:position] + term.operands[position + 1 :]
                groups[(term.contraction, others) if can_merge else number].append(term)
            terms = [group[0] for group in groups.values() if len(group) == 1]
            for first, *rest in groups.values():
                if not rest:
                    continue
                if total := self._sum([(t.operands[position], t.coefficients[0]) for t in (first, *rest)]):
                    current, factor = total
                    operands = (*first.operands[:position], current, *first.operands[position + 1 :])
                    terms.append(CurrentTerm(first.contraction, (factor,), operands))
        return terms

    def _sum(self, parts: list[ScaledCurrent]) -> ScaledCurrent | None:
        """A sum of currents of the same legs, or None if it cancels."""
        numbers: dict[ScaledCurrent, list[complex]] = defaultdict(list)
        for current, coefficient in parts:
            numbers[current, coefficient._replace(number=1)].append(coefficient.number)
        parts = [
            (current, c.scaled(sum(found)))
            for (current, c), found in numbers.items()
            if abs(sum(found)) > _CANCELLED * abs(found[0])
        ]
        if len(parts) <= 1:
            return parts[0] if parts else None
        return self._normalized(
            [CurrentTerm(identity_contraction(current.spin), (c,), (current,)) for current, c in parts], None
        )

    def _normalized(self, terms: list[CurrentTerm], propagator: CurrentPropagator | None) -> ScaledCurrent:
        """Sort the terms and take their common factor out, so that proportional currents become equal."""
        terms = sorted(
            terms, key=lambda term: (term.contraction.rank, [current.serial for current in term.operands])
        )
        factor = common_factor(coefficient for term in terms for coefficient in term.coefficients)
        return self._current(terms, factor, propagator), factor

    def _current(
        self, raw: list[CurrentTerm], factor: Coefficient, propagator: CurrentPropagator | None
    ) -> HelicityCurrent:
        """The one current whose terms are `raw` divided by `factor`."""
        terms = tuple(
            CurrentTerm(contraction, tuple(c.over(factor) for c in coefficients), operands)
            for contraction, coefficients, operands in raw
        )
        if (known := self._built.get((propagator, terms))) is not None:
            return known
        kinds = tuple(map(self._kind, terms))
        spin = terms[0].contraction.spins[0]
        probes = [probe(kind) for kind in kinds]
        sparsity = tuple(map(any, zip(*{sparsity for sparsity, _ in probes}, strict=True)))
        operations = sum(cost for _, cost in probes)
        if propagator:
            unchanged = TermKind(identity_contraction(spin), (CoefficientKind(0, False),), (sparsity,))
            sparsity, cost = probe(unchanged, propagator.pole)
            operations += cost
        legs = sum(operand.legs for operand in terms[0].operands)
        current = HelicityCurrent(
            next(self._serials), legs, spin, sparsity, terms, kinds, propagator, operations
        )
        self._built[propagator, terms] = current
        return current

    def _kind(self, term: CurrentTerm) -> TermKind:
        coefficients = tuple(_coefficient_kind(each, self._complex) for each in term.coefficients)
        return TermKind(term.contraction, coefficients, tuple(operand.sparsity for operand in term.operands))


class CurrentBuilder(CurrentAlgebra):
    """Builds helicity currents on demand, from the amplitude down to the external legs.

    A current is returned with the factor that was taken out of it, or as None if it vanishes.
    """

    def __init__(
        self, components: Components, symbols: Symbols, axes: HelicityAxes, widths: WidthScheme
    ) -> None:
        super().__init__(symbols)
        self._components, self._widths, self._axes = components, widths, axes
        legs = axes.legs
        self._fermions = sum(1 << n for n, leg in enumerate(legs) if is_fermion(leg.particle.spin))
        self._incoming = sum(1 << n for n, leg in enumerate(legs) if leg.incoming)
        self._known: dict[tuple[Current, Combination, int], ScaledCurrent | None] = {}
        self._configuration_mask = functools.cache(
            lambda legs: sum(_STATE_MASK << _STATE_BITS * leg for leg in members(legs & axes.fixed))
        )
        self._sign = functools.cache(self._fermion_sign)
        self._form_factor = functools.cache(
            lambda own: HelicityCurrent(next(self._serials), 0, SCALAR, (True, True), form_factor=own)
        )

    def amplitudes(self, roots: Sequence[Current]) -> Amplitudes:
        """The colour components of the first root, then those of the second, and so on."""
        found = {}
        for configuration in self._axes.configurations():
            packed = sum(state << _STATE_BITS * leg for leg, state in enumerate(configuration))
            rows = [
                self._terms(root, n, packed) for root in roots for n in range(len(self._components[root]))
            ]
            if any(rows):
                found[configuration] = [self._factorized(terms) for terms in rows]
        if not found:
            return Amplitudes()
        factor = common_factor(
            c for rows in found.values() for terms in rows for t in terms for c in t.coefficients
        )
        currents = {
            configuration: [self._current(terms, factor, None) if terms else None for terms in rows]
            for configuration, rows in found.items()
        }
        return Amplitudes(currents, factor)

    def _combination(
        self, off_shell: Current, combination: Combination, configuration: int
    ) -> ScaledCurrent | None:
        """A linear combination of a current's colour components. Only its own legs' states matter."""
        key = off_shell, combination, configuration & self._configuration_mask(off_shell.legs)
        if key in self._known:
            return self._known[key]
        if len(combination) > 1:
            parts = []
            for number, weight in combination:
                if component := self._combination(off_shell, ((number, 1.0),), configuration):
                    current, factor = component
                    parts.append((current, factor.scaled(weight)))
            found = self._sum(parts)
        elif off_shell.joins:
            ((number, _),) = combination
            found = self._component(off_shell, number, configuration)
        else:
            found = self._external(off_shell.legs.bit_length() - 1, configuration), Coefficient(1)
        self._known[key] = found
        return found

    def _external(self, number: int, configuration: int) -> HelicityCurrent:
        state = (configuration >> _STATE_BITS * number) & _STATE_MASK
        sparsity = self._axes.external_sparsity(number, state)
        spin = self._axes.legs[number].particle.spin
        return HelicityCurrent(next(self._serials), 1 << number, spin, sparsity, state=state)

    def _component(self, off_shell: Current, number: int, configuration: int) -> ScaledCurrent | None:
        """One colour component of a current, with its propagator."""
        if not (terms := self._factorized(self._terms(off_shell, number, configuration))):
            return None
        if off_shell.amputated:
            return self._normalized(terms, None)
        particle = off_shell.particle
        is_t_channel = (off_shell.legs & self._incoming) not in (0, self._incoming)
        width = self._widths.width(particle, is_t_channel)
        if vertex := self._components.rules.propagator(particle, bool(width)):
            source, factor = self._normalized(terms, None)
            join = Join(vertex, (vertex.particles.index(particle.pdg),), (off_shell,))
            weights = (1,) * len(self._components.rules[vertex][0].pieces)
            terms = self._vertex(join, weights, [source], factor)
            return self._normalized(terms, None) if terms else None
        pole = self._widths.denominator(particle, is_t_channel, off_shell.helicities)
        masses = (self._symbols[Mass(name)] if name else None for name in (particle.mass, width))
        current, factor = self._normalized(terms, CurrentPropagator(pole, *masses))
        return current, factor.scaled(propagator_phase(particle.spin))

    def _terms(self, off_shell: Current, number: int, configuration: int) -> list[CurrentTerm]:
        """The vertices that contribute to one colour component of a current."""
        terms = []
        for join, weight, weights, combinations in self._components[off_shell][number]:
            currents = []
            factor = Coefficient(weight)
            for part, combination in zip(join.parts, combinations, strict=True):
                if (found := self._combination(part, combination, configuration)) is None:
                    break
                currents.append(found[0])
                factor = factor.times(found[1])
            else:
                terms += self._vertex(join, weights, currents, factor)
        return terms

    def _vertex(
        self, join: Join, weights: tuple[complex, ...], currents: list[HelicityCurrent], factor: Coefficient
    ) -> list[CurrentTerm]:
        """A term for each form factor of the vertex, which becomes a scalar operand."""
        rule, symbols = self._components.rules[join.vertex]
        terms = []
        for form_factor, own in rule.by_form_factor(weights):
            for term in self._term(join, own, currents, factor):
                if form_factor:
                    on_leg = dict(zip(join.vertex_legs, (current.legs for current in currents), strict=True))
                    legs = [members(on_leg.get(leg, 0)) for leg in range(len(rule.spins))]
                    formula = FormFactorValue(*form_factor[:2], tuple(map(len, legs)))
                    numbers = tuple(self._symbols[symbols[n]] for n in form_factor.symbols)
                    scalar = self._form_factor(
                        CurrentFormFactor(formula, (*itertools.chain(*legs),), numbers)
                    )
                    term = term._replace(
                        contraction=times_scalar(term.contraction), operands=(scalar, *term.operands)
                    )
                terms.append(term)
        return terms

    def _term(
        self, join: Join, weights: tuple[complex, ...], currents: list[HelicityCurrent], factor: Coefficient
    ) -> list[CurrentTerm]:
        """The vertex of `join` on these currents, as a list that is empty if it vanishes."""
        rule, symbols = self._components.rules[join.vertex]
        chiralities = tuple(
            (current.sparsity[0], current.sparsity[4]) if current.spin == FERMION else (True, True)
            for current in currents
        )
        if (applied := apply_rule(rule, weights, join.vertex_legs, chiralities)) is None:
            return []
        contraction = applied.contraction
        operands = [currents[part] for part in applied.order]
        order, sign = min(
            contraction.symmetries, key=lambda symmetry: [operands[n].legs for n in symmetry[0]]
        )
        fermion_sign = self._sign(rule.spins, join.vertex_legs, tuple(current.legs for current in currents))
        factor = factor.scaled(sign * fermion_sign)

        def renumbered(coefficient: Coefficient) -> Coefficient:
            """A rule numbers its symbols within the vertex, and a term within the family."""
            if not coefficient.symbols:
                return coefficient
            return coefficient._replace(symbols=tuple(self._symbols[symbols[n]] for n in coefficient.symbols))

        coefficients = tuple(factor.times(renumbered(coefficient)) for coefficient in applied.coefficients)
        return [CurrentTerm(contraction, coefficients, tuple(operands[n] for n in order))]

    def _fermion_sign(
        self, spins: tuple[int, ...], vertex_legs: tuple[int, ...], parts: tuple[int, ...]
    ) -> int:
        """The sign from Fermi statistics, for currents of the legs `parts` on `vertex_legs`.

        It is that of the permutation which takes the external fermions from the order in which the vertex
        lists them into ascending order. A fermion on the vertex's open leg goes first.
        """
        fermions = {leg: members(part & self._fermions) for leg, part in zip(vertex_legs, parts, strict=True)}
        sequence: list[int] = []
        for vertex_leg, spin in enumerate(spins):
            if vertex_leg in fermions:
                sequence += fermions[vertex_leg]
            elif is_fermion(spin):
                sequence.append(-1)
        return parity(sequence)


def needed(
    roots: Iterable[HelicityCurrent | None], available: Iterable[HelicityCurrent] = ()
) -> list[HelicityCurrent]:
    """The roots and the currents that they depend on, each after its operands.

    The operands of a current that is `available` are not needed for it.
    """
    seen: dict[HelicityCurrent, None] = {}
    stop = set(available)

    def visit(current: HelicityCurrent) -> None:
        for term in current.terms if current not in stop else ():
            for operand in term.operands:
                if operand not in seen:
                    visit(operand)
        seen[current] = None

    for root in filter(None, roots):
        visit(root)
    return list(seen)
