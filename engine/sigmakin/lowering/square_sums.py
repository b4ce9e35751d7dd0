"""Adds the tasks that square the amplitudes for a list of `Sum`s, each task giving a partial sum."""

from collections.abc import Sequence

import numpy as np

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.forms import Forms, FormTask
from sigmakin.lowering.helicities import AmplitudeTable, Helicities
from sigmakin.lowering.partials import FAN_IN, Partials
from sigmakin.lowering.sums import OutputEntry, Sum
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.squares import Write

# With so many sums there are tasks enough, and longer ones leave fewer partial sums in the scratch.
_MANY_SUMS, _FAN_IN_OF_MANY_SUMS = 100, 48

SumKey = tuple[int, Helicities | None]  # the number of a sum, and the helicities if it keeps them apart


class SquareSums:
    def __init__(self, graph: TaskGraph, axes: HelicityAxes, sums: Sequence[Sum], machine: Machine) -> None:
        self._graph, self._axes, self._sums = graph, axes, sums
        self._forms = Forms(graph, machine, _FAN_IN_OF_MANY_SUMS if len(sums) > _MANY_SUMS else FAN_IN)
        self._mirrored = False
        self._stand_ins = _first_equals(sums)
        self._partials: Partials[SumKey] = Partials(graph)

    def add(self, table: AmplitudeTable) -> None:
        self._mirrored = table.mirrored
        for number in dict.fromkeys(self._stand_ins):
            _, form, _, by_helicity, _ = self._sums[number]
            labels = table.helicities(self._axes) if by_helicity else [None]
            keys: list[SumKey] = [(number, label) for label in labels]
            own = self._forms.transformed(table, form)
            for task in self._forms.tasks(form, own.sparsities, len(own.states), len(keys) > 1):
                self._add_squares(own, task, keys)

    def _add_squares(self, table: AmplitudeTable, task: FormTask, keys: Sequence[SumKey]) -> None:
        """Add the task for all spin states, and note its partial sums under the keys.

        With a key for each state, the states stay apart. With one key, they are summed.
        """
        if not task.components:
            return
        # Neighbouring tasks take neighbouring states, whose values tend to lie in different banks.
        tiles = np.arange(len(table.states)).reshape(task.states, -1).T
        partials = self._graph.values(tiles.size if len(keys) > 1 else len(tiles), 1)
        inputs = table.values[task.components].T[tiles].reshape(len(tiles), -1)
        outputs = partials[tiles] if len(keys) > 1 else partials[:, None]
        self._graph.add(table.stage, task.formula, inputs, outputs, task.immediates)
        for key, own in zip(keys, partials.reshape(len(keys), -1).tolist(), strict=True):
            self._partials.add(key, own, table.stage + 1)

    def flush(self, condense: bool) -> int:
        if condense:
            self._partials.condense()
        return 0

    def finish(self, formula: Write, factor: Coefficient, inflation: int) -> list[OutputEntry]:
        self._partials.finish()
        keys = [key for key in self._partials if key[1] is not None]  # those of single helicities
        keys += [(n, None) for n in dict.fromkeys(self._stand_ins) if not self._sums[n].by_helicity]
        entries = []
        for slot, key in enumerate(keys):
            number, helicities = key
            output, form, _, by_helicity, averaged = self._sums[number]
            scale = form.scale * (1 if by_helicity else 1 + self._mirrored) / inflation
            constant = self._graph.normalisation(factor, scale, averaged)
            self._graph.add(self._partials.ready(key), formula, self._partials[key], (), (slot, constant))
            if helicities is not None:
                entries.append(OutputEntry(output, helicities, slot))
                if self._mirrored:
                    entries.append(OutputEntry(output, tuple(-helicity for helicity in helicities), slot))
        slots = {number: slot for slot, (number, helicities) in enumerate(keys) if helicities is None}
        summed = zip(self._sums, self._stand_ins, strict=True)
        return entries + [OutputEntry(s.output, s.label, slots[n]) for s, n in summed if not s.by_helicity]


def _first_equals(sums: Sequence[Sum]) -> list[int]:
    """For each sum, the first one that has the same value, as a flow of gluons and its reflection have."""
    firsts: dict[object, int] = {}
    return [
        number
        if each.by_helicity or each.form.orbits
        else firsts.setdefault((each.averaged, each.form.scale, *each.form.blocks), number)
        for number, each in enumerate(sums)
    ]
