"""Evaluates and unweights batches for one process at one parameter point."""

import math
import threading
from collections.abc import Callable, Collection, Sequence

import numpy as np
from cachetools import LRUCache

from sigmakin.api.arrays import Array
from sigmakin.api.columns import COLUMNS
from sigmakin.api.counters import Counters
from sigmakin.api.results import Evaluation, Request, Sample, Summary, fresh_seed
from sigmakin.api.screen import Screen, read_screen
from sigmakin.backends.interface import Backend
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import BatchError, InputError
from sigmakin.runtime.admission import check_options, input_arrays
from sigmakin.runtime.batch import Batch, RowFault
from sigmakin.runtime.code import loaded_code
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.faults import explain
from sigmakin.runtime.kernels.control import Report
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.recipes import Action, Recipe, build_pipeline, needed_parts
from sigmakin.runtime.screens import LoadedScreen, Screening

_MERGED_ROWS = 1 << 13  # a larger batch keeps the device busy by itself
_MOST_PIPELINES = 32  # callers use a handful, and the bound is there for one who tries every set of columns
_MOST_SCREENS = 8


def recipe_of(request: Request, momentum_type: str = "float64", may_merge: bool = False) -> Recipe:
    if request.verb == "sequence":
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
        self._pipelines: LRUCache[Recipe, Pipeline] = LRUCache(_MOST_PIPELINES)
        self._screens: LRUCache[str, LoadedScreen] = LRUCache(_MOST_SCREENS)
        self._lock = threading.Lock()

    def missing_parts(self, request: Request) -> frozenset[str]:
        """What the request would have to wait for. A service compiles those in a child process."""
        check_options(request, len(self.point.subprocesses))
        return self.code.missing(needed_parts(recipe_of(request)))

    def load(self, parts: Collection[str]) -> None:
        if self.code.missing(parts):
            with self.counters.timing("compile"):
                self.code.load(parts)

    def load_all(self) -> None:
        """Everything that the columns can ask for."""
        self.load(needed_parts(Recipe(Action.SEQUENCE, frozenset(COLUMNS))))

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

    def run(self, requests: Sequence[Request]) -> list[Evaluation | Sample | InputError]:
        admitted: list[Batch | InputError] = []
        for request in requests:
            try:
                admitted.append(self._admit(request, len(requests) > 1))
            except InputError as error:
                admitted.append(error)
        self.executor.run([batch for batch in admitted if isinstance(batch, Batch) and not batch.fault])
        return [
            self._result(request, batch) if isinstance(batch, Batch) else batch
            for request, batch in zip(requests, admitted, strict=True)
        ]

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

    def _pipeline(self, recipe: Recipe) -> Pipeline:
        with self._lock:
            pipeline = self._pipelines.get(recipe)
        if pipeline is None:
            pipeline = self.build(recipe)
            with self._lock:
                pipeline = self._pipelines.setdefault(recipe, pipeline)
        return pipeline

    def _admit(self, request: Request, has_company: bool) -> Batch:
        check_options(request, len(self.point.subprocesses))
        inputs, resident = input_arrays(request, self.backend, self.code.structure.legs)
        momenta = inputs["momenta"]
        may_merge = has_company and len(momenta) <= _MERGED_ROWS and not (resident and self.backend.has_bus)
        recipe = recipe_of(request, "float32" if momenta.itemsize == 4 else "float64", may_merge)
        if request.screen is not None and request.max_weight:
            recipe = recipe._replace(screening=self.screening(request.screen, request.max_weight))
        batch = Batch(self._pipeline(recipe), len(momenta), inputs, resident, may_merge=may_merge)
        if recipe.job is not Action.SEQUENCE:
            batch.seed = fresh_seed() if request.seed is None else int(request.seed)
            batch.first_event = int(request.first_event)
            if request.max_weight is None:
                self.settle_bound(batch, lambda job: self._pipeline(recipe._replace(job=job)))
            else:
                batch.max_weight = float(request.max_weight)
        return batch

    def _result(self, request: Request, batch: Batch) -> Evaluation | Sample | BatchError:
        if batch.fault:
            return self._explain(batch, batch.fault)
        if request.verb == "sequence":
            return Evaluation.of(batch.results, batch.phases)
        if not request.returns_momenta:
            return self.sample(batch)
        momenta = batch.inputs["momenta"].take(batch.results["index"], axis=0)
        return self.sample(batch, momenta.astype(np.float64, copy=False))

    def _explain(self, batch: Batch, fault: RowFault) -> BatchError:
        row = slice(fault.row, fault.row + 1)
        values = {name: self.backend.to_host(array[row])[0] for name, array in batch.inputs.items()}
        return explain(fault, values, self.point.subprocesses, self.code.structure.incoming)
