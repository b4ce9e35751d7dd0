"""Fills device arrays with the weighted, cut events of one problem."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sigmakin.backends.library import load_module
from sigmakin.generation.cascade import PATH_COLUMNS, TILE, scratch_words, trace_cascade
from sigmakin.generation.cuts import trace_cuts
from sigmakin.generation.flat import flat_step
from sigmakin.generation.launch import Span, Step, collision_table, device_array, launch, pick, uniforms
from sigmakin.generation.problem import Problem
from sigmakin.generation.state import State
from sigmakin.kernel.ir import GROUP, Module
from sigmakin.kernel.trace import Tracer
from sigmakin.results import Array

if TYPE_CHECKING:
    from sigmakin.bridge import Bridge

_CHUNK_BYTES = 192 << 20  # of momenta
_CHUNK_SECONDS = 0.25  # so that other callers get their turn, and an interrupt is heard
_SCRATCH_BYTES = {"cpu": 8 << 20, "cuda": 256 << 20}
_OPERATIONS_PER_RULE = 250


@dataclass(frozen=True)
class Chunk:
    momenta: Array
    columns: dict[str, Array]  # for the bridge
    rows: dict[str, Array]  # all that the kernels wrote
    phases: dict[str, float]


class Sampler:
    """Without a state, phase space is flat. For one thread at a time."""

    def __init__(self, bridge: "Bridge", problem: Problem, state: State | None) -> None:
        self._bridge, self._problem, self._backend = bridge, problem, bridge.backend
        structure, count = (problem.incoming, problem.outgoing), len(problem.subprocesses)
        self._steps: list[Step] = []
        tables = {
            "collision": collision_table(problem.collision),
            "cuts": np.array([topology.limits.table() for topology in problem.topologies]),
        }
        if len(bridge.subprocesses) > 1:
            tables["subprocess_shares"] = np.full(count, 1 / count)
            tables["subprocess_numbers"] = np.array([count, *problem.subprocesses], np.int32)
            self._steps.append(Step("random", load_module(self._backend, trace_choice).kernel("choose")))
        cutting = load_module(self._backend, trace_cuts, *structure) if problem.has_cuts else None
        cuts = [Step("phase_space", cutting.kernel("cuts", 300 * problem.outgoing))] if cutting else []
        self._scratch_words, operations = 0, 1000 * problem.outgoing
        if state is None:
            tables["masses"] = np.array(
                [[leg.mass for leg in topology.final] for topology in problem.topologies]
            )
            self._steps += [flat_step(self._backend, *structure), *cuts]
        else:
            tables |= problem.tables.arrays | state.arrays(problem.tables)
            tables["slots"] = np.array([problem.tables.slots], np.int32)
            self._scratch_words = scratch_words(problem.outgoing, problem.tables.slots)
            library = load_module(self._backend, trace_cascade, *structure)
            weighing = _OPERATIONS_PER_RULE * len(problem.tables.rule_kinds) // count
            draw, weigh = library.kernel("draw", operations), library.kernel("weigh", weighing)
            self._steps += [Step("phase_space", draw), *cuts, Step("phase_space", weigh)]
            operations += weighing
        self._tables = {name: self._backend.to_device(table) for name, table in tables.items()}
        bridge.counters.add_transfers(to_device=sum(table.nbytes for table in tables.values()))
        in_time = _CHUNK_SECONDS * self._backend.operations_per_second / (bridge.operations + operations)
        self.chunk_events = max(int(min(in_time, _CHUNK_BYTES / (32 * sum(structure)))) // GROUP, 1) * GROUP

    def spans(self, whole: Span) -> list[Span]:
        """Chunks of bounded size and duration; one, even for no events."""
        starts = range(0, whole.events or 1, self.chunk_events)
        return [
            Span(whole.seed, whole.first_event + start, min(self.chunk_events, whole.events - start))
            for start in starts
        ]

    def draw(self, span: Span, with_path: bool = False) -> Chunk:
        backend, problem, events = self._backend, self._problem, span.events
        rows = {
            "momenta": device_array(backend, events, problem.incoming + problem.outgoing, 4),
            "weight": device_array(backend, events),
        }
        columns = {"weight": rows["weight"]}
        if "subprocess_numbers" in self._tables:
            rows["subprocess"] = device_array(backend, events, dtype=np.int32)
            rows["subprocess_number"] = columns["subprocess"] = device_array(backend, events, dtype=np.int32)
        if with_path:
            rows["path"] = device_array(backend, events, problem.outgoing - 1, PATH_COLUMNS)
        shared, piece = self._tables, None
        if self._scratch_words:
            piece = max(_SCRATCH_BYTES[backend.name] // (8 * self._scratch_words * GROUP), 1) * GROUP
            shared = shared | {
                "scratch": device_array(backend, min(piece, events) + TILE, self._scratch_words)
            }
        phases = launch(backend, self._steps, span, shared, rows, self._bridge.counters, piece)
        return Chunk(rows["momenta"], columns, rows, phases)


def trace_choice() -> Module:
    """Draws each event's subprocess: its place in the problem, and its number in the bridge."""
    tracer = Tracer()
    numbers = tracer.buffer("subprocess_numbers", "i32")
    place = pick(tracer, "subprocess_shares", 0, numbers[0], uniforms(tracer, 0)[0])
    tracer.buffer("subprocess", "i32", writable=True)[tracer.index] = place
    tracer.buffer("subprocess_number", "i32", writable=True)[tracer.index] = numbers[place + 1]
    return Module([tracer.finish("choose")])
