"""Checks the points of a scan, and divides them between the polynomial and single evaluations."""

import cmath
import functools
from collections.abc import Sequence

import numpy as np

from sigmakin.api.parameter_results import Point
from sigmakin.errors import ComplexityError, InputError, ParameterError
from sigmakin.model.inputs import ParameterSettings
from sigmakin.model.model import ParameterPoint
from sigmakin.parameters.dependence import check_is_real, symbol_terms
from sigmakin.parameters.expansion import Expansion
from sigmakin.parameters.subject import Subject, spelt_out

MAX_POINTS = 10_000
# The polynomial takes about as long as so many single points, and so many more for each of its amplitudes.
_POLYNOMIAL_COST, _COST_PER_AMPLITUDE = 3, 0.5
_ROUNDING = 1e-13  # relative; a formula may round differently without depending on a parameter


class ScanPlan:
    """The route depends only on the bridge and the points, so an event's result does not on its batch."""

    def __init__(self, subject: Subject, points: Sequence[Point]) -> None:
        if len(points) > MAX_POINTS:
            raise ComplexityError(f"the scan has {len(points)} points; the limit is {MAX_POINTS}")
        self._subject, self.count = subject, len(points)
        self._changes = [self._checked(number, point) for number, point in enumerate(points)]
        self.expansion, self.by_polynomial = self._polynomial_route()
        chosen = set(self.by_polynomial)
        self.single = {number: self._point(number) for number in range(len(points)) if number not in chosen}
        known = set(subject.resolved.point.warnings)
        found = {
            text: n
            for n, point in reversed(self.single.items())
            for text in point.warnings
            if text not in known
        }
        self.warnings = tuple(
            f"point {n}: {text}" for text, n in sorted(found.items(), key=lambda item: item[1])
        )

    def values(self, name: str) -> np.ndarray:
        """Of a parameter, at each point that the polynomial gives."""
        own = self._subject.settings[name]
        return np.array([self._changes[number].get(name, own) for number in self.by_polynomial], float)

    def _checked(self, number: int, point: Point) -> ParameterSettings:
        """The free parameters in which the point differs from the bridge."""
        inputs, settings = self._subject.inputs, self._subject.settings
        try:
            names = set(map(inputs.external_name, point))
            # A value for a tied parameter is checked against that of the one which it follows.
            leaders = {inputs.tied[name][0] for name in names if name in inputs.tied} - names
            values = inputs.choose(None, {**spelt_out({n: settings[n] for n in leaders}), **point}).values
        except ParameterError as cause:
            raise ParameterError(f"point {number}: {cause}") from cause
        return {name: values[name] for name in names if name in values and values[name] != settings[name]}

    def _polynomial_route(self) -> tuple[Expansion | None, list[int]]:
        if self.count <= _POLYNOMIAL_COST:
            return None, []
        numeric = [{name for name, value in own.items() if value is not None} for own in self._changes]
        allowed = set(self._polynomial_names(sorted(set().union(*numeric))))
        chosen = [n for n, own in enumerate(self._changes) if own.keys() <= allowed & numeric[n]]
        try:
            expansion = Expansion(self._subject, sorted(set().union(*(numeric[n] for n in chosen))), False)
        except InputError:
            return None, []
        pays = len(chosen) > _POLYNOMIAL_COST + _COST_PER_AMPLITUDE * max(expansion.amplitudes)
        return (expansion, chosen) if pays else (None, [])

    def _polynomial_names(self, names: list[str]) -> list[str]:
        try:
            symbol_terms(self._subject, names, first_order=False)
        except ParameterError:
            half = len(names) // 2
            return self._polynomial_names(names[:half]) + self._polynomial_names(names[half:]) if half else []
        return names

    def _point(self, number: int) -> ParameterPoint:
        try:
            point = self._subject.point(self._changes[number])
            self._check_fit(point)
        except ParameterError as cause:
            raise ParameterError(f"point {number}: {cause}") from cause
        return point

    def _check_fit(self, point: ParameterPoint) -> None:
        """Refuse a point that the bridge's momenta or kernels do not suit."""
        resolved = self._subject.resolved
        for name, particle in self._subject.external_masses.items():
            own, mass = abs(resolved.point.masses[name]), abs(point.masses[name])
            if abs(mass - own) > _ROUNDING * own:
                raise ParameterError(
                    f"it changes {name}, the mass of the external {particle.name}, from {own:.7g} "
                    f"to {mass:.7g} GeV, so it needs other momenta and a bridge of its own"
                )
        for symbol in self._subject.symbols:
            check_is_real(symbol, point)
        for name, power, constant in self._constant_couplings:
            if not cmath.isclose(point.couplings[name][power], constant, rel_tol=_ROUNDING):
                raise ParameterError(
                    f"it changes the coupling {name}, which the kernels hold constant; "
                    "give it a bridge of its own"
                )

    @functools.cached_property
    def _constant_couplings(self) -> list[tuple[str, int, complex]]:
        traits = self._subject.resolved.source.traits
        return [(name, n, own.constant) for name in traits for n, own in traits[name].items() if own.constant]
