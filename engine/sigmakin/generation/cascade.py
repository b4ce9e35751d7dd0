"""The importance-sampling kernels. One draws a cascade of splittings; the other weights the event by the
density of all the cascades that could have drawn it. Both follow tables, so their code is small.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sigmakin.generation.curves import (
    COLUMNS,
    GRID_INTERVALS,
    SPECTRUM_INTERVALS,
    grid_at,
    invert,
    spectrum_at,
)
from sigmakin.generation.kinematics import (
    Vector,
    boost,
    breakup_momentum,
    decay,
    direction,
    load,
    minkowski,
    root,
    rotate,
    store,
    summed,
    transfer,
)
from sigmakin.generation.launch import Event, pick, uniforms
from sigmakin.generation.rounding import correct_forward_peaks
from sigmakin.generation.tables import NodeRow, SplittingRow
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Integer, Tracer, Value, apply, cast, is_finite, select

TILE = 32  # events whose scratch words lie side by side, so that a warp reads them at once
PATH_COLUMNS = 4  # of each splitting that was drawn: its splitting, and where it fell on its three grids


def scratch_words(outgoing: int, slots: Any) -> Any:
    """For one event: three invariants of each set of legs, and two numbers for each node."""
    return 3 * 2**outgoing + 2 * slots


class _Axis(NamedTuple):
    """The four-vector from which a polar angle is measured in the parent's rest frame."""

    mass_squared: Value
    times_parent: Value


class _Sampler(Event):
    """The tables, and the formulas that drawing and weighting must agree on."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        super().__init__(Tracer(), incoming)
        self.outgoing = outgoing
        self.spectra, self.grids = self.tracer.buffer("spectra"), self.tracer.buffer("grids")
        ranges = self.tracer.buffer("node_ranges", "i32")
        self.first_node, self.nodes = ranges[2 * self.subprocess], ranges[2 * self.subprocess + 1]
        self.root = self.first_node + self.nodes - 1
        # A decay has no beam; any light-like vector serves.
        self.beam = self.beams[1] if incoming == 2 else [*self.total[:3], -self.energy]
        self.beam_masses = [self.tracer.buffer("beam_masses")[beam] for beam in range(incoming)]
        self.beam_mass = self.beam_masses[1] if incoming == 2 else self.tracer.constant(0, "f64")
        self.beam_mass_squared = self.beam_mass * self.beam_mass

    def _columns(self, name: str, row: Value, count: int) -> list[Value]:
        whole, reals = self.tracer.buffer(f"{name}s", "i32"), self.tracer.buffer(f"{name}_reals")
        return [whole[row * (count - 2) + c] for c in range(count - 2)] + [
            reals[row * 2 + c] for c in range(2)
        ]

    def node(self, number: Value) -> NodeRow:
        return NodeRow(*self._columns("node", number, len(NodeRow._fields)))

    def final_masses(self) -> list[Value]:
        return [self.node(self.first_node - self.outgoing + leg).lightest for leg in range(self.outgoing)]

    def splitting(self, number: Value) -> SplittingRow:
        return SplittingRow(*self._columns("splitting", number, len(SplittingRow._fields)))

    def grid(self, splitting: SplittingRow, variable: int) -> Value:
        return (splitting.group * 3 + variable) * (GRID_INTERVALS * COLUMNS)

    def spectrum(self, node: Value) -> Value:
        return node * (SPECTRUM_INTERVALS * COLUMNS)

    def spectrum_at(self, number: Value, mass: Value) -> tuple[Value, Value]:
        node = self.node(number)
        excess = apply("min", apply("max", mass - node.lightest, 0.0), node.span)
        return spectrum_at(self.spectra, self.spectrum(number), excess)

    def uses_beam(self, parent: Value, splitting: SplittingRow) -> Value:
        """A decay's angle is otherwise taken from its line of flight, where a soft daughter shows."""
        return (splitting.exchanged > 0) | parent.equals(self.root)

    def polar_range(self, axis: _Axis, mass: Value, masses: Sequence[Value]) -> tuple[Value, Value]:
        """The least product of the axis and the second daughter, and how much larger it can be."""
        size = breakup_momentum(mass, *masses)
        energy = (mass * mass + (masses[1] - masses[0]) * (masses[1] + masses[0])) / (2 * mass)
        axis_energy = axis.times_parent / mass
        axis_size = root(axis_energy * axis_energy - axis.mass_squared)
        return axis_energy * energy - axis_size * size, 2 * axis_size * size

    def transfer_range(
        self, parent: Value, incoming: Value, mass: Value, masses: Sequence[Value]
    ) -> tuple[Value, Value]:
        """The largest t = (beam − second daughter)², and how much smaller t can be.

        `incoming` is the t of the parent. The largest t would be lost in a difference of large terms, so it
        comes from the product of the two ends (Vermaseren, Nucl. Phys. B229, 347).
        """
        beam, square = self.beam_mass_squared, mass * mass
        incoming = select(parent.equals(self.root), self.beam_masses[0] * self.beam_masses[0], incoming)
        least, spread = self.polar_range(_Axis(beam, (square + beam - incoming) / 2), mass, masses)
        first, second = masses[0] * masses[0], masses[1] * masses[1]
        largest = beam + second - 2 * least
        smallest = largest - 2 * spread
        near, far = first - incoming, (masses[1] - self.beam_mass) * (masses[1] + self.beam_mass)
        product = near * far + (far - near) * (incoming * far - beam * near) / square
        return select(abs(largest) < -smallest, product / smallest, largest), 2 * spread

    def pole_distance(self, splitting: SplittingRow, largest: Value, spread: Value) -> Value:
        """With x = (1 − cos θ) / 2, the exchanged propagator is like 1 / (x + this)."""
        return (abs(splitting.mass_squared - largest) + splitting.cutoff_squared) / spread


def trace_cascade(incoming: int, outgoing: int) -> Module:
    return Module(
        [_trace_draw(incoming, outgoing).finish("draw"), _trace_weigh(incoming, outgoing).finish("weigh")]
    )


def _trace_draw(incoming: int, outgoing: int) -> Tracer:
    sampler = _Sampler(incoming, outgoing)
    tracer = sampler.tracer
    # A node waits in the place of its lowest leg, until that place holds the leg itself.
    numbers = [
        tracer.variable(sampler.root if leg == 0 else sampler.first_node - 1, "int")
        for leg in range(outgoing)
    ]
    places = [[tracer.variable(value) for value in (*sampler.total, sampler.energy)] for _ in range(outgoing)]
    possible = tracer.variable(1.0)
    with tracer.loop(outgoing - 1) as turn:
        number, waiting = numbers[0].value, [cell.value for cell in places[0]]
        for other, place in zip(numbers[1:], places[1:], strict=True):
            later = other.value > number  # final particles have the lowest numbers
            number = select(later, other.value, number)
            waiting = [select(later, cell.value, value) for cell, value in zip(place, waiting, strict=True)]
        *parent, mass = waiting
        daughters = _draw_splitting(sampler, turn, number, parent, mass)
        room = mass - daughters[0][1][-1] - daughters[1][1][-1]
        possible.value = select(room > 0, possible.value, 0.0)
        for daughter, values in daughters:
            for leg, (held, place) in enumerate(zip(numbers, places, strict=True)):
                here = sampler.node(daughter).lowest_leg.equals(leg)
                held.value = select(here, daughter, held.value)
                for cell, value in zip(place, values, strict=True):
                    cell.value = select(here, value, cell.value)
    final = [[cell.value for cell in place[:4]] for place in places]
    store(tracer.buffer("momenta", writable=True), sampler.row, sampler.beams + final)
    tracer.buffer("weight", writable=True)[sampler.row] = possible.value
    return tracer


def _draw_splitting(
    sampler: _Sampler, turn: Value, number: Value, parent: Vector, mass: Value
) -> list[tuple[Value, list[Value]]]:
    """Each daughter's node, with its momentum and mass."""
    tracer, node = sampler.tracer, sampler.node(number)
    choice, azimuth = uniforms(tracer, 3 * turn + 1)
    unshaped = [*uniforms(tracer, 3 * turn + 2), uniforms(tracer, 3 * turn + 3)[0]]
    chosen = pick(tracer, "splitting_shares", node.first_splitting, node.splittings, choice)
    splitting = sampler.splitting(chosen)
    shaped = [
        invert(sampler.grids, sampler.grid(splitting, v), GRID_INTERVALS, u) for v, u in enumerate(unshaped)
    ]
    path = tracer.buffer("path", writable=True)
    with tracer.when(path.present):
        for column, value in enumerate([cast(chosen, "f64"), *shaped]):
            path[(sampler.row * (sampler.outgoing - 1) + turn) * PATH_COLUMNS + column] = value

    masses: list[Value] = []
    for daughter, u in zip((splitting.first, splitting.second), shaped, strict=False):
        drawn = tracer.variable(sampler.node(daughter).lightest)
        limit = mass - (masses[0] if masses else sampler.node(splitting.second).lightest)
        with tracer.when(sampler.node(daughter).splittings > 0):
            _, reach = sampler.spectrum_at(daughter, limit)
            drawn.value += invert(sampler.spectra, sampler.spectrum(daughter), SPECTRUM_INTERVALS, u * reach)
        masses.append(drawn.value)

    uses_beam = sampler.uses_beam(number, splitting)
    axis = [select(uses_beam, beam, total) for beam, total in zip(sampler.beam, sampler.total, strict=True)]
    polar = tracer.variable(shaped[2])
    with tracer.when(splitting.exchanged > 0):
        incoming = transfer(sampler.beam, sampler.beam_mass, parent, mass)
        distance = sampler.pole_distance(splitting, *sampler.transfer_range(number, incoming, mass, masses))
        polar.value = distance * apply("expm1", shaped[2] * apply("log1p", 1 / distance))
    axis_at_rest = boost(axis, [parent[0], *(-component for component in parent[1:])], mass)
    momenta = decay(parent, mass, masses, rotate(direction(polar.value, azimuth), axis_at_rest))
    return [(splitting.first, [*momenta[0], masses[0]]), (splitting.second, [*momenta[1], masses[1]])]


class _Scratch:
    """What the weighting kernel keeps of each set of legs and of each node."""

    MASS, TRANSFER, TIMES_TOTAL = range(3)  # of a set of legs; the transfer t is from the second beam
    DENSITY, PROBABILITY_BELOW = range(2)  # of a node

    def __init__(self, sampler: _Sampler, outgoing: int) -> None:
        self._memory = sampler.tracer.buffer("scratch", writable=True)
        words = scratch_words(outgoing, sampler.tracer.buffer("slots", "i32")[0])
        self._start = sampler.row // TILE * words * TILE + sampler.row % TILE
        self._first_slot = 3 * 2**outgoing

    def node(self, node: NodeRow) -> Value:
        return 2 * node.slot + self._first_slot

    def __getitem__(self, word: Integer) -> Value:
        return self._memory[self._start + word * TILE]

    def __setitem__(self, word: Integer, value: Value | float) -> None:
        self._memory[self._start + word * TILE] = value


def _trace_weigh(incoming: int, outgoing: int) -> Tracer:
    sampler = _Sampler(incoming, outgoing)
    tracer, weight = sampler.tracer, sampler.tracer.buffer("weight", writable=True)
    with tracer.when(weight[sampler.row] > 0):
        scratch = _Scratch(sampler, outgoing)
        _store_invariants(sampler, scratch, incoming, outgoing)
        density = tracer.variable(0.0)
        with tracer.loop(sampler.nodes) as offset:
            number = sampler.first_node + offset
            node = sampler.node(number)
            mass = scratch[3 * node.legs + scratch.MASS]
            density.value = 0.0
            with tracer.loop(node.splittings) as place:
                share = tracer.buffer("splitting_shares")[node.first_splitting + place]
                density.value += share * _splitting_density(
                    sampler, scratch, number, mass, node.first_splitting + place
                )
            # The parent's measure holds dm² / 2π for this node's mass.
            spectrum, below = sampler.spectrum_at(number, mass)
            scratch[scratch.node(node) + scratch.DENSITY] = density.value * spectrum * math.pi / mass
            scratch[scratch.node(node) + scratch.PROBABILITY_BELOW] = below
        result = sampler.flux / density.value
        weight[sampler.row] = select(is_finite(result), result, 0.0)  # only rounding at an edge gets here
        if incoming == 2:
            correct_forward_peaks(tracer, sampler.subprocess, sampler.final_masses())
    return tracer


def _store_invariants(sampler: _Sampler, scratch: _Scratch, incoming: int, outgoing: int) -> None:
    tracer, first_row = sampler.tracer, sampler.row * (incoming + outgoing) + incoming
    momenta = [load(tracer.buffer("momenta", writable=True), first_row + leg) for leg in range(outgoing)]
    with tracer.loop(2**outgoing) as legs:
        total = summed(momenta, legs)
        square = minkowski(total, total)
        scratch[3 * legs + scratch.MASS] = root(square)
        scratch[3 * legs + scratch.TRANSFER] = (
            square + sampler.beam_mass_squared - 2 * minkowski(total, sampler.beam)
        )
        scratch[3 * legs + scratch.TIMES_TOTAL] = total[0] * sampler.energy
    # Where a single leg is on one side of an exchange, its t can be far smaller than that sum resolves.
    for leg, (momentum, mass) in enumerate(zip(momenta, sampler.final_masses(), strict=True)):
        scratch[3 * 2**leg + scratch.MASS] = mass
        scratch[3 * 2**leg + scratch.TRANSFER] = transfer(sampler.beam, sampler.beam_mass, momentum, mass)
        if incoming == 2 and outgoing > 2:
            from_first = transfer(sampler.beams[0], sampler.beam_masses[0], momentum, mass)
            scratch[3 * (2**outgoing - 1 - 2**leg) + scratch.TRANSFER] = from_first


def _splitting_density(
    sampler: _Sampler, scratch: _Scratch, parent: Value, mass: Value, number: Value
) -> Value:
    """Of the event's legs under this parent, per unit of their phase space, if this splitting comes first."""
    tracer, splitting = sampler.tracer, sampler.splitting(number)
    first, second = sampler.node(splitting.first), sampler.node(splitting.second)
    masses = [scratch[3 * node.legs + scratch.MASS] for node in (first, second)]
    density = tracer.variable(4 * math.pi * mass / breakup_momentum(mass, *masses))
    for variable, (daughter, taken) in enumerate(
        ((splitting.first, second.lightest), (splitting.second, masses[0]))
    ):
        node = sampler.node(daughter)
        with tracer.when(node.splittings > 0):
            per_reach = 1 / sampler.spectrum_at(daughter, mass - taken)[1]
            u = scratch[scratch.node(node) + scratch.PROBABILITY_BELOW] * per_reach
            shape = grid_at(sampler.grids, sampler.grid(splitting, variable), u)
            density.value *= scratch[scratch.node(node) + scratch.DENSITY] * shape * per_reach

    own, shaped = 3 * sampler.node(parent).legs, tracer.variable(0.0)
    with tracer.when(splitting.exchanged > 0):
        largest, spread = sampler.transfer_range(parent, scratch[own + scratch.TRANSFER], mass, masses)
        polar = apply("max", (largest - scratch[3 * second.legs + scratch.TRANSFER]) / spread, 0.0)
        distance = sampler.pole_distance(splitting, largest, spread)
        per_range = 1 / apply("log1p", 1 / distance)
        shaped.value = apply("log1p", polar / distance) * per_range
        density.value *= per_range / (polar + distance)
    with tracer.when(splitting.exchanged.equals(0)):
        uses_beam = sampler.uses_beam(parent, splitting)

        def times_axis(start: Value, own_mass: Value) -> Value:
            with_beam = own_mass * own_mass + sampler.beam_mass_squared - scratch[start + scratch.TRANSFER]
            return select(uses_beam, with_beam / 2, scratch[start + scratch.TIMES_TOTAL])

        mass_squared = select(uses_beam, sampler.beam_mass_squared, sampler.energy * sampler.energy)
        least, spread = sampler.polar_range(_Axis(mass_squared, times_axis(own, mass)), mass, masses)
        shaped.value = (times_axis(3 * second.legs, masses[1]) - least) / spread
    return density.value * grid_at(sampler.grids, sampler.grid(splitting, 2), shaped.value)
