"""`polynomial`, `gradient` and `scan`, each for one list of names or points: parts, pipelines and results."""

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
from sigmakin.parameters.expansion import Expansion
from sigmakin.parameters.scans import ScanPlan
from sigmakin.parameters.subject import STRONG_POWERS, Subject
from sigmakin.parameters.terms import Terms
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.code import LoadedCode, LoadedProgram
from sigmakin.runtime.kernels.combination import DENSE_TILE, Sums
from sigmakin.runtime.parameter_steps import COUPLING_COLUMNS, ParameterSteps
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint, require_vector_masses
from sigmakin.runtime.recipes import Recipe

_MOST_PIPELINES = 4  # that are kept; they differ in their columns


class ParameterVerb(ABC):
    """`one_helicity` says whether the batch has the column `helicity`, which needs other kernels."""

    expansion: Expansion | None

    def __init__(self, subject: Subject, code: LoadedCode, point: LoadedPoint, request: Request) -> None:
        self._code, self._point = code, point
        self.pipeline = functools.lru_cache(_MOST_PIPELINES)(self._pipeline)
        self._terms = functools.cache(self._find_terms)

    def check_columns(self, columns: Collection[str]) -> None:
        return

    def parts(self, one_helicity: bool) -> frozenset[str]:
        return frozenset([self.expansion.part(one_helicity)] if self.expansion else [])

    @abstractmethod
    def width(self, one_helicity: bool) -> int:
        """The numbers that come back for one event."""

    @abstractmethod
    def result(self, request: Request, batch: Batch) -> Scan | Polynomial | Gradient: ...

    @abstractmethod
    def _finish(self, steps: ParameterSteps, one_helicity: bool) -> None:
        """Add the steps after those of the expansion."""

    def _pipeline(self, recipe: Recipe) -> Pipeline:
        one_helicity = "helicity" in recipe.columns
        steps = ParameterSteps(self._code, self._point, recipe)
        if self.expansion:
            steps.expand(self.expansion, self._programs(one_helicity))
        self._finish(steps, one_helicity)
        return steps.pipeline

    def _programs(self, one_helicity: bool) -> list[LoadedProgram]:
        assert self.expansion
        return self._code.programs_of(self.expansion.part(one_helicity))

    def _find_terms(self, one_helicity: bool) -> Terms:
        assert self.expansion
        return Terms(self.expansion, [own.program for own in self._programs(one_helicity)])

    def _coefficients(self, products: Sequence[NameProduct], one_helicity: bool) -> list[Sums]:
        """An entry for each of the products."""
        return [
            Sums(
                subprocesses,
                [
                    ([entry], list(own), np.array(list(own.values())))
                    for entry, product in enumerate(products)
                    if (own := weights.get(product))
                ],
            )
            for subprocesses, weights in self._terms(one_helicity).variants
        ]


class _Polynomial(ParameterVerb):
    def __init__(self, subject: Subject, code: LoadedCode, point: LoadedPoint, request: Request) -> None:
        super().__init__(subject, code, point, request)
        self.expansion = Expansion(subject, subject.free_names(request.names), first_order=False)

    def width(self, one_helicity: bool) -> int:
        return len(self._terms(one_helicity).products)

    def result(self, request: Request, batch: Batch) -> Polynomial:
        powers = self._terms("helicity" in request.columns).powers.copy()
        return Polynomial(tuple(request.names), powers, batch.results["coefficients"], batch.phases)

    def _finish(self, steps: ParameterSteps, one_helicity: bool) -> None:
        products = self._terms(one_helicity).products
        steps.combine("coefficients", (len(products),), self._coefficients(products, one_helicity))


class _Gradient(ParameterVerb):
    def __init__(self, subject: Subject, code: LoadedCode, point: LoadedPoint, request: Request) -> None:
        super().__init__(subject, code, point, request)
        self._names = subject.free_names(request.names)
        self.expansion = Expansion(subject, self._names, first_order=True)

    def check_columns(self, columns: Collection[str]) -> None:
        for name in STRONG_POWERS.keys() & self._names:
            for column in COUPLING_COLUMNS.intersection(columns):
                raise BatchError(f"the column {column} takes the place of {name}; leave out one of the two")

    def width(self, one_helicity: bool) -> int:
        return 1 + len(self._names)

    def result(self, request: Request, batch: Batch) -> Gradient:
        return Gradient(tuple(request.names), batch.results["me"], batch.results["gradient"], batch.phases)

    def _finish(self, steps: ParameterSteps, one_helicity: bool) -> None:
        steps.combine("me", (), self._coefficients([()], one_helicity))
        derivatives = self._coefficients([(name,) for name in self._names], one_helicity)
        steps.combine("gradient", (len(self._names),), derivatives)


class _Scan(ParameterVerb):
    def __init__(self, subject: Subject, code: LoadedCode, point: LoadedPoint, request: Request) -> None:
        super().__init__(subject, code, point, request)
        self._plan = plan = ScanPlan(subject, request.points)
        self.expansion = plan.expansion
        symbols = {symbol for own in code.structure.subprocesses for symbol in own.symbols}
        for own in plan.single.values():
            require_vector_masses(symbols, subject.resolved.model.interactions, own)

    def parts(self, one_helicity: bool) -> frozenset[str]:
        return super().parts(one_helicity).union([self._single_part(one_helicity)] * bool(self._plan.single))

    def width(self, one_helicity: bool) -> int:
        return self._plan.count

    def result(self, request: Request, batch: Batch) -> Scan:
        return Scan(batch.results["me"], batch.phases, self._plan.warnings)

    def _finish(self, steps: ParameterSteps, one_helicity: bool) -> None:
        shape, single = (self._plan.count,), self._plan.single
        if self.expansion:
            steps.combine("me", shape, self._from_polynomial(one_helicity), DENSE_TILE)
        if single or not self.expansion:
            programs = self._code.programs_of(self._single_part(one_helicity)) if single else []
            steps.evaluate_singly(single, programs, shape)

    def _single_part(self, one_helicity: bool) -> str:
        """An expansion without variables gives one helicity's term without writing those of all."""
        unvaried = (FamilyPattern(),) * len(self._code.structure.families)
        return Pattern(unvaried, False, True).part if one_helicity else summed.OBSERVABLE.name

    def _from_polynomial(self, one_helicity: bool) -> list[Sums]:
        """Each slot's weight at each point, so that no term needs to be stored."""
        entries = self._plan.by_polynomial
        spare = (0, -len(entries) % DENSE_TILE)  # the last entry is written several times
        tiles = np.pad(entries, spare, "edge").reshape(-1, DENSE_TILE).tolist()
        value = functools.cache(lambda name: np.pad(self._plan.values(name), spare, "edge"))
        sums = []
        for subprocesses, weights in self._terms(one_helicity).variants:
            slots = sorted({slot for own in weights.values() for slot in own})
            rows = dict(zip(slots, matrix := np.zeros((len(slots), DENSE_TILE * len(tiles))), strict=True))
            for product, own in weights.items():
                monomial = math.prod(map(value, product))
                for slot, weight in own.items():
                    rows[slot] += weight * monomial
            pieces = np.hsplit(matrix, len(tiles))
            sums.append(Sums(subprocesses, [(a, slots, b) for a, b in zip(tiles, pieces, strict=True)]))
        return sums


VERBS: dict[str, type[ParameterVerb]] = {"polynomial": _Polynomial, "gradient": _Gradient, "scan": _Scan}
