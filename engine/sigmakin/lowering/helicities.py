"""Tables of amplitudes, and the tasks that turn their linear polarisations into helicities."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.helicity_currents import Configuration, HelicityAxes
from sigmakin.fields.algebra import Sparsity
from sigmakin.fields.spins import LINEAR_STATES
from sigmakin.model.model import TENSOR
from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.squares import ABSENT, COMPLEX, ToHelicities

Helicities = tuple[int, ...]


class AmplitudeTable(NamedTuple):
    """The values that hold some amplitudes: a row for each colour component, a column for each spin state."""

    stage: int  # the first that may read them
    values: np.ndarray
    sparsities: tuple[Sparsity, ...]  # of each row
    states: np.ndarray  # for each column, the number of each leg's state
    mirrored: bool = False  # each column also stands for the one with all helicities reversed

    @property
    def present(self) -> np.ndarray:
        """The rows that do not vanish."""
        return np.flatnonzero([sparsity != ABSENT for sparsity in self.sparsities])

    def columns(self, chosen: np.ndarray) -> "AmplitudeTable":
        return self._replace(values=self.values[:, chosen], states=self.states[chosen])

    def order(self, fastest: Sequence[int]) -> np.ndarray:
        """The columns in an order in which those that differ only in the `fastest` legs are together."""
        slowest = [leg for leg in range(self.states.shape[1]) if leg not in fastest]
        return np.lexsort(self.states[:, [*slowest, *fastest]].T[::-1])

    def helicities(self, axes: HelicityAxes) -> list[Helicities]:
        """The helicities of each column, once all legs are rotated."""
        names = [
            [LINEAR_STATES[leg.particle.spin][s] if isinstance(s, str) else s for s in states]
            for leg, states in zip(axes.legs, axes.states, strict=True)
        ]
        return [tuple(own[n] for own, n in zip(names, row, strict=True)) for row in self.states.tolist()]


def states_of(axes: HelicityAxes, configuration: Configuration) -> np.ndarray:
    """The `states` of a table that holds one configuration."""
    free = axes.of(axes.everything)
    states = np.tile(configuration, (axes.size(axes.everything), 1))
    states[:, free] = list(np.ndindex(*(len(axes.states[leg]) for leg in free)))
    return states


def in_rounds(axes: HelicityAxes, legs: Sequence[int], most_states: int) -> Iterator[list[int]]:
    """Divide the legs into sets that one task can rotate together."""
    remaining = list(legs)
    while remaining:
        chosen = [remaining.pop()]
        while remaining and count_states(axes, [*chosen, remaining[-1]]) <= most_states:
            chosen.append(remaining.pop())
        yield chosen


def count_states(axes: HelicityAxes, legs: Sequence[int]) -> int:
    return math.prod(len(axes.states[leg]) for leg in legs)


def rotated(
    graph: TaskGraph, axes: HelicityAxes, table: AmplitudeTable, legs: list[int], parked_tile: int = 0
) -> AmplitudeTable:
    """Add a stage that turns the linear polarisations of these legs into helicities.

    If all amplitudes are real, as those of gluons alone are, reversing every helicity only conjugates them.
    Half of the columns are then left out.

    A `parked_tile` says that the tasks read or write parked values, and how many each may take. Neighbouring
    tasks then always take neighbouring rows, so that they find their values next to one another.
    """
    kinds = sorted(set(table.sparsities) - {ABSENT})
    is_real = (
        len(kinds) == 1 and COMPLEX not in kinds and set().union(*axes.states) <= LINEAR_STATES[TENSOR].keys()
    )
    halved = is_real and len(axes.states[legs[0]]) == 2
    tiles = table.order(legs).reshape(-1, count_states(axes, legs))
    written = tiles[:, : tiles.shape[1] // (1 + halved)]
    kept = np.sort(written.ravel())
    turned = np.zeros_like(table.values)
    turned[:, kept] = graph.values(len(turned) * len(kept), 2).reshape(len(turned), -1)
    own_axes = tuple((len(axes.states[leg]), axes.legs[leg].incoming) for leg in legs)
    sets = max(n for n in range(1, max(parked_tile // tiles.shape[1], 1) + 1) if len(tiles) % n == 0)
    for sparsity in kinds:
        rows = [number for number, own in enumerate(table.sparsities) if own == sparsity]
        ports = [
            array[rows][:, columns].reshape(len(rows), len(tiles) // sets, -1)
            for array, columns in ((table.values, tiles), (turned, written))
        ]
        ports = [np.vstack(list(each.swapaxes(0, 1) if parked_tile else each)) for each in ports]
        graph.add(table.stage, ToHelicities(sparsity, own_axes, halved), *ports)
    sparsities = tuple(ABSENT if own == ABSENT else COMPLEX for own in table.sparsities)
    whole = AmplitudeTable(table.stage + 1, turned, sparsities, table.states, table.mirrored or halved)
    return whole.columns(kept)
