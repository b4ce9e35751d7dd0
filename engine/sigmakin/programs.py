"""Compiles the plans of a bridge into one binary: small ones inlined, the others as tables over shared
routines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sigmakin.backends.interface import Binary, Target, TaskTable
from sigmakin.kernel.ir import STAGED, Module, Type
from sigmakin.kernel.schedule import Machine, Schedule
from sigmakin.lowering.assembly import Routines, straight_line
from sigmakin.lowering.passes import Lowered
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.reduction import Helicities, Outputs
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import Layout

_STRAIGHT_LINE_BUDGET = 12  # in kernels of the largest size; past it, compiling would take too long
_CLEAR_GAIN = 0.93  # an estimated duration is too rough to trust a smaller gain
_SEARCH_BUDGET = 500_000  # operations of all the plans whose settings are searched


@dataclass(frozen=True, eq=False)
class Program:
    """One kernel of one family, and the recipe for its constants."""

    kernel: str
    table: TaskTable | None
    operations: int
    numbers: np.ndarray
    constants: list[tuple[Coefficient, bool]]
    factor: Coefficient
    weights: tuple[float, float]
    helicities: list[Helicities]
    mirrored: bool

    @classmethod
    def of(
        cls, kernel: str, table: TaskTable | None, operations: int, lowered: Lowered, real: Type
    ) -> "Program":
        graph, helicities, factor, weights, mirrored = lowered
        numbers = np.array(graph.numbers, np.float32 if real == "f32" else np.float64)
        return cls(kernel, table, operations, numbers, graph.constants, factor, weights, helicities, mirrored)


def compile_programs(
    target: Target, layout: Layout, jobs: Sequence[tuple[Plan, Outputs]]
) -> tuple[Binary, list[Program]]:
    collection = _Collection(target, layout)
    for plan, outputs in jobs:
        collection.add(plan, outputs)
    return collection.finish()


class _Collection:
    def __init__(self, target: Target, layout: Layout) -> None:
        self._target, self._layout, self._machine = target, layout, target.machine(layout.real)
        self._routines = Routines(layout, self._machine.cell)
        self._module = Module([], self._routines.routines, layout.real)
        self._programs: list[Program] = []
        self._in_fast_memory: dict[int, Schedule] = {}
        self._inlining_left, self._search_left = (
            _STRAIGHT_LINE_BUDGET * self._machine.straight_line,
            _SEARCH_BUDGET,
        )
        self._settings: dict[int, Machine] = {}

    def add(self, plan: Plan, outputs: Outputs) -> None:
        is_small = plan.operations <= min(self._machine.straight_line, max(self._inlining_left, 0))
        self._programs.append(self._inlined(plan, outputs) if is_small else self._staged(plan, outputs))

    def _inlined(self, plan: Plan, outputs: Outputs) -> Program:
        lowered = plan.inlined(outputs, self._layout, self._machine)
        kernel = straight_line(f"program{len(self._programs)}", lowered.graph, self._layout)
        self._module.kernels.append(kernel)
        self._inlining_left -= kernel.arithmetic
        return Program.of(kernel.name, None, kernel.arithmetic, lowered, self._layout.real)

    def _staged(self, plan: Plan, outputs: Outputs) -> Program:
        if id(plan) not in self._settings:
            self._search_left -= plan.operations
            self._settings[id(plan)] = self._best_settings(plan, outputs)
        known = len(self._routines.routines)
        for lowered, overflows in plan.staged(outputs, self._layout, self._settings[id(plan)]):
            self._routines.forget(known)
            schedule, operations = self._routines.schedule(lowered.graph)
            table = self._target.encode(schedule, self._layout.real, overflows)
            if overflows or table.scratch_bytes <= self._machine.scratch_bytes:
                break
        self._module.overflows |= overflows
        if not overflows:
            self._in_fast_memory[len(self._programs)] = schedule
        return Program.of(STAGED, table, operations, lowered, self._layout.real)

    def _best_settings(self, plan: Plan, outputs: Outputs) -> Machine:
        others = self._target.variations(self._machine) if self._search_left > 0 else []
        if not others:
            return self._machine
        durations = {other: self._duration(plan, outputs, other) for other in others}
        durations[self._machine] = self._duration(plan, outputs, self._machine) * _CLEAR_GAIN
        return min(durations, key=durations.__getitem__)

    def _duration(self, plan: Plan, outputs: Outputs, machine: Machine) -> float:
        known, (lowered, _) = len(self._routines.routines), next(plan.staged(outputs, self._layout, machine))
        schedule, _ = self._routines.schedule(lowered.graph)
        self._routines.forget(known)
        return self._target.duration(schedule, self._layout.real)

    def finish(self) -> tuple[Binary, list[Program]]:
        module, programs = self._module, self._programs
        for number, schedule in self._in_fast_memory.items() if module.overflows else ():
            programs[number] = replace(
                programs[number], table=self._target.encode(schedule, module.real, True)
            )
        module.largest_scratch = max((p.table.scratch_bytes for p in programs if p.table), default=0)
        return self._target.compile(module), programs
