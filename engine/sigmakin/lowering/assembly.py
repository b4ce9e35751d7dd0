"""Turns a task graph into IR, by tracing the formulas of its tasks.

A small graph becomes one straight-line function. A large one becomes a routine for each kind of task, and a
schedule that says which routine runs on which values.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.ir import Function, Routine
from sigmakin.kernel.schedule import Schedule, TaskGroup
from sigmakin.kernel.trace import Integer, Tracer
from sigmakin.tasks.graph import Formula, Layout, TaskGraph, TaskRows, TracedEvent

# An immediate that is the same in at least so many tasks is compiled into their routine, which saves loading
# it. For fewer tasks it is better to keep one general routine, which other programs can use too.
_FEWEST_TASKS_TO_SPECIALISE = 16


class _Task(NamedTuple):
    formula: Formula
    inputs: list[int]
    outputs: list[int]
    immediates: list[int]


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

    def __init__(self, layout: Layout, cell: int) -> None:
        self.routines: list[Routine] = []
        self._layout, self._cell = layout, cell
        self._numbers: dict[object, int] = {}
        self._arithmetic: list[int] = []

    def forget(self, kept: int) -> None:
        """Drop all but the first `kept` routines, when a schedule is not used after all."""
        del self.routines[kept:], self._arithmetic[kept:]
        self._numbers = {key: number for key, number in self._numbers.items() if number < kept}

    def schedule(self, graph: TaskGraph) -> tuple[Schedule, int]:
        """The graph as a schedule of routines, and the number of operations that an event takes."""
        lengths = np.array(graph.lengths)
        # Hashing a large formula is slow, so the tasks are first grouped by the identity of theirs.
        by_identity: dict[tuple[int, int], list[TaskRows]] = defaultdict(list)
        for tasks in graph.tasks:
            by_identity[id(tasks.formula), tasks.inputs.shape[1]].append(tasks)
        kinds: dict[tuple[Formula, int], list[TaskRows]] = defaultdict(list)
        for (_, input_count), group in by_identity.items():
            kinds[group[0].formula, input_count] += group

        stages: dict[int, list[TaskGroup]] = defaultdict(list)
        operations = 0
        for (formula, _), group in kinds.items():
            stage = np.repeat([tasks.stage for tasks in group], [len(tasks.inputs) for tasks in group])
            inputs = np.vstack([tasks.inputs for tasks in group])
            outputs = np.vstack([tasks.outputs for tasks in group])
            immediates = np.vstack([tasks.immediates for tasks in group])
            is_rare = len(immediates) < _FEWEST_TASKS_TO_SPECIALISE
            varies = (immediates != immediates[0]).any(axis=0) | is_rare
            known = tuple(None if varies[n] else first for n, first in enumerate(immediates[0].tolist()))
            number = self._routine(formula, tuple(lengths[inputs[0]].tolist()), outputs.shape[1], known)
            operations += self._arithmetic[number] * len(stage)
            cost = len(self.routines[number].function.instructions)
            for which in np.unique(stage).tolist():
                rows = stage == which
                stages[which].append(
                    TaskGroup(number, cost, inputs[rows], outputs[rows], immediates[rows][:, varies])
                )
        return Schedule([stages[stage] for stage in sorted(stages)], lengths), operations

    def _routine(
        self, formula: Formula, lengths: tuple[int, ...], outputs: int, known: tuple[int | None, ...]
    ) -> int:
        """The number of the formula's routine, which is traced if it is new.

        `lengths` are those of the inputs. `known` holds the immediates to compile in, and None for those that
        each task reads from its row of the table.
        """
        key = formula, lengths, known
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
            for start in range(0, len(reals), self._cell):
                cell = [tracer.lift(part, real) for part in reals[start : start + self._cell]]
                tracer.emit("write", "void", *cell, detail=(port, start))
        function = fuse(tracer.finish(type(formula).__name__, lanes=True))
        self._numbers[key] = len(self.routines)
        self.routines.append(Routine(function, len(lengths) + outputs, known.count(None)))
        self._arithmetic.append(function.arithmetic)
        return self._numbers[key]
