"""Sums of helicity currents. Common factors are taken out, and equal currents are made once."""

import itertools
from collections import defaultdict

from sigmakin.amplitude.helicity_currents import (
    CurrentPropagator,
    CurrentTerm,
    HelicityCurrent,
    ScaledCurrent,
)
from sigmakin.fields.contraction import identity_contraction
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient, common_factor
from sigmakin.tasks.vertex_sum import CoefficientKind, TermKind, probe

_CANCELLED = 1e-13  # a sum of coefficients that is this small beside its first term is only rounding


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


def _coefficient_kind(coefficient: Coefficient, complex_symbols: set[int]) -> CoefficientKind:
    number = coefficient.number
    if (number.real and number.imag) or not complex_symbols.isdisjoint(coefficient.symbols):
        return CoefficientKind(parts=2, imaginary=False)
    is_unit = abs(number) == 1 and not coefficient.symbols and not coefficient.power
    return CoefficientKind(parts=0 if is_unit else 1, imaginary=bool(number.imag))
