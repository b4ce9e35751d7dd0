"""Turns a graph of tasks into code: inlined into one function, or as routines and a schedule."""

from collections import defaultdict

import numpy as np

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.ir import Function, Routine
from sigmakin.kernel.schedule import Schedule, TaskGroup
from sigmakin.kernel.trace import Integer, Tracer
from sigmakin.tasks.graph import Formula, Layout, TaskGraph, TaskRows, TracedEvent


def straight_line(name: str, graph: TaskGraph, layout: Layout) -> Function:
    """Each task runs when its result is first needed, which keeps few values alive."""
    event = TracedEvent(Tracer(), layout)
    rows = [
        (tasks.formula, *row)
        for tasks in graph.tasks
        for row in zip(tasks.inputs.tolist(), tasks.outputs.tolist(), tasks.immediates.tolist(), strict=True)
    ]
    producers = {value: row for row in rows for value in row[2]}
    values: dict[int, Reals] = {}

    def run(formula: Formula, inputs: list[int], outputs: list[int], immediates: list[int]) -> None:
        for value in inputs:
            if value not in values:
                run(*producers[value])
        values.update(
            zip(outputs, formula.apply(event, [values[value] for value in inputs], immediates), strict=True)
        )

    for row in rows:
        if not row[2]:
            run(*row)
    return fuse(event.tracer.finish(name, lanes=True))


class Routines:
    """The routines of a bridge. All its schedules share them, so code grows with the kinds of task only."""

    def __init__(self, layout: Layout, cell: int) -> None:
        self.routines: list[Routine] = []
        self._layout, self._cell = layout, cell
        self._numbers: dict[object, int] = {}
        self._arithmetic: list[int] = []

    def forget(self, kept: int) -> None:
        """Drop the routines of a schedule that is not used after all."""
        del self.routines[kept:], self._arithmetic[kept:]
        self._numbers = {key: number for key, number in self._numbers.items() if number < kept}

    def schedule(self, graph: TaskGraph) -> tuple[Schedule, int]:
        """Also returns the operations for one event."""
        lengths = np.array(graph.lengths)
        by_identity: dict[tuple[int, int], list[TaskRows]] = defaultdict(
            list
        )  # hashing a large formula is slow
        for tasks in graph.tasks:
            by_identity[id(tasks.formula), tasks.inputs.shape[1]].append(tasks)
        kinds: dict[tuple[Formula, int], list[TaskRows]] = defaultdict(list)
        for (_, ports), group in by_identity.items():
            kinds[group[0].formula, ports] += group

        stages: dict[int, list[TaskGroup]] = defaultdict(list)
        operations = 0
        for (formula, _), group in kinds.items():
            stage, inputs, outputs, immediates = (
                np.repeat([tasks.stage for tasks in group], [len(tasks.inputs) for tasks in group]),
                *(
                    np.vstack([getattr(tasks, name) for tasks in group])
                    for name in ("inputs", "outputs", "immediates")
                ),
            )
            varies = (immediates != immediates[0]).any(axis=0) | (
                len(immediates) < 16
            )  # sharing beats specialising a rare task
            known = tuple(
                None if free else immediate
                for free, immediate in zip(varies, immediates[0].tolist(), strict=True)
            )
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
        if (key := (formula, lengths, known)) not in self._numbers:
            tracer, real = Tracer(), self._layout.real
            inputs = [
                [tracer.emit("read", real, detail=(port, n)) for n in range(length)]
                for port, length in enumerate(lengths)
            ]
            free = iter(range(len(known)))
            immediates: list[Integer] = [
                tracer.emit("immediate", "int", detail=next(free)) if w is None else w for w in known
            ]
            for port, reals in enumerate(
                formula.apply(TracedEvent(tracer, self._layout), inputs, immediates), start=len(lengths)
            ):
                for start in range(0, len(reals), self._cell):
                    cell = [tracer.lift(part, real) for part in reals[start : start + self._cell]]
                    tracer.emit("write", "void", *cell, detail=(port, start))
            function = fuse(tracer.finish(type(formula).__name__, lanes=True))
            self._numbers[key] = len(self.routines)
            self.routines.append(Routine(function, len(lengths) + outputs, known.count(None)))
            self._arithmetic.append(function.arithmetic)
        return self._numbers[key]
