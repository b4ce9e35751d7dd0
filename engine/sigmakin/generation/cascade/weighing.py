"""The kernel that weights an event by the density of all the cascades that could have drawn it."""

import math
from typing import Any

from sigmakin.generation.cascade.event import Axis, CascadeEvent
from sigmakin.generation.cascade.rounding import correct_forward_peaks
from sigmakin.generation.cascade.tables import NodeRow
from sigmakin.generation.curves import (
    grid_at,
)
from sigmakin.generation.kinematics import (
    breakup_momentum,
    load,
    minkowski,
    root,
    summed,
    transfer,
)
from sigmakin.kernel.trace import Integer, Tracer, Value, apply, is_finite, select

TILE = 32  # events whose scratch words lie side by side, so that a warp reads them at once


def scratch_words(outgoing: int, slots: Any) -> Any:
    """For one event: three invariants of each set of legs, and two numbers for each node."""
    return 3 * 2**outgoing + 2 * slots


class _Scratch:
    """What the weighting kernel keeps of each set of legs and of each node."""

    MASS, TRANSFER, TIMES_TOTAL = range(3)  # of a set of legs; the transfer t is from the second beam
    DENSITY, PROBABILITY_BELOW = range(2)  # of a node

    def __init__(self, event: CascadeEvent, outgoing: int) -> None:
        self._memory = event.tracer.buffer("scratch", writable=True)
        words = scratch_words(outgoing, event.tracer.buffer("slots", "i32")[0])
        self._start = event.row // TILE * words * TILE + event.row % TILE
        self._first_slot = 3 * 2**outgoing

    def node(self, node: NodeRow) -> Value:
        return 2 * node.slot + self._first_slot

    def __getitem__(self, word: Integer) -> Value:
        return self._memory[self._start + word * TILE]

    def __setitem__(self, word: Integer, value: Value | float) -> None:
        self._memory[self._start + word * TILE] = value


def trace_weigh(incoming: int, outgoing: int) -> Tracer:
    event = CascadeEvent(incoming, outgoing)
    tracer, weight = event.tracer, event.tracer.buffer("weight", writable=True)
    with tracer.when(weight[event.row] > 0):
        scratch = _Scratch(event, outgoing)
        _store_invariants(event, scratch, incoming, outgoing)
        density = tracer.variable(0.0)
        with tracer.loop(event.nodes) as offset:
            number = event.first_node + offset
            node = event.node(number)
            mass = scratch[3 * node.legs + scratch.MASS]
            density.value = 0.0
            with tracer.loop(node.splittings) as place:
                share = tracer.buffer("splitting_shares")[node.first_splitting + place]
                density.value += share * _splitting_density(
                    event, scratch, number, mass, node.first_splitting + place
                )
            # The parent's measure holds dm² / 2π for this node's mass.
            spectrum, below = event.spectrum_at(number, mass)
            scratch[scratch.node(node) + scratch.DENSITY] = density.value * spectrum * math.pi / mass
            scratch[scratch.node(node) + scratch.PROBABILITY_BELOW] = below
        result = event.flux / density.value
        weight[event.row] = select(is_finite(result), result, 0.0)  # only rounding at an edge gets here
        if incoming == 2:
            correct_forward_peaks(tracer, event.subprocess, event.final_masses())
    return tracer


def _store_invariants(event: CascadeEvent, scratch: _Scratch, incoming: int, outgoing: int) -> None:
    tracer, first_row = event.tracer, event.row * (incoming + outgoing) + incoming
    momenta = [load(tracer.buffer("momenta", writable=True), first_row + leg) for leg in range(outgoing)]
    with tracer.loop(2**outgoing) as legs:
        total = summed(momenta, legs)
        square = minkowski(total, total)
        scratch[3 * legs + scratch.MASS] = root(square)
        scratch[3 * legs + scratch.TRANSFER] = (
            square + event.beam_mass_squared - 2 * minkowski(total, event.beam)
        )
        scratch[3 * legs + scratch.TIMES_TOTAL] = total[0] * event.energy
    # Where a single leg is on one side of an exchange, its t can be far smaller than that sum resolves.
    for leg, (momentum, mass) in enumerate(zip(momenta, event.final_masses(), strict=True)):
        scratch[3 * 2**leg + scratch.MASS] = mass
        scratch[3 * 2**leg + scratch.TRANSFER] = transfer(event.beam, event.beam_mass, momentum, mass)
        if incoming == 2 and outgoing > 2:
            from_first = transfer(event.beams[0], event.beam_masses[0], momentum, mass)
            scratch[3 * (2**outgoing - 1 - 2**leg) + scratch.TRANSFER] = from_first


def _splitting_density(
    event: CascadeEvent, scratch: _Scratch, parent: Value, mass: Value, number: Value
) -> Value:
    """Of the event's legs under this parent, per unit of their phase space, if this splitting comes first."""
    tracer, splitting = event.tracer, event.splitting(number)
    first, second = event.node(splitting.first), event.node(splitting.second)
    masses = [scratch[3 * node.legs + scratch.MASS] for node in (first, second)]
    density = tracer.variable(4 * math.pi * mass / breakup_momentum(mass, *masses))
    for variable, (daughter, taken) in enumerate(
        ((splitting.first, second.lightest), (splitting.second, masses[0]))
    ):
        node = event.node(daughter)
        with tracer.when(node.splittings > 0):
            per_reach = 1 / event.spectrum_at(daughter, mass - taken)[1]
            u = scratch[scratch.node(node) + scratch.PROBABILITY_BELOW] * per_reach
            shape = grid_at(event.grids, event.grid(splitting, variable), u)
            density.value *= scratch[scratch.node(node) + scratch.DENSITY] * shape * per_reach

    own, shaped = 3 * event.node(parent).legs, tracer.variable(0.0)
    with tracer.when(splitting.exchanged > 0):
        largest, spread = event.transfer_range(parent, scratch[own + scratch.TRANSFER], mass, masses)
        polar = apply("max", (largest - scratch[3 * second.legs + scratch.TRANSFER]) / spread, 0.0)
        distance = event.pole_distance(splitting, largest, spread)
        per_range = 1 / apply("log1p", 1 / distance)
        shaped.value = apply("log1p", polar / distance) * per_range
        density.value *= per_range / (polar + distance)
    with tracer.when(splitting.exchanged.equals(0)):
        uses_beam = event.uses_beam(parent, splitting)

        def times_axis(start: Value, own_mass: Value) -> Value:
            with_beam = own_mass * own_mass + event.beam_mass_squared - scratch[start + scratch.TRANSFER]
            return select(uses_beam, with_beam / 2, scratch[start + scratch.TIMES_TOTAL])

        mass_squared = select(uses_beam, event.beam_mass_squared, event.energy * event.energy)
        least, spread = event.polar_range(Axis(mass_squared, times_axis(own, mass)), mass, masses)
        shaped.value = (times_axis(3 * second.legs, masses[1]) - least) / spread
    return density.value * grid_at(event.grids, event.grid(splitting, 2), shaped.value)
