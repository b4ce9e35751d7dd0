"""`polynomial`, `gradient` and `scan`, each for one plan: its parts, its pipelines and its results."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from sigmakin.amplitude.pattern import FamilyPattern, Pattern
from sigmakin.api.parameter_results import Gradient, Polynomial, Scan
from sigmakin.api.results import Request
from sigmakin.errors import BatchError
from sigmakin.model.varied import NameProduct
from sigmakin.observables import summed
from sigmakin.parameters.expansion import ParameterExpansion
from sigmakin.parameters.plans import ParameterPlan
from sigmakin.parameters.scans import ScanPlan, SharedPolynomial
from sigmakin.parameters.subject import STRONG_POWERS
from sigmakin.parameters.terms import Terms
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.kernels.combination import DENSE_TILE, EntrySums
from sigmakin.runtime.parameter_steps import COUPLING_COLUMNS, ParameterSteps
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.recipes import Recipe

_MOST_PIPELINES = 4  # that are kept; they differ in their columns


class ParameterVerb(ABC):
    """`one_helicity` says whether the batch has the column `helicity`, which needs other kernels."""

    def __init__(self, code: LoadedCode, point: LoadedPoint) -> None:
        self._code, self._point = code, point
        self.parts = functools.cache(self._parts)
        self.pipeline = functools.lru_cache(_MOST_PIPELINES)(self._pipeline)
        self._terms = functools.cache(self._find_terms)

    def check_columns(self, columns: Collection[str]) -> None:
        return

    @abstractmethod
    def width(self, one_helicity: bool) -> int:
        """The numbers that come back for one event."""

    @abstractmethod
    def result(self, request: Request, batch: Batch) -> Scan | Polynomial | Gradient: ...

    @abstractmethod
    def _parts(self, one_helicity: bool) -> frozenset[str]: ...

    @abstractmethod
    def _add_steps(self, steps: ParameterSteps) -> None: ...

    def _pipeline(self, recipe: Recipe) -> Pipeline:
        self._add_steps(steps := ParameterSteps(self._code, self._point, recipe))
        return steps.pipeline

    def _find_terms(self, expansion: ParameterExpansion, one_helicity: bool) -> Terms:
        return Terms(expansion, [own.program for own in self._code.programs_of(expansion.part(one_helicity))])


class _OneExpansion(ParameterVerb):
    def __init__(self, code: LoadedCode, point: LoadedPoint, expansion: ParameterExpansion) -> None:
        super().__init__(code, point)
        self._expansion = expansion

    def _parts(self, one_helicity: bool) -> frozenset[str]:
        return frozenset({self._expansion.part(one_helicity)})

    def _coefficients(self, products: Sequence[NameProduct], one_helicity: bool) -> list[EntrySums]:
        """An entry for each of the products."""
        sums = []
        for subprocesses, weights in self._terms(self._expansion, one_helicity).variants:
            present = (
                (entry, weights[product]) for entry, product in enumerate(products) if product in weights
            )
            sums.append(
                EntrySums(
                    subprocesses, [([n], list(own), np.array(list(own.values()))) for n, own in present]
                )
            )
        return sums


class _Polynomial(_OneExpansion):
    def width(self, one_helicity: bool) -> int:
        return len(self._terms(self._expansion, one_helicity).products)

    def result(self, request: Request, batch: Batch) -> Polynomial:
        powers = self._terms(self._expansion, "helicity" in request.columns).powers.copy()
        return Polynomial(tuple(request.names), powers, batch.results["coefficients"], batch.phases)

    def _add_steps(self, steps: ParameterSteps) -> None:
        products = self._terms(self._expansion, steps.one_helicity).products
        steps.expand(self._expansion)
        steps.combine("coefficients", (len(products),), self._coefficients(products, steps.one_helicity))


class _Gradient(_OneExpansion):
    def check_columns(self, columns: Collection[str]) -> None:
        _check_strong_coupling(self._expansion.names, columns)

    def width(self, one_helicity: bool) -> int:
        return 1 + len(self._expansion.names)

    def result(self, request: Request, batch: Batch) -> Gradient:
        return Gradient(tuple(request.names), batch.results["me"], batch.results["gradient"], batch.phases)

    def _add_steps(self, steps: ParameterSteps) -> None:
        derivatives = [(name,) for name in self._expansion.names]
        steps.expand(self._expansion)
        steps.combine("me", (), self._coefficients([()], steps.one_helicity))
        steps.combine("gradient", (len(derivatives),), self._coefficients(derivatives, steps.one_helicity))


class _Scan(ParameterVerb):
    def __init__(self, code: LoadedCode, point: LoadedPoint, plan: ScanPlan) -> None:
        super().__init__(code, point)
        self._plan = plan

    def check_columns(self, columns: Collection[str]) -> None:
        _check_strong_coupling(self._plan.names, columns)

    def width(self, one_helicity: bool) -> int:
        return self._plan.points

    def result(self, request: Request, batch: Batch) -> Scan:
        return Scan(batch.results["me"], batch.phases, self._plan.warnings)

    def _parts(self, one_helicity: bool) -> frozenset[str]:
        parts = {own.expansion.part(one_helicity) for own in self._plan.polynomials}
        return frozenset(parts | {self._single_part(one_helicity)} if self._plan.singles else parts)

    def _single_part(self, one_helicity: bool) -> str:
        """An expansion without variables gives one helicity's term without writing those of all."""
        unvaried = (FamilyPattern(),) * len(self._code.structure.families)
        return Pattern(unvaried, False, True).part if one_helicity else summed.OBSERVABLE.name

    def _add_steps(self, steps: ParameterSteps) -> None:
        plan = self._plan
        for own in plan.polynomials:
            steps.expand(own.expansion)
            steps.combine("me", (plan.points,), self._at_points(own, steps.one_helicity), DENSE_TILE)
        if plan.singles:
            steps.combine(
                "me", (plan.points,), steps.evaluate_singly(plan, self._single_part(steps.one_helicity))
            )
        elif not plan.points:
            steps.combine("me", (0,), [])

    def _at_points(self, polynomial: SharedPolynomial, one_helicity: bool) -> list[EntrySums]:
        """Each slot's weight at each point, so that no term needs to be stored."""
        expansion, numbers, values = polynomial
        spare = (0, -len(numbers) % DENSE_TILE)  # the last entry is written several times
        tiles = np.pad(numbers, spare, "edge").reshape(-1, DENSE_TILE).tolist()
        padded = {name: np.pad(own, spare, "edge") for name, own in values.items()}
        sums = []
        for subprocesses, weights in self._terms(expansion, one_helicity).variants:
            slots = sorted({slot for own in weights.values() for slot in own})
            rows = dict(zip(slots, matrix := np.zeros((len(slots), DENSE_TILE * len(tiles))), strict=True))
            for product, own in weights.items():
                monomial = math.prod(padded[name] for name in product)
                for slot, weight in own.items():
                    rows[slot] += weight * monomial
            pieces = np.hsplit(matrix, len(tiles))
            sums.append(EntrySums(subprocesses, [(a, slots, b) for a, b in zip(tiles, pieces, strict=True)]))
        return sums


def _check_strong_coupling(names: Collection[str], columns: Collection[str]) -> None:
    for name in STRONG_POWERS.keys() & names:
        for column in COUPLING_COLUMNS.intersection(columns):
            raise BatchError(f"the column {column} takes the place of {name}; leave out one of the two")


def verb_for(plan: ParameterPlan, code: LoadedCode, point: LoadedPoint) -> ParameterVerb:
    if isinstance(plan, ScanPlan):
        return _Scan(code, point, plan)
    return (_Gradient if plan.first_order else _Polynomial)(code, point, plan)
