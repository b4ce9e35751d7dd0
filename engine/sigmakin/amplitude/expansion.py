"""Expands helicity amplitudes in the variables of a `FamilyPattern`.

Each current becomes a polynomial in the variables, whose coefficients are currents again. The constant one is
the current at the base values, which all others are built from, so an operator costs only the currents that
hold its vertex.

A derivative is the same expansion, cut off after the first order. Masses and widths may then vary too. A
propagator is N / (p² − μ²), so its derivative is (dN + dμ² × the propagator) / (p² − μ²).
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sigmakin.amplitude.amplitudes import HelicityAmplitudes, count_operations
from sigmakin.amplitude.current_algebra import CurrentAlgebra
from sigmakin.amplitude.derived_symbols import DerivedSymbol, MassDerivative, Share
from sigmakin.amplitude.helicity_currents import (
    Amplitudes,
    CurrentPropagator,
    CurrentTerm,
    HelicityAxes,
    HelicityCurrent,
    ScaledCurrent,
    needed,
)
from sigmakin.amplitude.numerators import parts_with_mass
from sigmakin.amplitude.pattern import IMAGINARY, REAL, FamilyPattern, VariableProduct
from sigmakin.errors import ComplexityError
from sigmakin.fields.contraction import Contraction, contraction, identity_contraction
from sigmakin.model.model import SCALAR
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient, common_factor
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.vertex_sum import probe

MAX_VERTICES = (
    1_000_000  # of the currents of one family; it bounds the time and the memory that compiling takes
)
Series = dict[VariableProduct, ScaledCurrent]  # a current as a polynomial in the variables

_ONE = Coefficient(1)


class ExpandedAmplitudes(HelicityAmplitudes):
    """A configuration has the components of `plain` for each of `products` in turn. The first is constant."""

    def __init__(self, plain: HelicityAmplitudes, pattern: FamilyPattern, first_order: bool) -> None:
        self.symbols, self.legs, self.roots = dict(plain.symbols), plain.legs, plain.roots
        self.mirrored = plain.mirrored
        self.products: list[VariableProduct] = []
        self._plain, self._pattern, self._first_order = plain, pattern, first_order
        self._built = {}
        self._linear = self.along(self.axes())
        self.operations = count_operations(self._linear, self.axes())

    def along(self, axes: HelicityAxes) -> Amplitudes:
        if (key := tuple(axes.states)) not in self._built:
            expander = _Expander(self.symbols, self._pattern, self._first_order)
            self._built[key] = expander.amplitudes(self._plain.along(axes), self.products)
        return self._built[key]


class _Expander(CurrentAlgebra):
    """It adds the symbols that it needs to `symbols`."""

    def __init__(self, symbols: Symbols, pattern: FamilyPattern, first_order: bool) -> None:
        super().__init__(symbols)
        self._own_symbols = list(symbols)
        self._shifts = pattern.by_symbol()
        self._strong = (len(pattern.shifts),) if pattern.strong else None
        self._degree = 1 if first_order else math.inf
        self._series: dict[HelicityCurrent, Series] = {}
        self._shares = functools.cache(self._shares_of)
        self._terms_left = MAX_VERTICES

    def amplitudes(self, plain: Amplitudes, products: list[VariableProduct]) -> Amplitudes:
        """The first call fills `products`. Other polarisations have amplitudes for the same ones."""
        for current in needed(itertools.chain(*plain.configurations.values())):
            self._series[current] = self._expanded(current)
        rows = {
            configuration: [self._root(root, plain.factor) if root else {} for root in row]
            for configuration, row in plain.configurations.items()
        }
        found = {product for row in rows.values() for series in row for product in series}
        products[:] = products or sorted(found | {()}, key=lambda product: (len(product), product))
        if not found:
            return Amplitudes()
        factor = common_factor(c for row in rows.values() for series in row for _, c in series.values())
        configurations = {
            configuration: [self._finished(series.get(key), factor) for key in products for series in row]
            for configuration, row in rows.items()
            if any(row)
        }
        return Amplitudes(configurations, factor, plain.mirrored)

    def _root(self, root: HelicityCurrent, factor: Coefficient) -> Series:
        parts: dict[VariableProduct, list[ScaledCurrent]] = defaultdict(list)
        for first, outer in self._coefficient_series(factor).items():
            for second, (current, inner) in self._series[root].items():
                if len(first + second) <= self._degree:
                    parts[_product(first, second)].append((current, outer.times(inner)))
        return {product: total for product, own in parts.items() if (total := self._sum(own))}

    def _finished(self, amplitude: ScaledCurrent | None, factor: Coefficient) -> HelicityCurrent | None:
        """An amplitude is scaled in a step of its own, since operators may differ only in that scale."""
        if amplitude is None:
            return None
        return self._current([_unchanged(*amplitude)], factor, None)

    def _expanded(self, current: HelicityCurrent) -> Series:
        if not current.terms:
            return {(): (replace(current, serial=next(self._serials)), _ONE)}
        by_product: dict[VariableProduct, list[CurrentTerm]] = defaultdict(list)
        for term in current.terms:
            for product, own in self._term_series(term):
                by_product[product].append(own)
        sources = {key: terms for key, own in by_product.items() if (terms := self._factorized(own))}
        series = {key: self._propagated(terms, current.propagator) for key, terms in sources.items()}
        if (propagator := current.propagator) and () in sources and self._varying(propagator):
            self._vary_propagator(series, sources[()], propagator)
        return series

    def _propagated(self, terms: list[CurrentTerm], propagator: CurrentPropagator | None) -> ScaledCurrent:
        vertex, coefficients, operands = terms[0]
        is_sum = not propagator and vertex is identity_contraction(vertex.spins[0]) and operands[0].terms
        if is_sum and len(terms) == 1:
            return operands[0], coefficients[0]
        return self._normalized(terms, propagator)

    def _term_series(self, term: CurrentTerm) -> Iterator[tuple[VariableProduct, CurrentTerm]]:
        structures: dict[VariableProduct, dict[int, Coefficient]] = defaultdict(dict)
        for number, coefficient in enumerate(term.coefficients):
            for product, share in self._coefficient_series(coefficient).items():
                structures[product][number] = share
        for at_vertex, shares in structures.items():
            vertex = _with_structures(term.contraction, tuple(shares))
            choices: list[tuple[VariableProduct, tuple[HelicityCurrent, ...], Coefficient]]
            choices = [(at_vertex, (), _ONE)]
            for operand in term.operands:
                choices = [
                    (_product(product, own), (*operands, current), factor.times(own_factor))
                    for product, operands, factor in choices
                    for own, (current, own_factor) in self._series[operand].items()
                    if len(product) + len(own) <= self._degree
                ]
            self._spend(len(choices))
            for product, operands, factor in choices:
                own_term = CurrentTerm(vertex, tuple(map(factor.times, shares.values())), operands)
                if any(probe(self._kind(own_term))[0]):  # an operator may lack the chirality that is needed
                    yield product, own_term

    def _spend(self, terms: int) -> None:
        self._terms_left -= terms
        if self._terms_left < 0:
            raise ComplexityError(
                f"a subprocess needs more than {MAX_VERTICES} vertices for these parameters; name fewer"
            )

    def _coefficient_series(self, coefficient: Coefficient) -> dict[VariableProduct, Coefficient]:
        varied = tuple(symbol for symbol in coefficient.symbols if symbol in self._shifts)
        fixed = coefficient._replace(symbols=tuple(n for n in coefficient.symbols if n not in self._shifts))
        series = {product: fixed.times(share) for product, share in self._shares(varied).items()}
        if self._strong and coefficient.power and () in series:
            series[self._strong] = series[()].scaled(coefficient.power)
        return series

    def _shares_of(self, symbols: tuple[int, ...]) -> dict[VariableProduct, Coefficient]:
        """A product of symbols as a polynomial, with one symbol for each product of variables."""
        parts: dict[VariableProduct, int] = {(): REAL}
        for symbol in symbols:
            base = REAL if self._own_symbols[symbol].is_real else REAL | IMAGINARY
            more: dict[VariableProduct, int] = defaultdict(int)
            for (first, a), (second, b) in itertools.product(parts.items(), self._shifts[symbol].items()):
                if len(first + second) <= self._degree:
                    more[_product(first, second)] |= _parts_of_product(a, b or base)
            parts = more
        dimension = sum(self._own_symbols[symbol].dimension for symbol in symbols)
        series = {}
        for product, own in parts.items():
            phase = 1j if own == IMAGINARY else 1
            share = Share(symbols, product, phase, dimension, own != REAL | IMAGINARY)
            series[product] = self._derived(share).scaled(phase) if product else Coefficient(1, symbols)
        return series

    def _derived(self, symbol: DerivedSymbol) -> Coefficient:
        number = self._symbols.setdefault(symbol, len(self._symbols))
        if not symbol.is_real:
            self._complex.add(number)
        return Coefficient(1, (number,))

    def _varying(self, propagator: CurrentPropagator) -> list[VariableProduct]:
        own = (
            self._shifts.get(symbol, {})
            for symbol in (propagator.mass, propagator.width)
            if symbol is not None
        )
        return sorted(set().union(*own) - {()})

    def _vary_propagator(
        self, series: Series, terms: list[CurrentTerm], propagator: CurrentPropagator
    ) -> None:
        """Add what comes from the propagator's own derivative. `terms` are those of the constant current."""
        pole, mass, width = propagator
        assert mass is not None
        # The numerator of a polarised resonance holds its off-shell mass, which is no parameter.
        numerator = {} if pole.helicities else parts_with_mass(terms[0].contraction.spins[0])
        own_width = width if pole.complex_mass else None
        in_numerator = self._varying(propagator._replace(width=own_width)) if numerator else []
        if in_numerator:
            source, factor = self._propagated(terms, None)
            series[()] = self._normalized([_unchanged(source, factor)], propagator)
        current, factor = series[()]
        denominator = propagator._replace(pole=Denominator(SCALAR, True, pole.damped))
        for product in self._varying(propagator):
            (variable,) = product
            own = [_unchanged(current, factor.times(self._derived(MassDerivative(mass, width, variable, 2))))]
            for power, vertex in numerator.items() if product in in_numerator else ():
                slope = self._derived(MassDerivative(mass, own_width, variable, power))
                own.append(CurrentTerm(vertex, (factor.times(slope),), (source,)))
            parts = [self._normalized(own, denominator), *filter(None, [series.pop(product, None)])]
            if total := self._sum(parts):
                series[product] = total


def _product(first: VariableProduct, second: VariableProduct) -> VariableProduct:
    return tuple(sorted(first + second)) if first and second else first or second


def _parts_of_product(first: int, second: int) -> int:
    if REAL | IMAGINARY in (first, second):
        return REAL | IMAGINARY
    return REAL if first == second else IMAGINARY


def _unchanged(current: HelicityCurrent, factor: Coefficient) -> CurrentTerm:
    return CurrentTerm(identity_contraction(current.spin), (factor,), (current,))


@functools.cache
def _with_structures(whole: Contraction, numbers: tuple[int, ...]) -> Contraction:
    return contraction(whole.spins, tuple(whole.structures[number] for number in numbers))
