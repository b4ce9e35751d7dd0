"""Fills a CPU's SIMD lanes with the spin states of one event, for callers that pass events one at a time.

The passes over a looped leg run the same tasks, and differ only in that leg's wavefunction. So one pass on
vectors does the work of several, if each lane starts from another wavefunction. This builds the graph of the
first pass as usual, and then changes the tasks at its two ends. Currents without these legs are the same in
all lanes, and gain nothing.

A massless fermion cannot be such a leg, since each of its chiralities has currents of its own.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sigmakin.amplitude.amplitudes import HelicityAmplitudes
from sigmakin.amplitude.helicity_currents import Configuration, HelicityAxes, is_chiral, needed
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.passes import Lowered, lower
from sigmakin.lowering.reduction import Parked
from sigmakin.lowering.sums import Gram, OutputEntry, Sums, tells_helicities_apart
from sigmakin.process.trees import Leg
from sigmakin.tasks.graph import Layout, TaskGraph
from sigmakin.tasks.kinematics import ExternalStates
from sigmakin.tasks.lanes import StatesInLanes, WriteLanes
from sigmakin.tasks.spin_vectors import GivenPolarization

# Where helicities are told apart, a vector in lanes has circular polarisations, which make currents complex.
_COST_OF_CIRCULAR = 1.4


class _FirstPass(HelicityAxes):
    """Has only the configurations in which the legs in lanes take their first states."""

    def __init__(self, axes: HelicityAxes, looped: Sequence[int], in_lanes: Sequence[int]) -> None:
        super().__init__(axes.legs, axes.states, looped)
        self._in_lanes = in_lanes

    def configurations(self) -> Iterable[Configuration]:
        return (own for own in super().configurations() if not any(own[leg] for leg in self._in_lanes))


def lower_in_lanes(
    amplitudes: HelicityAmplitudes,
    looped: Sequence[int],
    sums: Sums,
    layout: Layout,
    machine: Machine,
    takes_spin_vector: bool,
) -> Lowered:
    """As `passes.lower`, for a machine with `spin_lanes`."""
    in_lanes = _best_legs(amplitudes, sums, machine.spin_lanes)
    looped = [*(leg for leg in looped if leg not in in_lanes), *in_lanes]
    axes = _FirstPass(amplitudes.axes(looped, tells_helicities_apart(sums)), looped, in_lanes)
    currents, symbols = amplitudes.along(axes), amplitudes.symbols
    graph, entries = lower(
        axes, symbols, currents, looped, sums, layout, machine, Parked.NEVER, takes_spin_vector
    )
    if not in_lanes:
        return Lowered(graph, entries)
    lanes = list(itertools.product(*(range(len(axes.states[leg])) for leg in in_lanes)))
    for leg, states in zip(in_lanes, zip(*lanes, strict=True), strict=True):
        _spread_states(graph, leg, states)
    by_helicity = set() if isinstance(sums, Gram) else {each.output for each in sums if each.by_helicity}
    apart = {entry.slot for entry in entries if entry.output in by_helicity}
    slots = _write_lanes(graph, entries, apart, len(lanes))
    moved = []
    for output, label, slot in entries:
        labels = [_helicities(label, axes, in_lanes, own) for own in lanes] if slot in apart else [label]
        moved += [OutputEntry(output, own, slots[slot] + lane) for lane, own in enumerate(labels)]
    return Lowered(graph, moved)


def may_be_in_lanes(leg: Leg) -> bool:
    """The first helicity may not be 0, since `_helicities` tells a mirror image by its sign."""
    return len(leg.helicities) > 1 and leg.helicities[0] != 0 and not is_chiral(leg)


def _best_legs(amplitudes: HelicityAmplitudes, sums: Sums, lanes: int) -> tuple[int, ...]:
    """The legs whose states fit the lanes, and leave a pass with the fewest operations."""
    if isinstance(sums, Gram) and sums.one_helicity:
        return ()
    axes = amplitudes.axes()
    open_legs = {each.open_leg for each in sums.sums} if isinstance(sums, Gram) else set()
    candidates = [n for n, leg in enumerate(axes.legs) if may_be_in_lanes(leg) and n not in open_legs]
    operations: Counter[int] = Counter()  # by the currents' legs
    for current in needed(itertools.chain(*amplitudes.along(axes).configurations.values())):
        operations[current.legs] += current.operations

    def cost(chosen: tuple[int, ...]) -> float:
        size = HelicityAxes(axes.legs, axes.states, chosen).size
        circular = sum("x" in axes.states[leg] for leg in chosen) * tells_helicities_apart(sums)
        return sum(count * size(legs) for legs, count in operations.items()) * _COST_OF_CIRCULAR**circular

    choices = (
        chosen
        for count in range(lanes.bit_length())
        for chosen in itertools.combinations(candidates, count)
        if math.prod(len(axes.states[leg]) for leg in chosen) <= lanes
    )
    return min(choices, key=cost)


def _spread_states(graph: TaskGraph, leg: int, states: tuple[int, ...]) -> None:
    """Let the value of the leg's first state, which is all that the pass reads, hold each lane's own."""
    momentum = graph.tasks[0].outputs[leg, 0]  # the first tasks load the legs' momenta
    (number,) = (
        number
        for number, tasks in enumerate(graph.tasks)
        if isinstance(tasks.formula, ExternalStates | GivenPolarization) and tasks.inputs[0, 0] == momentum
    )
    tasks = graph.tasks[number]
    graph.tasks[number] = tasks._replace(
        formula=StatesInLanes(tasks.formula, states), outputs=tasks.outputs[:, :1]
    )


def _write_lanes(graph: TaskGraph, entries: Sequence[OutputEntry], apart: set[int], lanes: int) -> list[int]:
    """Let the last tasks write all lanes. Returns the new place of each slot, since those `apart` grow."""
    widths = [lanes if slot in apart else 1 for slot in range(max(entry.slot for entry in entries) + 1)]
    slots = [0, *itertools.accumulate(widths)]
    for number, tasks in enumerate(graph.tasks):
        if not tasks.outputs.size:
            ((slot, *others),) = tasks.immediates.tolist()
            formula = WriteLanes(tasks.formula, lanes, slot in apart)
            graph.tasks[number] = tasks._replace(
                formula=formula, immediates=np.array([[slots[slot], *others]])
            )
    return slots


def _helicities(
    label: object, axes: HelicityAxes, legs: Sequence[int], states: Sequence[int]
) -> tuple[int, ...]:
    """The helicities of another lane, from those of the first."""
    assert isinstance(label, tuple)
    helicities = list(label)
    for leg, state in zip(legs, states, strict=True):
        own = axes.legs[leg].helicities
        helicities[leg] = own[state] if label[leg] == own[0] else -own[state]
    return tuple(helicities)
