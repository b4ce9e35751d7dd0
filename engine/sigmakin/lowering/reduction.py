"""Leads the amplitudes from the passes to the tasks that multiply them and write the sums.

This takes the values that hold the amplitudes, one configuration at a time, and the sums that an observable
asks for. On their way, linear polarisations may be turned into helicities, and the amplitudes may be parked.
"""

from enum import Enum, auto
from typing import Protocol

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.gram import GramSums
from sigmakin.lowering.helicities import AmplitudeTable, in_rounds, rotated
from sigmakin.lowering.parking import Parking
from sigmakin.lowering.square_sums import SquareSums
from sigmakin.lowering.sums import Gram, OutputEntry, Sums, tells_helicities_apart
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import Layout, TaskGraph
from sigmakin.tasks.squares import Write

_FEWEST_STATES_TO_ROTATE = 9  # a `ToHelicities` task can always take two massive vectors, which saves a stage
_SCRATCH_FOR_BATCHES = 0.85  # of the whole; the rest is for partial sums


class Parked(Enum):
    """When a pass parks its amplitudes; see `lowering.parking`."""

    NEVER = auto()
    ROTATED = auto()  # once the free legs have their helicities
    AT_ONCE = auto()  # so that they never take scratch beside the currents


class Summation(Protocol):
    """Adds the tasks that turn amplitudes into an observable's sums."""

    def add(self, table: AmplitudeTable) -> None: ...

    def flush(self, condense: bool) -> int:
        """End a pass or a batch. Returns the first stage in which there is room for the next to begin.

        If `condense`, the partial sums are added to running totals, so that they give up their scratch.
        """

    def finish(self, formula: Write, factor: Coefficient, inflation: int) -> list[OutputEntry]:
        """Write every sum, times |`factor`|² and divided by `inflation`."""


class Reduction:
    def __init__(
        self,
        graph: TaskGraph,
        axes: HelicityAxes,
        sums: Sums,
        layout: Layout,
        machine: Machine,
        parked: Parked,
    ) -> None:
        self._graph, self._axes, self._machine = graph, axes, machine
        self.by_helicity = tells_helicities_apart(sums)
        self._summation: Summation = (
            GramSums(graph, axes, sums, layout, machine)
            if isinstance(sums, Gram)
            else SquareSums(graph, axes, sums, machine)
        )
        self._linear = [leg for leg, states in enumerate(axes.states) if "x" in states and self.by_helicity]
        free = [] if parked is Parked.AT_ONCE else axes.of(axes.everything)
        self._rotated_in_pass = [leg for leg in self._linear if leg in free]
        self._most_rotated = max(machine.accumulators, _FEWEST_STATES_TO_ROTATE)
        later = [leg for leg in self._linear if leg not in free]
        self._parking = None if parked is Parked.NEVER else Parking(graph, axes, later, self._most_rotated)

    def add(self, table: AmplitudeTable) -> None:
        """Take the amplitudes of one configuration."""
        for legs in in_rounds(self._axes, self._rotated_in_pass, self._most_rotated):
            table = rotated(self._graph, self._axes, table, legs, self._most_rotated if self._parking else 0)
        (self._parking or self._summation).add(table)

    def end_pass(self, condense: bool) -> int:
        """See `Summation.flush`."""
        return self._summation.flush(condense)

    def finish(self, formula: Write, factor: Coefficient) -> list[OutputEntry]:
        """Write every sum, times the squared modulus of the `factor` that the amplitudes have left out."""
        if self._parking:
            room = int(_SCRATCH_FOR_BATCHES * self._machine.scratch_reals)
            self._parking.fetch(room, self._sum_batch)
        inflation = 2 ** len(self._linear)  # `ToHelicities` leaves out a factor 1/√2 for each leg
        return self._summation.finish(formula, factor, inflation)

    def _sum_batch(self, batch: AmplitudeTable) -> int:
        self._summation.add(batch)
        return self._summation.flush(condense=True)
