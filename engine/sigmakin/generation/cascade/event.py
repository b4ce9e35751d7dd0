"""What the kernel that draws an event and the kernel that weights it must agree on."""

from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.generation.cascade.tables import NodeRow, SplittingRow
from sigmakin.generation.curves import (
    COLUMNS,
    GRID_INTERVALS,
    SPECTRUM_INTERVALS,
    spectrum_at,
)
from sigmakin.generation.event import TracedCollision
from sigmakin.generation.kinematics import (
    breakup_momentum,
    root,
)
from sigmakin.kernel.trace import Tracer, Value, apply, select


class Axis(NamedTuple):
    """The four-vector from which a polar angle is measured in the parent's rest frame."""

    mass_squared: Value
    times_parent: Value


class CascadeEvent(TracedCollision):
    """One event's view of the tables, and the formulas for the range of each polar angle."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        super().__init__(Tracer(), incoming)
        self.outgoing = outgoing
        self.spectra, self.grids = self.tracer.buffer("spectra"), self.tracer.buffer("grids")
        ranges = self.tracer.buffer("node_ranges", "i32")
        self.first_node, self.nodes = ranges[2 * self.subprocess], ranges[2 * self.subprocess + 1]
        self.root = self.first_node + self.nodes - 1
        # A decay has no beam; any light-like vector serves.
        self.beam = self.beams[1] if incoming == 2 else [*self.total[:3], -self.energy]
        self.beam_masses = [
            self.tracer.buffer("beam_masses")[self.subprocess * incoming + beam] for beam in range(incoming)
        ]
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

    def polar_range(self, axis: Axis, mass: Value, masses: Sequence[Value]) -> tuple[Value, Value]:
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
        least, spread = self.polar_range(Axis(beam, (square + beam - incoming) / 2), mass, masses)
        first, second = masses[0] * masses[0], masses[1] * masses[1]
        largest = beam + second - 2 * least
        smallest = largest - 2 * spread
        near, far = first - incoming, (masses[1] - self.beam_mass) * (masses[1] + self.beam_mass)
        product = near * far + (far - near) * (incoming * far - beam * near) / square
        return select(abs(largest) < -smallest, product / smallest, largest), 2 * spread

    def pole_distance(self, splitting: SplittingRow, largest: Value, spread: Value) -> Value:
        """With x = (1 − cos θ) / 2, the exchanged propagator is like 1 / (x + this)."""
        return (abs(splitting.mass_squared - largest) + splitting.cutoff_squared) / spread
