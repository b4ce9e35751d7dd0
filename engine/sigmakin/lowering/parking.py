"""Sets the amplitudes of each pass aside in slow memory, and brings them back in batches after the last.

Parking serves two ends. The linear polarisations of a looped leg can be turned into helicities only once all
its passes are done, and circular ones would make every current complex. And a large colour sum needs many
spin states at once to pay for reading its weights, while a pass may have room for very few.

A CPU parks only for the first end. It has one kind of memory, so its parked values stay in the scratch.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.fields.algebra import Sparsity
from sigmakin.lowering.helicities import AmplitudeTable, count_states, in_rounds, rotated
from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.squares import ABSENT, Copy

_MOST_COPIED = 16  # values, by one task
# A batch is fetched in one stage and goes through the butterflies in the next. Its colour sum then runs while
# the next batch is fetched, so two copies of a batch are alive at once.
_STAGES_PER_BATCH, _COPIES = 2, 2


class Parking:
    """The amplitudes that are parked. `linear` are the legs that they still have to be rotated for."""

    def __init__(
        self, graph: TaskGraph, axes: HelicityAxes, linear: Sequence[int], most_rotated: int
    ) -> None:
        self._graph, self._axes = graph, axes
        self._linear, self._most_rotated = linear, most_rotated
        self._tables: dict[tuple[Sparsity, ...], list[AmplitudeTable]] = defaultdict(list)
        self._ready = 0

    def add(self, table: AmplitudeTable) -> None:
        self._graph.park(table.values[table.present])
        self._tables[table.sparsities].append(table)
        self._ready = max(self._ready, table.stage)

    def fetch(self, reals: int, use: Callable[[AmplitudeTable], int]) -> None:
        """Add the tasks that bring all amplitudes back, in batches that need no more scratch than `reals`.

        `use` takes each batch, and returns the first stage in which there is room for the next.
        """
        stage = self._ready
        for sparsities, parts in self._tables.items():
            values, states = np.hstack([t.values for t in parts]), np.vstack([t.states for t in parts])
            table = AmplitudeTable(self._ready, values, sparsities, states, parts[0].mirrored)
            room = max(reals // (2 * _COPIES * len(table.present)), 1)
            most = 1 << (room.bit_length() - 1)  # batches of one size share their routines
            # The legs of the last round are rotated on the way back, and the others where they are parked.
            last = next(in_rounds(self._axes, self._linear, min(most, self._most_rotated)), [])
            last = last if count_states(self._axes, last) <= most else []
            for legs in in_rounds(self._axes, [n for n in self._linear if n not in last], self._most_rotated):
                table = rotated(self._graph, self._axes, table, legs, self._most_rotated)
                self._graph.park(table.values[table.present])
            stage = max(stage, table.stage)
            order, size = table.order(last), most - most % count_states(self._axes, last)
            for start in range(0, len(order), size):
                batch = table.columns(order[start : start + size])._replace(stage=stage)
                if last:
                    batch = rotated(self._graph, self._axes, batch, last, self._most_rotated)
                else:
                    batch = self._copied(batch)
                stage = max(stage + _STAGES_PER_BATCH, use(batch))

    def _copied(self, table: AmplitudeTable) -> AmplitudeTable:
        columns = table.values.shape[1]
        per_task = max(n for n in range(1, _MOST_COPIED + 1) if columns % n == 0)
        copies = table.values.copy()
        for sparsity in sorted(set(table.sparsities) - {ABSENT}):
            rows = [number for number, own in enumerate(table.sparsities) if own == sparsity]
            copies[rows] = self._graph.values(len(rows) * columns, sum(sparsity)).reshape(len(rows), -1)
            ports = (array[rows].reshape(-1, per_task) for array in (table.values, copies))
            self._graph.add(table.stage, Copy(), *ports)
        return table._replace(stage=table.stage + 1, values=copies)
