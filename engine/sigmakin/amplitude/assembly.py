"""Turns a graph of tasks into code: inlined into one function, or as routines and a schedule."""

from collections import defaultdict

import numpy as np

from sigmakin.amplitude.algebra import Reals
from sigmakin.amplitude.tasks import Event, Formula, Layout, TaskGraph, Tasks
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.ir import Function, Routine
from sigmakin.kernel.schedule import Schedule, Step
from sigmakin.kernel.trace import Integer, Tracer


def straight_line(name: str, graph: TaskGraph, layout: Layout) -> Function:
    """Each task runs when its result is first needed, which keeps few values alive."""
    event = Event(Tracer(), layout)
    rows = [
        (tasks.formula, *row)
        for tasks in graph.tasks
        for row in zip(tasks.inputs.tolist(), tasks.outputs.tolist(), tasks.words.tolist(), strict=True)
    ]
    producers = {value: row for row in rows for value in row[2]}
    values: dict[int, Reals] = {}

    def run(formula: Formula, inputs: list[int], outputs: list[int], words: list[int]) -> None:
        for value in inputs:
            if value not in values:
                run(*producers[value])
        values.update(
            zip(outputs, formula.apply(event, [values[value] for value in inputs], words), strict=True)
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
        widths = np.array(graph.widths)
        by_identity: dict[tuple[int, int], list[Tasks]] = defaultdict(list)  # hashing a large formula is slow
        for tasks in graph.tasks:
            by_identity[id(tasks.formula), tasks.inputs.shape[1]].append(tasks)
        kinds: dict[tuple[Formula, int], list[Tasks]] = defaultdict(list)
        for (_, ports), group in by_identity.items():
            kinds[group[0].formula, ports] += group

        stages: dict[int, list[Step]] = defaultdict(list)
        operations = 0
        for (formula, _), group in kinds.items():
            stage, inputs, outputs, words = (
                np.repeat([tasks.stage for tasks in group], [len(tasks.inputs) for tasks in group]),
                *(
                    np.vstack([getattr(tasks, name) for tasks in group])
                    for name in ("inputs", "outputs", "words")
                ),
            )
            varies = (words != words[0]).any(axis=0) | (
                len(words) < 16
            )  # sharing beats specialising a rare task
            known = tuple(
                None if free else word for free, word in zip(varies, words[0].tolist(), strict=True)
            )
            number = self._routine(formula, tuple(widths[inputs[0]].tolist()), outputs.shape[1], known)
            operations += self._arithmetic[number] * len(stage)
            cost = len(self.routines[number].function.instructions)
            for which in np.unique(stage).tolist():
                rows = stage == which
                stages[which].append(Step(number, cost, inputs[rows], outputs[rows], words[rows][:, varies]))
        return Schedule([stages[stage] for stage in sorted(stages)], widths), operations

    def _routine(
        self, formula: Formula, widths: tuple[int, ...], outputs: int, known: tuple[int | None, ...]
    ) -> int:
        if (key := (formula, widths, known)) not in self._numbers:
            tracer, real = Tracer(), self._layout.real
            inputs = [
                [tracer.emit("read", real, detail=(port, n)) for n in range(width)]
                for port, width in enumerate(widths)
            ]
            free = iter(range(len(known)))
            words: list[Integer] = [
                tracer.emit("word", "int", detail=next(free)) if w is None else w for w in known
            ]
            for port, reals in enumerate(
                formula.apply(Event(tracer, self._layout), inputs, words), start=len(widths)
            ):
                for start in range(0, len(reals), self._cell):
                    cell = [tracer.lift(part, real) for part in reals[start : start + self._cell]]
                    tracer.emit("write", "void", *cell, detail=(port, start))
            function = fuse(tracer.finish(type(formula).__name__, lanes=True))
            self._numbers[key] = len(self.routines)
            self.routines.append(Routine(function, len(widths) + outputs, known.count(None)))
            self._arithmetic.append(function.arithmetic)
        return self._numbers[key]
