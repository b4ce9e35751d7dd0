"""Puts the phase-space kernels of one integral in front of a bridge's own, in one pipeline."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sigmakin.api.results import Sample
from sigmakin.backends.library import load_module
from sigmakin.errors import BatchError
from sigmakin.generation.cuts import trace_cuts
from sigmakin.generation.cuts.card_kernel import card_cuts_in_use, card_tables, trace_card_cuts
from sigmakin.generation.event import collision_table, uniforms
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.event_steps import EventSteps
from sigmakin.generation.integral import Integral, once_for_each_integral
from sigmakin.generation.phase_space import PhaseSpace, Site
from sigmakin.kernel.ir import GROUP, Module
from sigmakin.kernel.trace import Tracer, select
from sigmakin.process.flavours import MAX_SUBPROCESSES
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Table
from sigmakin.runtime.recipes import Action, Recipe
from sigmakin.runtime.screens import Screening

_CHUNK_BYTES = 192 << 20  # of the momenta that a chunk may accept
_CHUNK_SECONDS = 0.25  # so that other callers get their turn, and an interrupt is heard
_CUTS_PER_PARTICLE = 300  # operations; it only sets the size of a launch
_CHOICE_STEPS = MAX_SUBPROCESSES.bit_length()  # of a bisection


class TriedEvents(NamedTuple):
    """Of every event that was tried, on the host."""

    weights: np.ndarray  # with the matrix element; 0 where that is not finite
    subprocesses: np.ndarray  # places in the integral's list
    paths: np.ndarray  # how each was drawn, if that was asked for

    @classmethod
    def joined(cls, parts: Iterable["TriedEvents"]) -> "TriedEvents":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, chosen: np.ndarray) -> "TriedEvents":
        return TriedEvents(*(column[chosen] for column in self))


class Sampler:
    """For one thread at a time. `accepted_share` is the most of the tried events that may be accepted."""

    def __init__(
        self,
        evaluator: Evaluator,
        integral: Integral,
        phase_space: PhaseSpace,
        steps: EventSteps,
        screening: Screening | None = None,
        accepted_share: float = 1.0,
    ) -> None:
        self._evaluator, self._integral = evaluator, integral
        self._phase_space, self._steps = phase_space, steps
        self._screening, self._accepted_share = screening, accepted_share
        self._backend = backend = evaluator.backend
        self._chooses = len(evaluator.point.subprocesses) > 1
        self._pipelines: dict[object, Pipeline] = {}
        self._card_cuts, tables = _cuts_and_collision(integral)
        tables = tables | phase_space.tables()
        tables["subprocess_sums"] = np.cumsum([0, *tables["subprocess_shares"]])
        self._tables: dict[str, Binding] = {
            name: Table.upload(table, backend, evaluator.counters) for name, table in tables.items()
        }

    @property
    def chunk_events(self) -> int:
        operations = (self._screening or self._evaluator.code).operations + self._phase_space.operations
        in_time = _CHUNK_SECONDS * self._backend.operations_per_second / operations
        row_bytes = 32 * (self._integral.incoming + self._integral.outgoing)
        return max(int(min(in_time, _CHUNK_BYTES / (row_bytes * self._accepted_share))) // GROUP, 1) * GROUP

    def unweight(self, events: EventRange, bound: float | None, is_for_screen: bool = False) -> Sample:
        """The accepted events, on the device. Without a `bound`, the largest of their weights serves."""
        job = Action.UNWEIGHT_BY_LARGEST if bound is None else Action.UNWEIGHT
        pipeline = self._pipeline(job, is_for_screen=is_for_screen)
        batch = Batch(pipeline, events.events, {}, True, events.seed, events.first_event, bound)
        if bound is None:
            self._evaluator.settle_bound(batch, self._pipeline)
        return self._evaluator.sample(self._run(batch))

    def survey(self, events: EventRange, with_path: bool = False) -> TriedEvents:
        pipeline = self._pipeline(Action.SEQUENCE, with_path)
        batch = self._run(Batch(pipeline, events.events, {}, True, events.seed, events.first_event))
        results = {name: self._backend.to_host(column) for name, column in batch.results.items()}
        weights = results["me"] * results["weight"]
        places = results.get("place", np.zeros(events.events, np.int32))
        paths = [results[name] for name in ("path", "beam_path") if name in results]
        return TriedEvents(
            np.where(np.isfinite(weights), weights, 0), places, np.hstack(paths) if paths else np.empty(0)
        )

    def paths(self, seed: int, event_numbers: np.ndarray) -> np.ndarray:
        """Draws these events again, without their matrix elements."""
        if "paths" not in self._pipelines:
            self._pipelines["paths"] = pipeline = Pipeline()
            pipeline.declare("event_numbers", np.int64, Role.INPUT)
            self._add_phase_space(pipeline, Role.WORK, with_path=True)
            pipeline.phases["copy_out"] = []
        batch = Batch(
            self._pipelines["paths"], len(event_numbers), {"event_numbers": event_numbers}, False, seed
        )
        return self._run(batch).results["path"]

    def _run(self, batch: Batch) -> Batch:
        self._evaluator.executor.run([batch])
        if batch.fault:
            raise BatchError(
                f"event {batch.first_event + batch.fault.row} of seed {batch.seed} is off shell or "
                "unbalanced, since double precision cannot resolve these masses at this energy"
            )
        return batch

    def _pipeline(self, job: Action, with_path: bool = False, is_for_screen: bool = False) -> Pipeline:
        if (key := (job, with_path, is_for_screen)) not in self._pipelines:
            source = Pipeline()
            source.share({"event_numbers": None})
            self._add_phase_space(source, Role.RESULT if job is Action.SEQUENCE else Role.WORK, with_path)
            self._steps.add_after_cuts(source)
            columns = frozenset(["weight", *["subprocess"] * self._chooses, *self._steps.columns])
            screening = self._screening if job is Action.UNWEIGHT else None
            recipe = Recipe(
                job, columns, screening=screening, weighs_helicities=self._steps.weighs_helicities
            )
            pipeline = self._evaluator.build(recipe, source)
            if job is not Action.SEQUENCE:
                self._steps.add_for_accepted(pipeline, is_for_screen)
            self._pipelines[key] = pipeline
        return self._pipelines[key]

    def _add_phase_space(self, pipeline: Pipeline, surveyed: Role, with_path: bool) -> None:
        """The steps that fill `momenta`, `weight` and `subprocess`."""
        backend, integral = self._backend, self._integral
        legs = integral.incoming, integral.outgoing
        pipeline.declare("momenta", (np.float64, (sum(legs), 4)))
        pipeline.declare("weight", np.float64, surveyed)
        if self._chooses:
            pipeline.declare("subprocess", np.int32)
            pipeline.declare("place", np.int32, surveyed)
            pipeline.add("random", load_module(backend, trace_choice).kernel("choose"), own=self._tables)
        # The phase-space kernels know a subprocess by its place in the integral.
        own = self._tables | {"subprocess": "place" if self._chooses else None}

        def add_cuts() -> None:
            operations = _CUTS_PER_PARTICLE * integral.outgoing
            if "cuts" in own:
                library = load_module(backend, trace_cuts, *legs)
                pipeline.add("phase_space", library.kernel("cuts", operations), own=own)
            if self._card_cuts:
                library = load_module(backend, trace_card_cuts, *legs, self._card_cuts)
                pipeline.add("phase_space", library.kernel("card_cuts", operations), own=own)

        self._steps.add_before_phase_space(pipeline)
        self._phase_space.add_steps(Site(pipeline, backend, own, add_cuts, with_path))
        pipeline.operations += self._phase_space.operations


@once_for_each_integral
def _cuts_and_collision(integral: Integral) -> tuple[tuple[str, ...], dict[str, np.ndarray]]:
    """The cuts that need the run card's kernel, and the tables that every phase space has."""
    limits, card = [topology.limits for topology in integral.topologies], integral.conditions.card
    tables = {
        "collision": collision_table(integral.collision),
        "subprocess_numbers": np.array([len(limits), *integral.subprocesses], np.int32),
    }
    if any(each.in_use() or each.windows for each in limits):
        tables["cuts"] = np.array([each.table() for each in limits])
    if in_use := card_cuts_in_use(card, limits):
        tables |= card_tables(
            card, limits, [[leg.mass for leg in each.final] for each in integral.topologies]
        )
    return in_use, tables


def trace_choice() -> Module:
    """Draws each event's subprocess: its place in the integral, and its number in the bridge."""
    tracer = Tracer()
    numbers, sums = tracer.buffer("subprocess_numbers", "i32"), tracer.buffer("subprocess_sums")
    uniform, place = uniforms(tracer, 0)[0], tracer.constant(0, "int")
    for step in reversed(range(_CHOICE_STEPS)):
        later = select(place + (1 << step) < numbers[0], place + (1 << step), place)
        place = select(sums[later] <= uniform, later, place)
    tracer.buffer("place", "i32", writable=True)[tracer.index] = place
    tracer.buffer("subprocess", "i32", writable=True)[tracer.index] = numbers[place + 1]
    return Module([tracer.finish("choose")])
