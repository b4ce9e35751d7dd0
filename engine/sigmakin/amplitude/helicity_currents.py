"""Helicity currents: the colour components of currents for definite chiralities, free of common factors and of repeats.

A leg is either free, so that its states are an axis of every current that holds it, or fixed by a configuration.
Only massless fermions are fixed here: their vanishing helicities then drop out by structure, for any momenta.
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
from sigmakin.fields.contraction import Contraction, apply_rule, copy_of
from sigmakin.fields.wavefunctions import State, external_sparsity, propagator_phase
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.process.components import Components
from sigmakin.process.currents import Current, Join, members
from sigmakin.process.family import Symbols
from sigmakin.process.lorentz import parity
from sigmakin.process.rules import Coefficient, Mass, common_factor
from sigmakin.process.trees import Leg
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.vertex_sum import CoefficientKind, TermKind, probe

Configuration = tuple[int, ...]  # the number of each leg's state; 0 for a free leg


class CurrentTerm(NamedTuple):
    contraction: Contraction
    coefficients: tuple[Coefficient, ...]
    operands: tuple["HelicityCurrent", ...]


class Propagator(NamedTuple):
    pole: Denominator
    mass: int | None  # symbols
    width: int | None


@dataclass(eq=False)
class HelicityCurrent:
    serial: int
    legs: int
    spin: int
    sparsity: Sparsity
    terms: tuple[CurrentTerm, ...] = ()  # none for an external leg
    kinds: tuple[TermKind, ...] = ()
    propagator: Propagator | None = None
    operations: int = 0  # for one state
    state: int = 0  # of an external leg that is fixed


Scaled = tuple[HelicityCurrent, Coefficient]


@dataclass
class Amplitudes:
    """The amplitudes of each configuration that has any, all to be multiplied by `factor`."""

    configurations: dict[Configuration, list[HelicityCurrent | None]] = field(default_factory=dict)
    factor: Coefficient = Coefficient(1)  # noqa: RUF009
    mirrored: bool = False  # each configuration also stands for the one with all helicities reversed


class HelicityAxes:
    """The states of each leg, and which legs are free."""

    def __init__(
        self, legs: Sequence[Leg], states: Sequence[tuple[State, ...]], looped: Iterable[int] = ()
    ) -> None:
        self.legs, self.states, self.everything = legs, states, (1 << len(legs)) - 1
        self.fixed = sum(1 << n for n, leg in enumerate(legs) if is_chiral(leg) or n in looped)
        self.size = functools.cache(self._size)

    def of(self, legs: int) -> list[int]:
        return [leg for leg in members(legs & ~self.fixed) if len(self.states[leg]) > 1]

    def _size(self, legs: int) -> int:
        """The states of a current of those legs."""
        return math.prod(len(self.states[leg]) for leg in self.of(legs))

    def configurations(self) -> Iterable[Configuration]:
        return itertools.product(
            *(range(len(s) if self.fixed >> leg & 1 else 1) for leg, s in enumerate(self.states))
        )

    def external_sparsity(self, number: int, state: int) -> Sparsity:
        leg, states = self.legs[number], self.states[number]
        own = states[state : state + 1] if is_chiral(leg) else states
        return external_sparsity(leg.particle.spin, leg.particle.mass is not None, leg.incoming, own)


def is_chiral(leg: Leg) -> bool:
    return leg.particle.spin == FERMION and leg.particle.mass is None


def scale_of(coefficient: Coefficient, complex_symbols: set[int]) -> CoefficientKind:
    number = coefficient.number
    if (number.real and number.imag) or not complex_symbols.isdisjoint(coefficient.symbols):
        return CoefficientKind(2, False)
    return CoefficientKind(
        int(abs(number) != 1 or bool(coefficient.symbols or coefficient.power)), bool(number.imag)
    )


class CurrentBuilder:
    def __init__(
        self, components: Components, symbols: Symbols, axes: HelicityAxes, widths: WidthScheme
    ) -> None:
        self._components, self._widths = components, widths
        self._symbols, self._axes, legs = symbols, axes, axes.legs
        self._fermions = sum(1 << n for n, leg in enumerate(legs) if leg.particle.spin == FERMION)
        self._incoming = sum(1 << n for n, leg in enumerate(legs) if leg.incoming)
        self._complex = {number for symbol, number in symbols.items() if not symbol.is_real}
        self._serials = itertools.count()
        self._known: dict[tuple[Current, Combination, int], Scaled | None] = {}
        self._built: dict[tuple[Propagator | None, tuple[CurrentTerm, ...]], HelicityCurrent] = {}
        self._fields = functools.cache(lambda legs: sum(3 << 2 * leg for leg in members(legs & axes.fixed)))
        self._sign = functools.cache(self._fermion_sign)

    def amplitudes(self, roots: Sequence[Current]) -> Amplitudes:
        """The components of all the roots, numbered through."""
        found = {}
        for configuration in self._axes.configurations():
            code = sum(state << 2 * leg for leg, state in enumerate(configuration))
            rows = [self._terms(root, n, code) for root in roots for n in range(len(self._components[root]))]
            if any(rows):
                found[configuration] = [self._factorized(terms) for terms in rows]
        if not found:
            return Amplitudes()
        factor = common_factor(
            c for rows in found.values() for terms in rows for t in terms for c in t.coefficients
        )
        currents = {
            s: [self._current(terms, factor, None) if terms else None for terms in rows]
            for s, rows in found.items()
        }
        return Amplitudes(currents, factor)

    def _combination(self, off_shell: Current, combination: Combination, configuration: int) -> Scaled | None:
        key = off_shell, combination, configuration & self._fields(off_shell.legs)
        if key not in self._known:
            if len(combination) > 1:
                parts = [
                    (self._combination(off_shell, ((n, 1.0),), configuration), weight)
                    for n, weight in combination
                ]
                self._known[key] = self._sum(
                    [(part[0], part[1].scaled(weight)) for part, weight in parts if part]
                )
            elif off_shell.joins:
                self._known[key] = self._component(off_shell, combination[0][0], configuration)
            else:
                self._known[key] = (
                    self._external(off_shell.legs.bit_length() - 1, configuration),
                    Coefficient(1),
                )
        return self._known[key]

    def _external(self, number: int, configuration: int) -> HelicityCurrent:
        sparsity = self._axes.external_sparsity(number, configuration >> 2 * number & 3)
        spin = self._axes.legs[number].particle.spin
        return HelicityCurrent(
            next(self._serials), 1 << number, spin, sparsity, state=configuration >> 2 * number & 3
        )

    def _component(self, off_shell: Current, number: int, configuration: int) -> Scaled | None:
        if not (terms := self._factorized(self._terms(off_shell, number, configuration))):
            return None
        if off_shell.amputated:
            return self._normalized(terms, None)
        particle = off_shell.particle
        width = self._widths.width(particle, off_shell.legs & self._incoming not in (0, self._incoming))
        spin = particle.spin if particle.mass else SCALAR
        pole = Denominator(spin, bool(particle.mass), bool(width), off_shell.helicities)
        masses = (self._symbols[Mass(name)] if name else None for name in (particle.mass, width))
        current, factor = self._normalized(terms, Propagator(pole, *masses))
        return current, factor.scaled(propagator_phase(particle.spin))

    def _terms(self, off_shell: Current, number: int, configuration: int) -> list[CurrentTerm]:
        terms = []
        for join, weight, weights, combinations in self._components[off_shell][number]:
            currents, factor = [], Coefficient(weight)
            for part, combination in zip(join.parts, combinations, strict=True):
                if (found := self._combination(part, combination, configuration)) is None:
                    break
                currents.append(found[0])
                factor = factor.times(found[1])
            else:
                terms += self._term(join, weights, currents, factor)
        return terms

    def _term(
        self, join: Join, weights: tuple[complex, ...], currents: list[HelicityCurrent], factor: Coefficient
    ) -> list[CurrentTerm]:
        rule, symbols = self._components.rules[join.vertex]
        chiralities = tuple(
            (w.sparsity[0], w.sparsity[4]) if w.spin == FERMION else (True, True) for w in currents
        )
        if (applied := apply_rule(rule, weights, join.slots, chiralities)) is None:
            return []
        contraction, operands = applied.contraction, [currents[part] for part in applied.order]
        order, sign = min(
            contraction.symmetries, key=lambda symmetry: [operands[n].legs for n in symmetry[0]]
        )
        factor = factor.scaled(
            sign * self._sign(rule.spins, join.slots, tuple(current.legs for current in currents))
        )
        coefficients = tuple(
            factor.times(
                c._replace(symbols=tuple(self._symbols[symbols[n]] for n in c.symbols)) if c.symbols else c
            )
            for c in applied.coefficients
        )
        return [CurrentTerm(contraction, coefficients, tuple(operands[n] for n in order))]

    def _fermion_sign(self, spins: tuple[int, ...], slots: tuple[int, ...], parts: tuple[int, ...]) -> int:
        """Anticommute the external fermions from the order of the slots into that of the legs, the open
        slot first.
        """
        legs = {slot: members(part & self._fermions) for slot, part in zip(slots, parts, strict=True)}
        return parity(
            [leg for slot, spin in enumerate(spins) for leg in legs.get(slot, [-1] * (spin == FERMION))]
        )

    def _factorized(self, terms: list[CurrentTerm]) -> list[CurrentTerm]:
        """Terms that differ in one operand, such as a photon and a Z, take the sum of those operands."""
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
                if rest and (
                    total := self._sum([(t.operands[position], t.coefficients[0]) for t in (first, *rest)])
                ):
                    operands = (*first.operands[:position], total[0], *first.operands[position + 1 :])
                    terms.append(CurrentTerm(first.contraction, (total[1],), operands))
        return terms

    def _sum(self, parts: list[Scaled]) -> Scaled | None:
        numbers: dict[Scaled, list[complex]] = defaultdict(list)
        for current, coefficient in parts:
            numbers[current, coefficient._replace(number=1)].append(coefficient.number)
        parts = [
            (w, c.scaled(sum(found)))
            for (w, c), found in numbers.items()
            if abs(sum(found)) > 1e-13 * abs(found[0])
        ]
        if len(parts) <= 1:
            return parts[0] if parts else None
        return self._normalized(
            [CurrentTerm(copy_of(current.spin), (c,), (current,)) for current, c in parts], None
        )

    def _normalized(self, terms: list[CurrentTerm], propagator: Propagator | None) -> Scaled:
        terms = sorted(
            terms, key=lambda term: (term.contraction.rank, [current.serial for current in term.operands])
        )
        factor = common_factor(coefficient for term in terms for coefficient in term.coefficients)
        return self._current(terms, factor, propagator), factor

    def _current(
        self, raw: list[CurrentTerm], factor: Coefficient, propagator: Propagator | None
    ) -> HelicityCurrent:
        terms = tuple(
            CurrentTerm(t.contraction, tuple(c.over(factor) for c in t.coefficients), t.operands) for t in raw
        )
        if (current := self._built.get((propagator, terms))) is None:
            kinds = tuple(
                TermKind(
                    t.contraction,
                    tuple(scale_of(c, self._complex) for c in t.coefficients),
                    tuple(w.sparsity for w in t.operands),
                )
                for t in terms
            )
            probes, spin = [probe(kind) for kind in kinds], terms[0].contraction.spins[0]
            sparsity = tuple(map(any, zip(*{sparsity for sparsity, _ in probes}, strict=True)))
            if propagator:
                probes.append(
                    probe(TermKind(copy_of(spin), (CoefficientKind(0, False),), (sparsity,)), propagator.pole)
                )
                sparsity = probes[-1][0]
            legs, operations = (
                sum(current.legs for current in terms[0].operands),
                sum(cost for _, cost in probes),
            )
            current = HelicityCurrent(
                next(self._serials), legs, spin, sparsity, terms, kinds, propagator, operations
            )
            self._built[propagator, terms] = current
        return current


def needed(
    roots: Iterable[HelicityCurrent | None], available: Iterable[HelicityCurrent] = ()
) -> list[HelicityCurrent]:
    """The currents that the roots depend on, operands first, without looking below those already available."""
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
