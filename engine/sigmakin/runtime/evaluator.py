"""Evaluates and unweights batches for one process at one parameter point."""

import functools
import math
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from sigmakin.api.arrays import Array
from sigmakin.api.columns import COLUMNS
from sigmakin.api.counters import Counters
from sigmakin.api.results import (
    PARAMETER_VERBS,
    Evaluation,
    Outcome,
    Projection,
    Request,
    Sample,
    Summary,
    fresh_seed,
)
from sigmakin.api.screen import Screen, read_screen
from sigmakin.backends.interface import Backend
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import BatchError, InputError, SigmakinError
from sigmakin.runtime.admission import check_options, input_arrays
from sigmakin.runtime.bad_rows import blanking
from sigmakin.runtime.batch import Batch, RowFault
from sigmakin.runtime.code import loaded_code
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.faults import explain
from sigmakin.runtime.kernels.control import Report
from sigmakin.runtime.parameter_calls import ParameterCalls
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.projection import projection_pipeline
from sigmakin.runtime.recipes import Action, Recipe, build_pipeline, needed_parts
from sigmakin.runtime.screens import LoadedScreen, Screening

_MERGED_ROWS = 1 << 13  # a larger batch keeps the device busy by itself
_MOST_PIPELINES = 32  # callers use a handful, and the bound is there for one who tries every set of columns
_MOST_SCREENS = 8


class MissingPartsError(SigmakinError):
    """An evaluator that may not compile was asked for these parts."""

    def __init__(self, parts: frozenset[str]) -> None:
        super().__init__(f"these parts are not loaded: {', '.join(sorted(parts)):.200}")
        self.parts = parts


def recipe_of(request: Request, momentum_type: str = "float64", may_merge: bool = False) -> Recipe:
    if request.verb != "unweight":
        job = Action.SEQUENCE
    else:
        job = Action.UNWEIGHT_BY_LARGEST if request.max_weight is None else Action.UNWEIGHT
    return Recipe(job, frozenset(request.columns), request.all_outputs, momentum_type, may_merge)


class Evaluator:
    """Any number of threads may share one. Call it through `backend.call`."""

    def __init__(self, resolved: Resolved, backend: Backend, counters: Counters) -> None:
        self.resolved, self.backend, self.counters = resolved, backend, counters
        self.code = loaded_code(resolved, backend)
        self.point = LoadedPoint(self.code, resolved.model.interactions, resolved.point, counters)
        self.executor = Executor(backend, counters)
        self._parameter_calls = ParameterCalls(resolved, self.code, self.point)
        self.may_compile = True  # a service compiles in a child process, under its limits
        self._pipelines: LRUCache[Hashable, Pipeline] = LRUCache(_MOST_PIPELINES)
        self._blanking: WeakKeyDictionary[Pipeline, Pipeline] = WeakKeyDictionary()
        self._screens: LRUCache[str, LoadedScreen] = LRUCache(_MOST_SCREENS)
        self._lock = threading.Lock()

    def missing_parts(self, request: Request) -> frozenset[str]:
        """What the request would have to wait for. A service compiles those in a child process."""
        check_options(request, len(self.point.subprocesses))
        if request.verb in PARAMETER_VERBS:
            return self.code.missing(self._parameter_calls.needed_parts(request))
        return self.code.missing(() if request.verb == "project" else needed_parts(recipe_of(request)))

    def further_entries(self, request: Request) -> int:
        """The numbers in a row of the result, beside `me` and the choices. The parts must be loaded."""
        if request.verb in PARAMETER_VERBS:
            return self._parameter_calls.result_width(request)
        if request.verb == "project":
            return 4 * self.code.structure.legs
        return sum(map(self.code.width, request.all_outputs))

    def load(self, parts: Collection[str], are_compiled: bool = False) -> None:
        if missing := self.code.missing(parts):
            if not (self.may_compile or are_compiled):
                raise MissingPartsError(missing)
            with self.counters.timing("compile"):
                self.code.load(parts)

    def load_all(self) -> None:
        """Everything that the columns can ask for."""
        self.load(needed_parts(Recipe(Action.SEQUENCE, frozenset(COLUMNS) - {"spin_leg", "spin_vector"})))

    def has_screen(self, screen: Screen) -> bool:
        return screen.id in self._screens

    def screening(self, data: object, max_weight: float) -> Screening:
        """For a recipe. `data` is what `train_screen` returned."""
        return self.load_screen(read_screen(data)).for_bound(max_weight)

    def load_screen(self, screen: Screen) -> LoadedScreen:
        with self._lock:
            loaded = self._screens.get(screen.id)
        if loaded is None:
            screen.check_bridge(self.resolved.id)
            self.load([CHANNEL_LISTS] if screen.channels else [])
            with self.counters.timing("compile"):
                loaded = LoadedScreen(
                    screen, self.code, self.counters, self.resolved.spec.precision == "double"
                )
            with self._lock:
                loaded = self._screens.setdefault(screen.id, loaded)
        return loaded

    def build(self, recipe: Recipe, source: Pipeline | None = None) -> Pipeline:
        self.load(needed_parts(recipe))
        return build_pipeline(self.code, self.point, recipe, source)

    def run(self, requests: Sequence[Request]) -> list[Outcome | InputError]:
        admitted: list[Batch | Outcome | InputError] = []
        for request in requests:
            try:
                check_options(request, len(self.point.subprocesses))
                if request.verb in PARAMETER_VERBS:
                    result = self._parameter_calls.run(request, self.evaluate, self.load)
                    admitted.append(result.like(request.momenta))
                else:
                    admitted.append(self._admit(request, len(requests) > 1))
            except InputError as error:
                admitted.append(error)
        self.executor.run([batch for batch in admitted if isinstance(batch, Batch) and not batch.fault])
        return [
            self._result(request, batch) if isinstance(batch, Batch) else batch
            for request, batch in zip(requests, admitted, strict=True)
        ]

    def evaluate(self, request: Request, pipeline_for: Callable[[Recipe], Pipeline]) -> Batch:
        """Run the request's rows through another pipeline than `sequence`'s. A bad row raises its error."""
        inputs, resident, recipe = self._read(request, has_company=False)
        batch = Batch(
            self._for_bad_rows(request, pipeline_for(recipe)), len(inputs["momenta"]), inputs, resident
        )
        self.executor.run([batch])
        if batch.fault:
            raise self._explain(batch, batch.fault, request.first_row)
        return batch

    def settle_bound(self, batch: Batch, pipeline_for: Callable[[Action], Pipeline]) -> None:
        """Make sure that a batch without a `max_weight` is unweighted against its own largest weight.

        One launch finds that by itself. A batch of several takes a first round, which accepts nothing and
        leaves `me` on the device for the second.
        """
        if batch.rows <= self.executor.most_rows(batch.pipeline, batch.resident):
            return
        kept = {"me": self.backend.to_device(self.backend.empty(8 * batch.rows))}
        first = Batch(pipeline_for(Action.UNWEIGHT), batch.rows, batch.inputs, batch.resident, kept=kept)
        first.seed, first.first_event, first.max_weight = batch.seed, batch.first_event, math.inf
        self.executor.run([first])
        batch.pipeline, batch.kept, batch.may_merge = pipeline_for(Action.UNWEIGHT_EVALUATED), kept, False
        batch.max_weight = Report.total(first.reports).largest
        batch.phases, batch.fault = first.phases, first.fault

    def sample(self, batch: Batch, momenta: Array | None = None) -> Sample:
        """Of a batch that has run. Its own results hold the momenta, if its pipeline made them."""
        _, accepted, overweight, abnormal, evaluated, total, squares, largest = Report.total(batch.reports)
        bound = batch.max_weight or largest
        summary = Summary(
            batch.rows, accepted, overweight, abnormal, total, squares, bound, largest, batch.seed, evaluated
        )
        return Sample.of({"momenta": momenta, **batch.results}, summary, batch.phases)

    def _cached(self, key: Hashable, build: Callable[[], Pipeline]) -> Pipeline:
        with self._lock:
            pipeline = self._pipelines.get(key)
        if pipeline is None:
            pipeline = build()
            with self._lock:
                pipeline = self._pipelines.setdefault(key, pipeline)
        return pipeline

    def _pipeline(self, recipe: Recipe) -> Pipeline:
        return self._cached(recipe, lambda: self.build(recipe))

    def _for_bad_rows(self, request: Request, pipeline: Pipeline) -> Pipeline:
        if request.invalid == "refuse":
            return pipeline
        if pipeline not in self._blanking:
            self._blanking.setdefault(pipeline, blanking(pipeline, self.backend))
        return self._blanking[pipeline]

    def _read(self, request: Request, has_company: bool) -> tuple[dict[str, Array], bool, Recipe]:
        """The arrays, whether they are on the device, and the recipe for them."""
        structure = self.code.structure
        inputs, resident = input_arrays(request, self.backend, structure.legs, structure.incoming)
        momenta = inputs["momenta"]
        may_merge = has_company and len(momenta) <= _MERGED_ROWS and not (resident and self.backend.has_bus)
        return (
            inputs,
            resident,
            recipe_of(request, "float32" if momenta.itemsize == 4 else "float64", may_merge),
        )

    def _admit(self, request: Request, has_company: bool) -> Batch:
        inputs, resident, recipe = self._read(request, has_company)
        rows, given_legs, _ = inputs["momenta"].shape
        if request.screen is not None and request.max_weight:
            recipe = recipe._replace(screening=self.screening(request.screen, request.max_weight))
        if request.verb == "project":
            build = functools.partial(projection_pipeline, self.code, self.point, recipe, given_legs)
            pipeline = self._cached((recipe, given_legs), build)
        else:
            pipeline = self._pipeline(recipe)
        batch = Batch(
            self._for_bad_rows(request, pipeline), rows, inputs, resident, may_merge=recipe.may_merge
        )
        if recipe.job is not Action.SEQUENCE:
            batch.seed = fresh_seed() if request.seed is None else int(request.seed)
            batch.first_event = int(request.first_event)
            if request.max_weight is None:
                self.settle_bound(batch, lambda job: self._pipeline(recipe._replace(job=job)))
            else:
                batch.max_weight = float(request.max_weight)
        return batch

    def _result(self, request: Request, batch: Batch) -> Outcome | BatchError:
        if batch.fault:
            return self._explain(batch, batch.fault, request.first_row)
        if request.verb == "sequence":
            return Evaluation.of(batch.results, batch.phases).like(request.momenta)
        if request.verb == "project":
            return Projection(batch.results["momenta"], batch.phases).like(request.momenta)
        momenta = None
        if request.returns_momenta:
            momenta = (
                batch.inputs["momenta"].take(batch.results["index"], axis=0).astype(np.float64, copy=False)
            )
        return self.sample(batch, momenta).like(request.momenta)

    def _explain(self, batch: Batch, fault: RowFault, first_row: int) -> BatchError:
        row = slice(fault.row, fault.row + 1)
        values = {name: self.backend.to_host(array[row])[0] for name, array in batch.inputs.items()}
        named = fault._replace(row=first_row + fault.row)
        return explain(named, values, self.point.subprocesses, self.code.structure.incoming)
