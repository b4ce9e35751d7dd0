"""Turns a task graph into IR, by tracing the formulas of its tasks.

A small graph becomes one straight-line function. A large one becomes a routine for each kind of task, and a
schedule that says which routine runs on which values.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.ir import Function, Routine
from sigmakin.kernel.schedule import MATRIX_ROWS, Machine, MatrixRoutine, ParkingRoutine, Schedule, TaskGroup
from sigmakin.kernel.trace import Integer, Tracer
from sigmakin.lowering.merging import Merged, merge
from sigmakin.tasks.graph import Formula, Layout, TaskGraph, TaskRows, TracedEvent
from sigmakin.tasks.optional_terms import OptionalTerms
from sigmakin.tasks.squares import MatrixSquareSum
from sigmakin.tasks.vertex_sum import VertexSum

# An immediate that is the same in at least so many tasks is compiled into their routine, which saves loading
# it. For fewer tasks it is better to keep one general routine, which other programs can use too.
_FEWEST_TASKS_TO_SPECIALISE = 16


class _Task(NamedTuple):
    formula: Formula
    inputs: list[int]
    outputs: list[int]
    immediates: list[int]


class _Kind(NamedTuple):
    """All the tasks of a graph that can run the same code. Each array has a row for each task."""

    formula: Formula
    stages: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    immediates: np.ndarray
    parked: tuple[int, ...]  # the ports whose values are parked


def straight_line(name: str, graph: TaskGraph, layout: Layout) -> Function:
    """Trace all tasks into one function. Each runs when it is first needed, which keeps few values alive."""
    event = TracedEvent(Tracer(), layout)
    tasks = [
        _Task(rows.formula, *row)
        for rows in graph.tasks
        for row in zip(rows.inputs.tolist(), rows.outputs.tolist(), rows.immediates.tolist(), strict=True)
    ]
    producers = {value: task for task in tasks for value in task.outputs}
    values: dict[int, Reals] = {}

    def run(task: _Task) -> None:
        for value in task.inputs:
            if value not in values:
                run(producers[value])
        results = task.formula.apply(event, [values[value] for value in task.inputs], task.immediates)
        values.update(zip(task.outputs, results, strict=True))

    for task in tasks:
        if not task.outputs:  # it writes the event's results
            run(task)
    return fuse(event.tracer.finish(name, lanes=True))


class Routines:
    """The routines of one module. All its schedules use them, so code grows only with the kinds of task."""

    def __init__(self, layout: Layout, machine: Machine) -> None:
        self.routines: list[Routine] = []
        self._layout, self._machine = layout, machine
        self._numbers: dict[object, int] = {}
        self._arithmetic: list[int] = []

    def forget(self, kept: int) -> None:
        """Drop all but the first `kept` routines, when a schedule is not used after all."""
        del self.routines[kept:], self._arithmetic[kept:]
        self._numbers = {key: number for key, number in self._numbers.items() if number < kept}

    def schedule(self, graph: TaskGraph) -> tuple[Schedule, int]:
        """The graph as a schedule of routines, and the number of operations that an event takes."""
        schedule = Schedule([], np.array(graph.lengths), np.array(graph.parked, np.int64))
        kinds = _kinds(graph, schedule.is_parked)
        sums = [kind.formula for kind in kinds if isinstance(kind.formula, VertexSum)]
        is_long = 0 < self._machine.most_unmerged_code < sum(formula.operations for formula in sums)
        merged: Mapping[Any, Merged] = merge(sums) if is_long else {}

        stages: dict[int, list[TaskGroup]] = defaultdict(list)
        operations = 0
        for kind in kinds:
            lengths = tuple(schedule.lengths[kind.inputs[0]].tolist())
            if kind.formula in merged:
                group, arithmetic = self._merged_group(kind, merged[kind.formula])
            else:
                group, arithmetic = self._group(kind, lengths)
            operations += arithmetic * len(kind.stages)
            if group.is_matrix:  # the zeros that fill up a matrix are no work that the physics asks for
                tables, uses = np.unique(kind.immediates, return_counts=True)
                zeros = [graph.zeros(table, MATRIX_ROWS * len(lengths)) for table in tables.tolist()]
                operations -= lengths[0] * int(uses @ zeros)
            for stage in np.unique(kind.stages).tolist():
                stages[stage].append(group.rows(kind.stages == stage))
        schedule.stages = [stages[stage] for stage in sorted(stages)]
        return schedule, operations

    def _group(self, kind: _Kind, lengths: tuple[int, ...]) -> tuple[TaskGroup, int]:
        """The tasks with a routine of their own, and the operations of each."""
        formula, _, inputs, outputs, immediates, parked = kind
        is_matrix = isinstance(formula, MatrixSquareSum)
        is_rare = len(immediates) < _FEWEST_TASKS_TO_SPECIALISE
        varies = (immediates != immediates[0]).any(axis=0) | is_rare | is_matrix
        known = tuple(None if varies[n] else first for n, first in enumerate(immediates[0].tolist()))
        number = self._routine(formula, lengths, outputs.shape[1], known, parked)
        cost = len(self.routines[number].function.instructions)
        group = TaskGroup(number, cost, inputs, outputs, immediates[:, varies], is_matrix)
        return group, self._arithmetic[number]

    def _merged_group(self, kind: _Kind, merged: Merged) -> tuple[TaskGroup, int]:
        """The same for tasks that run some terms of a longer routine."""
        assert isinstance(kind.formula, VertexSum)
        whole, outputs = merged.formula.whole, kind.outputs
        inputs, immediates = merged.rows(kind.inputs, kind.immediates)
        parked = tuple(port - kind.inputs.shape[1] + inputs.shape[1] for port in kind.parked)  # only outputs
        known = (None,) * immediates.shape[1]
        number = self._routine(merged.formula, whole.all_input_lengths, outputs.shape[1], known, parked)
        share = kind.formula.operations / whole.operations
        cost = round(share * len(self.routines[number].function.instructions))
        return TaskGroup(number, cost, inputs, outputs, immediates), round(share * self._arithmetic[number])

    def _routine(
        self,
        formula: Formula,
        lengths: tuple[int, ...],
        outputs: int,
        known: tuple[int | None, ...],
        parked: tuple[int, ...],
    ) -> int:
        """The number of the formula's routine, which is traced if it is new.

        `lengths` are those of the inputs. `known` holds the immediates to compile in, and None for those that
        each task reads from its row of the table. `parked` lists the ports whose values are parked.
        """
        key = formula, lengths, known, parked
        if key in self._numbers:
            return self._numbers[key]
        tracer = Tracer()
        real = self._layout.real
        inputs = [
            [tracer.emit("read", real, detail=(port, n)) for n in range(length)]
            for port, length in enumerate(lengths)
        ]
        columns = iter(range(len(known)))
        immediates: list[Integer] = [
            tracer.emit("immediate", "int", detail=next(columns)) if value is None else value
            for value in known
        ]
        results = formula.apply(TracedEvent(tracer, self._layout), inputs, immediates)
        for port, reals in enumerate(results, start=len(lengths)):
            for start in range(0, len(reals), self._machine.cell):
                cell = [tracer.lift(part, real) for part in reals[start : start + self._machine.cell]]
                tracer.emit("write", "void", *cell, detail=(port, start))
        function = fuse(tracer.finish(type(formula).__name__, lanes=not isinstance(formula, OptionalTerms)))
        self._numbers[key] = len(self.routines)
        common = function, len(lengths) + outputs, known.count(None)
        if isinstance(formula, MatrixSquareSum):
            self.routines.append(MatrixRoutine(*common, parts=lengths[0]))
        else:
            self.routines.append(ParkingRoutine(*common, parked) if parked else Routine(*common))
        self._arithmetic.append(function.arithmetic)
        return self._numbers[key]


def _kinds(graph: TaskGraph, is_parked: np.ndarray) -> list[_Kind]:
    # Hashing a large formula is slow, so the tasks are first grouped by the identity of theirs.
    by_identity: dict[tuple[int, int, tuple[int, ...]], list[TaskRows]] = defaultdict(list)
    for tasks in graph.tasks:
        parked: tuple[int, ...] = ()
        if graph.parked:
            parked = tuple(np.flatnonzero(is_parked[np.hstack([tasks.inputs[0], tasks.outputs[0]])]).tolist())
        by_identity[id(tasks.formula), tasks.inputs.shape[1], parked].append(tasks)
    groups: dict[tuple[Formula, int, tuple[int, ...]], list[TaskRows]] = defaultdict(list)
    for (_, input_count, parked), group in by_identity.items():
        groups[group[0].formula, input_count, parked] += group
    return [
        _Kind(
            formula,
            np.repeat([tasks.stage for tasks in group], [len(tasks.inputs) for tasks in group]),
            np.vstack([tasks.inputs for tasks in group]),
            np.vstack([tasks.outputs for tasks in group]),
            np.vstack([tasks.immediates for tasks in group]),
            parked,
        )
        for (formula, _, parked), group in groups.items()
    ]
