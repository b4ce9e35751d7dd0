"""Checks the points of a scan, and divides them between polynomials and single evaluations.

Points that agree in all parameters that are no polynomial, such as masses, can share one polynomial in the
others. The division depends only on the bridge and the points, so an event's result does not on its batch.
"""

import cmath
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.api.parameter_results import Point
from sigmakin.errors import ComplexityError, InputError, ParameterError
from sigmakin.model.inputs import ParameterSettings
from sigmakin.model.model import ParameterPoint
from sigmakin.parameters.dependence import check_is_real, symbol_terms
from sigmakin.parameters.expansion import ParameterExpansion
from sigmakin.parameters.subject import Subject, spelt_out
from sigmakin.parameters.vector_masses import require_vector_masses
from sigmakin.process.rules import Mass, Symbol

MAX_POINTS = 10_000
# A polynomial pays for more points than this sum: a constant, which also stands for the time to compile it,
# and so much for each of its amplitudes and for each pair of them.
_COSTS = 4, 0.25, 0.02
_ROUNDING = 1e-13  # relative; a formula may round differently without depending on a parameter


class SharedPolynomial(NamedTuple):
    expansion: ParameterExpansion
    numbers: list[int]  # of its points
    values: Mapping[str, np.ndarray]  # of each of its parameters, at those points


class SinglePoint(NamedTuple):
    values: np.ndarray  # of `ScanPlan.symbols`
    alpha_s: float


class ScanPlan(NamedTuple):
    points: int
    polynomials: list[SharedPolynomial]
    singles: dict[int, SinglePoint]  # by their numbers
    symbols: list[Symbol | Mass]
    warnings: tuple[str, ...]
    names: frozenset[str]  # of the parameters that some point changes


def plan_scan(subject: Subject, points: Sequence[Point]) -> ScanPlan:
    if len(points) > MAX_POINTS:
        raise ComplexityError(f"the scan has {len(points)} points; the limit is {MAX_POINTS}")
    scan = _ScanPlanner(subject, points)
    polynomials = list(scan.polynomials())
    shared = {number for own in polynomials for number in own.numbers}
    singles = {number: scan.single(number) for number in range(len(points)) if number not in shared}
    return ScanPlan(len(points), polynomials, singles, scan.symbols, scan.warnings(), scan.names)


class _ScanPlanner:
    def __init__(self, subject: Subject, points: Sequence[Point]) -> None:
        self._subject = subject
        self._changes = []
        for number, point in enumerate(points):
            with _naming(number):
                self._changes.append(self._changes_of(point))
        self.names = frozenset().union(*self._changes)
        variants = (variant for family in subject.families for variant in family.variants)
        self.symbols = list(dict.fromkeys(symbol for variant in variants for symbol in variant.symbols))
        traits = subject.resolved.source.traits
        self._constants = [
            (name, n, own.constant) for name in traits for n, own in traits[name].items() if own.constant
        ]
        self._warnings: dict[str, int] = {}  # with the first point that gave each
        self._moved_masses: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def polynomials(self) -> Iterator[SharedPolynomial]:
        if len(self._changes) <= _COSTS[0]:
            return
        names = {name for own in self._changes for name, value in own.items() if value is not None}
        allowed = set(self._polynomial_names(sorted(names)))
        groups: dict[frozenset[tuple[str, float | None]], list[int]] = defaultdict(list)
        for number, own in enumerate(self._changes):
            others = (item for item in own.items() if item[0] not in allowed or item[1] is None)
            groups[frozenset(others)].append(number)
        for common, numbers in groups.items():
            if len(numbers) > _COSTS[0] and (polynomial := self._polynomial(dict(common), numbers)):
                yield polynomial

    def single(self, number: int) -> SinglePoint:
        point = self._point(self._changes[number], number)
        return SinglePoint(np.array([symbol.value(point) for symbol in self.symbols], complex), point.alpha_s)

    def warnings(self) -> tuple[str, ...]:
        """Looking for outdated widths is slow, so it is done where each mass is lowest and highest."""
        for number in sorted({pick(own)[1] for own in self._moved_masses.values() for pick in (min, max)}):
            for text in self._subject.point_with_warnings(self._changes[number]).warnings:
                self._warnings.setdefault(text, number)
        found = sorted(self._warnings.items(), key=lambda item: item[1])
        return tuple(f"point {n}: {text}" for text, n in found if text not in self._subject.point.warnings)

    def _changes_of(self, point: Point) -> ParameterSettings:
        """The free parameters in which the point differs from the bridge."""
        inputs, settings = self._subject.inputs, self._subject.settings
        names = set(map(inputs.external_name, point))
        # A value for a tied parameter is checked against that of the one which it follows.
        leaders = {inputs.tied[name][0] for name in names if name in inputs.tied} - names
        values = inputs.choose(None, {**spelt_out({n: settings[n] for n in leaders}), **point}).values
        return {name: values[name] for name in names if name in values and values[name] != settings[name]}

    def _polynomial_names(self, names: list[str]) -> list[str]:
        try:
            symbol_terms(self._subject, names, first_order=False)
        except ParameterError:
            half = len(names) // 2
            return self._polynomial_names(names[:half]) + self._polynomial_names(names[half:]) if half else []
        return names

    def _polynomial(self, common: ParameterSettings, numbers: list[int]) -> SharedPolynomial | None:
        """Of points that have these changes in common, if there is one and it pays."""
        changes = [self._changes[number] for number in numbers]
        names = sorted(set().union(*changes) - common.keys())
        try:
            subject = self._subject.at(common, self._point(common, numbers[0])) if common else self._subject
            expansion = ParameterExpansion(subject, names, first_order=False)
        except InputError:  # the single points then say what is wrong with them, if anything is
            return None
        amplitudes = max(expansion.amplitudes)
        if len(numbers) <= np.dot(_COSTS, [1, amplitudes, amplitudes**2 / 2]):
            return None
        values = {
            name: np.array([own.get(name, subject.settings[name]) for own in changes]) for name in names
        }
        return SharedPolynomial(expansion, numbers, values)

    def _point(self, changes: ParameterSettings, number: int) -> ParameterPoint:
        with _naming(number):
            point = self._subject.changed_point(changes)
            self._check_fit(point)
        for text in point.warnings:
            self._warnings.setdefault(text, number)
        for particle in self._subject.resolved.model.interactions.particles.values():
            if (name := particle.mass) and point.masses[name] != self._subject.point.masses[name]:
                self._moved_masses[name].append((abs(point.masses[name]), number))
        return point

    def _check_fit(self, point: ParameterPoint) -> None:
        """Refuse a point that the bridge's momenta or kernels do not suit."""
        for name, particle in self._subject.external_masses.items():
            own, mass = abs(self._subject.point.masses[name]), abs(point.masses[name])
            if abs(mass - own) > _ROUNDING * own:
                raise ParameterError(
                    f"it changes {name}, the mass of the external {particle.name}, from {own:.7g} "
                    f"to {mass:.7g} GeV, so it needs other momenta and a bridge of its own"
                )
        require_vector_masses(self.symbols, self._subject.resolved.model.interactions, point)
        for symbol in self._subject.symbols:
            check_is_real(symbol, point)
        for name, power, constant in self._constants:
            if not cmath.isclose(point.couplings[name][power], constant, rel_tol=_ROUNDING):
                raise ParameterError(
                    f"it changes the coupling {name}, which the kernels hold constant; "
                    "give it a bridge of its own"
                )


@contextlib.contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except ParameterError as cause:
        raise ParameterError(f"point {number}: {cause}") from cause
