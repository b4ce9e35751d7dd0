"""Puts the phase-space kernels of one problem in front of a bridge's own, in one pipeline."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sigmakin.api.results import Sample
from sigmakin.backends.library import load_module
from sigmakin.errors import BatchError
from sigmakin.generation.cascade import PATH_COLUMNS, scratch_words, trace_cascade
from sigmakin.generation.cuts import trace_cuts
from sigmakin.generation.event import collision_table, pick, uniforms
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.flat import add_flat_step
from sigmakin.generation.problem import Integral
from sigmakin.generation.state import SamplerState
from sigmakin.kernel.ir import GROUP, Module
from sigmakin.kernel.trace import Tracer
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Table
from sigmakin.runtime.recipes import Action, Recipe

_CHUNK_BYTES = 192 << 20  # of momenta, if every event of a chunk were accepted
_CHUNK_SECONDS = 0.25  # so that other callers get their turn, and an interrupt is heard
# Rough costs for one event. They only set the sizes of launches and chunks.
_DRAWING_PER_PARTICLE, _CUTS_PER_PARTICLE, _WEIGHING_PER_SPLITTING = 1000, 300, 250


class TriedEvents(NamedTuple):
    """Of every event that was tried, on the host."""

    weights: np.ndarray  # with the matrix element; 0 where that is not finite
    subprocesses: np.ndarray  # places in the problem's list
    paths: np.ndarray  # for each step of the cascade, its splitting and its three variables

    @classmethod
    def joined(cls, parts: Iterable["TriedEvents"]) -> "TriedEvents":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, chosen: np.ndarray) -> "TriedEvents":
        return TriedEvents(*(column[chosen] for column in self))


class Sampler:
    """Without a state, phase space is flat. For one thread at a time."""

    def __init__(self, evaluator: Evaluator, problem: Integral, state: SamplerState | None) -> None:
        self._evaluator, self._problem, self._is_flat = evaluator, problem, state is None
        self._backend = backend = evaluator.backend
        self._chooses = len(evaluator.point.subprocesses) > 1
        self._pipelines: dict[tuple[Action, bool], Pipeline] = {}
        self._tables: dict[str, Binding] = {"subprocess_shares": None}
        for name, table in self._host_tables(state).items():
            self._tables[name] = Table.upload(table, backend, evaluator.counters)
        splittings = 0 if state is None else len(problem.tables.splitting_groups) // len(problem.subprocesses)
        self._drawing = _DRAWING_PER_PARTICLE * problem.outgoing
        self._weighing = _WEIGHING_PER_SPLITTING * splittings
        operations = evaluator.code.operations + self._drawing + self._weighing
        in_time = _CHUNK_SECONDS * backend.operations_per_second / operations
        in_memory = _CHUNK_BYTES / (32 * (problem.incoming + problem.outgoing))
        self.chunk_events = max(int(min(in_time, in_memory)) // GROUP, 1) * GROUP

    def unweight(self, span: EventRange, bound: float | None) -> Sample:
        """The accepted events, on the device. Without a `bound`, the span's largest weight serves."""
        pipeline = self._pipeline(Action.UNWEIGHT_BY_LARGEST if bound is None else Action.UNWEIGHT)
        batch = Batch(pipeline, span.events, {}, True, span.seed, span.first_event, bound)
        if bound is None:
            self._evaluator.settle_bound(batch, self._pipeline)
        return self._evaluator.sample(self._run(batch))

    def survey(self, span: EventRange, with_path: bool = False) -> TriedEvents:
        pipeline = self._pipeline(Action.SEQUENCE, with_path)
        results = self._run(Batch(pipeline, span.events, {}, False, span.seed, span.first_event)).results
        weights = results["me"] * results["weight"]
        places = results.get("place", np.zeros(span.events, np.int32))
        return TriedEvents(
            np.where(np.isfinite(weights), weights, 0), places, results.get("path", np.empty(0))
        )

    def _run(self, batch: Batch) -> Batch:
        self._evaluator.executor.run([batch])
        if batch.fault:
            raise BatchError(
                f"event {batch.first_event + batch.fault.row} of seed {batch.seed} is off shell or "
                "unbalanced, since double precision cannot resolve these masses at this energy"
            )
        return batch

    def _host_tables(self, state: SamplerState | None) -> dict[str, np.ndarray]:
        problem, count = self._problem, len(self._problem.subprocesses)
        tables = {
            "collision": collision_table(problem.collision),
            "cuts": np.array([topology.limits.table() for topology in problem.topologies]),
        }
        if self._chooses:
            tables["subprocess_shares"] = np.full(count, 1 / count)
            tables["subprocess_numbers"] = np.array([count, *problem.subprocesses], np.int32)
        if state is None:
            masses = [[leg.mass for leg in topology.final] for topology in problem.topologies]
            return tables | {"masses": np.array(masses, float)}
        slots = np.array([problem.tables.slots], np.int32)
        return tables | problem.tables.arrays | state.arrays(problem.tables) | {"slots": slots}

    def _pipeline(self, job: Action, with_path: bool = False) -> Pipeline:
        if (job, with_path) not in self._pipelines:
            columns = frozenset(["weight", *["subprocess"] * self._chooses])
            source = self._phase_space(Role.RESULT if job is Action.SEQUENCE else Role.WORK, with_path)
            self._pipelines[job, with_path] = self._evaluator.build(Recipe(job, columns), source)
        return self._pipelines[job, with_path]

    def _phase_space(self, surveyed: Role, with_path: bool) -> Pipeline:
        """The steps that fill `momenta`, `weight` and `subprocess`."""
        pipeline, backend, problem = Pipeline(), self._backend, self._problem
        legs = problem.incoming, problem.outgoing
        pipeline.declare("momenta", (np.float64, (sum(legs), 4)))
        pipeline.declare("weight", np.float64, surveyed)
        if with_path:
            pipeline.declare("path", (np.float64, (problem.outgoing - 1, PATH_COLUMNS)), Role.RESULT)
        if self._chooses:
            pipeline.declare("subprocess", np.int32)
            pipeline.declare("place", np.int32, surveyed)
            pipeline.add("random", load_module(backend, trace_choice).kernel("choose"), own=self._tables)
        # The phase-space kernels know a subprocess by its place in the problem.
        own = self._tables | {
            "subprocess": "place" if self._chooses else None,
            "path": "path" if with_path else None,
        }

        def add_cuts() -> None:
            if problem.has_cuts:
                library = load_module(backend, trace_cuts, *legs)
                pipeline.add("phase_space", library.kernel("cuts", _CUTS_PER_PARTICLE * legs[1]), own=own)

        if self._is_flat:
            add_flat_step(pipeline, backend, *legs, own)
            add_cuts()
            return pipeline
        pipeline.declare("scratch", (np.float64, (scratch_words(problem.outgoing, problem.tables.slots),)))
        cascade = load_module(backend, trace_cascade, *legs)
        pipeline.add("phase_space", cascade.kernel("draw", self._drawing), own=own)
        add_cuts()
        pipeline.add("phase_space", cascade.kernel("weigh", self._weighing), own=own)
        pipeline.operations += self._drawing + self._weighing
        return pipeline


def trace_choice() -> Module:
    """Draws each event's subprocess: its place in the problem, and its number in the bridge."""
    tracer = Tracer()
    numbers = tracer.buffer("subprocess_numbers", "i32")
    place = pick(tracer, "subprocess_shares", 0, numbers[0], uniforms(tracer, 0)[0])
    tracer.buffer("place", "i32", writable=True)[tracer.index] = place
    tracer.buffer("subprocess", "i32", writable=True)[tracer.index] = numbers[place + 1]
    return Module([tracer.finish("choose")])
