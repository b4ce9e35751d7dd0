"""Gathers the programs of one observable, one for each family, into one module.

This takes a `Plan` for each family. A small one becomes a kernel of its own, in straight-line code. A large
one becomes a task table for the module's staged kernel.
"""

from dataclasses import dataclass, replace

import numpy as np

from sigmakin.amplitude.derived_symbols import DerivedSymbol
from sigmakin.backends.interface import Target, TaskTable
from sigmakin.compiler.tuning import Tuner
from sigmakin.kernel.ir import REAL_BYTES, STAGED, Module
from sigmakin.kernel.schedule import Schedule
from sigmakin.lowering.assembly import Routines, straight_line
from sigmakin.lowering.passes import Lowered
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import OutputEntry
from sigmakin.stopwatch import Stopwatch
from sigmakin.tasks.graph import Constant, Layout

# Straight-line code is slow to compile, so a module holds no more than this many kernels of the largest size.
_STRAIGHT_LINE_BUDGET = 6


@dataclass(frozen=True, eq=False)
class Program:
    """One observable of one family: its kernel, what that reads, and what it writes."""

    kernel: str
    table: TaskTable | None  # for the staged kernel
    operations: int  # for one event
    numbers: np.ndarray  # constants that no parameter changes
    constants: list[Constant]
    entries: list[OutputEntry]
    derived_symbols: tuple[
        DerivedSymbol, ...
    ] = ()  # an expansion's; its constants count them after the family's

    @property
    def slots(self) -> int:
        """How many numbers the kernel writes for each event."""
        return max((entry.slot + 1 for entry in self.entries), default=0)


class ProgramSet:
    """Lowers plans one by one. Staged programs use the same routines, so more families add little code."""

    def __init__(self, target: Target, layout: Layout, stopwatch: Stopwatch) -> None:
        self._target = target
        self._layout = layout
        self._machine = target.machine(layout.real)
        self._stage = stopwatch.stage
        self._routines = Routines(layout, self._machine)
        self._tuner = Tuner(target, layout, self._routines)
        self._module = Module([], self._routines.routines, layout.real)
        self._programs: list[Program] = []
        self._in_fast_memory: dict[int, Schedule] = {}
        self._inlining_left = _STRAIGHT_LINE_BUDGET * self._machine.straight_line

    def add(self, plan: Plan) -> None:
        limit = min(self._machine.straight_line, max(self._inlining_left, 0))
        with self._stage("tasks"):
            is_small = plan.amplitudes.operations <= limit
            program = self._inlined(plan) if is_small else self._staged(plan)
        derived = tuple(symbol for symbol in plan.amplitudes.symbols if isinstance(symbol, DerivedSymbol))
        self._programs.append(replace(program, derived_symbols=derived))

    def finish(self) -> tuple[Module, list[Program]]:
        module, programs = self._module, self._programs
        if module.overflows:  # one kernel serves all tables, so they all keep their scratch in slow memory
            for number, schedule in self._in_fast_memory.items():
                programs[number] = replace(programs[number], table=self._encode(schedule, True))
        module.largest_scratch = max((p.table.scratch_bytes for p in programs if p.table), default=0)
        return module, programs

    def _inlined(self, plan: Plan) -> Program:
        lowered = plan.inlined(self._layout, self._machine)
        with self._stage("tracing"):
            kernel = straight_line(f"program{len(self._programs)}", lowered.graph, self._layout)
        self._module.kernels.append(kernel)
        self._inlining_left -= kernel.arithmetic
        return self._program(kernel.name, None, kernel.arithmetic, lowered)

    def _staged(self, plan: Plan) -> Program:
        """Take the first task graph whose values, once they have their places, fit the fast memory."""
        with self._stage("tuning"):
            machine = self._tuner.best_machine(plan)
        known = len(self._routines.routines)
        for lowered, overflows in plan.staged(self._layout, machine):
            self._routines.forget(known)
            with self._stage("tracing"):
                schedule, operations = self._routines.schedule(lowered.graph)
            table = self._encode(schedule, overflows)
            if overflows or table.scratch_bytes <= self._machine.scratch_bytes:
                break
        self._module.overflows |= overflows
        if not overflows:
            self._in_fast_memory[len(self._programs)] = schedule
        return self._program(STAGED, table, operations, lowered)

    def _encode(self, schedule: Schedule, overflows: bool) -> TaskTable:
        with self._stage("scheduling"):
            return self._target.encode(schedule, self._layout.real, overflows)

    def _program(self, kernel: str, table: TaskTable | None, operations: int, lowered: Lowered) -> Program:
        numbers = np.array(lowered.graph.numbers, f"f{REAL_BYTES[self._layout.real]}")
        return Program(kernel, table, operations, numbers, lowered.graph.constants, lowered.entries)
