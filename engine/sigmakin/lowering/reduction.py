"""Adds the tasks that square the amplitudes and sum them over colours and helicities.

This takes the values that hold the amplitudes, one configuration at a time, and the sums that an observable
asks for. Each task gives a partial sum. These are added in a fixed order, so that a result does not depend on
how the tasks are spread over threads.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.forms import Forms, FormTask
from sigmakin.lowering.helicities import AmplitudeTable, Helicities, in_rounds, rotated
from sigmakin.lowering.parking import Parking
from sigmakin.lowering.sums import OutputEntry, Sum
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.squares import Total, Write

# The values that one task adds or squares. More make fewer tasks, but longer ones that hold up their stage.
_FAN_IN = 16
# With so many sums there are tasks enough, and longer ones leave fewer partial sums in the scratch.
_MANY_SUMS, _FAN_IN_OF_MANY_SUMS = 100, 48
_FEWEST_STATES_TO_ROTATE = 9  # a `ToHelicities` task can always take two massive vectors, which saves a stage
_SCRATCH_FOR_BATCHES = 0.85  # of the whole; the rest is for partial sums

SumKey = tuple[int, Helicities | None]  # the number of a sum, and the helicities if it keeps them apart


class Parked(Enum):
    """When a pass parks its amplitudes; see `lowering.parking`."""

    NEVER = auto()
    ROTATED = auto()  # once the free legs have their helicities
    AT_ONCE = auto()  # so that they never take scratch beside the currents


class Reduction:
    """Collects the partial sums of each output, as the passes deliver their amplitudes."""

    def __init__(
        self, graph: TaskGraph, axes: HelicityAxes, sums: Sequence[Sum], machine: Machine, parked: Parked
    ) -> None:
        self._graph, self._axes, self._sums, self._machine = graph, axes, sums, machine
        self.by_helicity = any(each.by_helicity for each in sums)
        self._forms = Forms(graph, machine, _FAN_IN_OF_MANY_SUMS if len(sums) > _MANY_SUMS else _FAN_IN)
        self._linear = [leg for leg, states in enumerate(axes.states) if "x" in states and self.by_helicity]
        free = [] if parked is Parked.AT_ONCE else axes.of(axes.everything)
        self._rotated_in_pass = [leg for leg in self._linear if leg in free]
        self._most_rotated = max(machine.accumulators, _FEWEST_STATES_TO_ROTATE)
        later = [leg for leg in self._linear if leg not in free]
        self._parking = None if parked is Parked.NEVER else Parking(graph, axes, later, self._most_rotated)
        self._mirrored = False
        self._stand_ins = _first_equals(sums)
        self._partials: dict[SumKey, list[int]] = defaultdict(list)
        self._ready: dict[SumKey, int] = {}  # the first stage that may read a key's partial sums
        self._totals: dict[SumKey, tuple[int, int]] = {}  # the running total, and the first stage after it

    def add(self, table: AmplitudeTable) -> None:
        """Take the amplitudes of one configuration."""
        for legs in in_rounds(self._axes, self._rotated_in_pass, self._most_rotated):
            table = rotated(self._graph, self._axes, table, legs, self._most_rotated if self._parking else 0)
        if self._parking:
            self._parking.add(table)
        else:
            self._square(table)

    def _square(self, table: AmplitudeTable) -> None:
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
            self._partials[key] += own
            self._ready[key] = max(self._ready.get(key, 0), table.stage + 1)

    def condense(self) -> None:
        """Add each output's partial sums to its running total, so that they give up their scratch.

        The total joins last, so that the sums of one pass need not wait for those of the pass before.
        """
        self._add_up(_FAN_IN - 1, evenly=False)
        self._take_totals([key for key in self._totals if self._partials[key]])
        self._add_up(1, evenly=False)
        for key, partials in self._partials.items():
            if partials:
                self._totals[key] = partials.pop(), self._ready.pop(key)

    def _take_totals(self, keys: list[SumKey]) -> None:
        for key in keys:
            total, ready = self._totals.pop(key)
            self._partials[key].append(total)
            self._ready[key] = max(self._ready.get(key, 0), ready)

    def _add_up(self, most: int, evenly: bool) -> None:
        """Add partial sums up, in a fixed order, until no output has more than `most`."""
        tasks: dict[tuple[int, int], list[list[int]]] = defaultdict(list)  # by stage and number of inputs
        for key, partials in self._partials.items():
            while len(partials) > most:
                fan_in = min(_FAN_IN, len(partials))
                if len(partials) <= _FAN_IN**2 and evenly:  # two short stages finish sooner than a long one
                    fan_in = math.isqrt(len(partials) - 1) + 1
                count = len(partials) // fan_in
                totals = self._graph.values(count, 1).tolist()
                rows = [[*partials[n : count * fan_in : count], total] for n, total in enumerate(totals)]
                tasks[self._ready[key], fan_in] += rows
                partials[: count * fan_in] = totals
                self._ready[key] += 1
        for (stage, fan_in), rows in tasks.items():
            self._graph.add(stage, Total(), *np.hsplit(np.array(rows), [fan_in]))

    def finish(self, formula: Write, factor: Coefficient, mirrored: bool) -> list[OutputEntry]:
        """Write every sum, times the squared modulus of the `factor` that the amplitudes have left out.

        If they are `mirrored`, each helicity combination also stands for its reverse.
        """
        room = int(_SCRATCH_FOR_BATCHES * self._machine.scratch_reals)
        for batch in self._parking.batches(room) if self._parking else ():
            self._square(batch)
            self.condense()
        self._add_up(2 * _FAN_IN, evenly=True)
        self._take_totals(list(self._totals))
        mirrored |= self._mirrored
        keys = [key for key in self._partials if key[1] is not None]  # those of single helicities
        keys += [(n, None) for n in dict.fromkeys(self._stand_ins) if not self._sums[n].by_helicity]
        inflation = 2 ** len(self._linear)  # `ToHelicities` leaves out a factor 1/√2 for each leg
        entries = []
        for slot, key in enumerate(keys):
            number, helicities = key
            output, form, _, by_helicity, averaged = self._sums[number]
            scale = form.scale * (1 if by_helicity else 1 + mirrored) / inflation
            constant = self._graph.normalisation(factor, scale, averaged)
            self._graph.add(self._ready.get(key, 0), formula, self._partials[key], (), (slot, constant))
            if helicities is not None:
                entries.append(OutputEntry(output, helicities, slot))
                if mirrored:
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
