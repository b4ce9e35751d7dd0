"""Chooses how a family's amplitudes are computed: where its trees close, and in how many passes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sigmakin.amplitude.lowering import Lowered, footprint, lower
from sigmakin.amplitude.mirror import first_half, is_mirror_symmetric
from sigmakin.amplitude.reduction import Outputs
from sigmakin.amplitude.tasks import Layout
from sigmakin.amplitude.wavefunctions import State
from sigmakin.amplitude.waves import Amplitudes, Axes, WaveBuilder, is_chiral, needed
from sigmakin.errors import ComplexityError
from sigmakin.kernel.schedule import Machine
from sigmakin.model.model import FERMION, VECTOR
from sigmakin.process.components import Components
from sigmakin.process.currents import Current
from sigmakin.process.family import Symbols
from sigmakin.process.trees import Leg

MAX_OPERATIONS = 300_000_000  # for one event


@dataclass
class Plan:
    """The amplitudes of `roots` with every leg dense that can be."""

    components: Components
    symbols: Symbols
    legs: tuple[Leg, ...]
    roots: Sequence[Current]
    zero_tchannel_width: bool

    def __post_init__(self) -> None:
        axes = self._axes((), by_helicity=False)
        self.amplitudes = self._build(axes)
        if self.amplitudes.sectors and is_mirror_symmetric(axes, self.symbols, self.amplitudes):
            self.amplitudes = first_half(self.legs, self.amplitudes)
        self._built = {tuple(axes.states): self.amplitudes}
        waves = needed(wave for row in self.amplitudes.sectors.values() for wave in row)
        self.operations = sum(wave.operations * axes.size(wave.legs) for wave in waves)
        if self.operations > MAX_OPERATIONS:
            raise ComplexityError(
                f"an event takes {self.operations:.1e} operations; the limit is {MAX_OPERATIONS:.0e}"
            )

    def vanish(self) -> None:
        """Compute no amplitude, so that every output is 0."""
        self.amplitudes, self.operations = Amplitudes(), 0
        self._built = dict.fromkeys(self._built, self.amplitudes)

    def inlined(self, outputs: Outputs, layout: Layout, machine: Machine) -> Lowered:
        return self._lower((), outputs, layout, machine._replace(accumulators=0))

    def staged(self, outputs: Outputs, layout: Layout, machine: Machine) -> Iterator[tuple[Lowered, bool]]:
        """The forms that may fit, in ever more passes, and whether each must overflow into slower memory."""
        for outer, is_cheap_to_go_on in self._outer_legs():
            if self._fits(
                outer, outputs, machine.preferred_reals if is_cheap_to_go_on else machine.scratch_reals
            ):
                yield self._lower(outer, outputs, layout, machine), False
        yield self._lower(outer, outputs, layout, machine), True

    def _fits(self, outer: tuple[int, ...], outputs: Outputs, reals: int) -> bool:
        """Linear polarisations need no more room than circular ones, and their waves are at hand."""
        return all(self._footprint(outer, circular) <= reals for circular in (False, outputs.by_helicity))

    def _lower(self, outer: tuple[int, ...], outputs: Outputs, layout: Layout, machine: Machine) -> Lowered:
        axes = self._axes(outer, outputs.by_helicity)
        return lower(axes, self.symbols, self._amplitudes(axes), outer, outputs, layout, machine)

    def _outer_legs(self) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Fermions move out first, and more readily: their passes share the currents of all the bosons."""
        free = [n for n, leg in enumerate(self.legs) if len(leg.helicities) > 1]
        free.sort(key=lambda n: (not is_chiral(self.legs[n]), self.legs[n].is_gauge_boson))
        fermions = tuple(n for n in free if self.legs[n].particle.spin == FERMION)
        bosons = tuple(n for n in free if n not in fermions)
        yield from ((fermions[:count], True) for count in range(len(fermions)))
        for count in range(len(bosons) + 1):
            yield fermions + bosons[:count], False
            if fermions and count < len(bosons):  # as many passes, in less memory
                yield fermions[:-1] + bosons[: count + 1], False

    def _footprint(self, outer: tuple[int, ...], by_helicity: bool) -> int:
        """Of the first pass."""
        axes = self._axes(outer, by_helicity)
        sectors = self._amplitudes(axes).sectors
        first = next(iter(sectors))
        rows = [row for sector, row in sectors.items() if all(sector[leg] == first[leg] for leg in outer)]
        return footprint(axes, needed(itertools.chain(*rows)))

    def _axes(self, outer: Sequence[int], by_helicity: bool) -> Axes:
        """Linear polarisations turn into helicities only within a pass."""
        return Axes(
            self.legs,
            [_states(leg, not (by_helicity and n in outer)) for n, leg in enumerate(self.legs)],
            outer,
        )

    def _amplitudes(self, axes: Axes) -> Amplitudes:
        if (key := tuple(axes.states)) not in self._built:
            whole = self._build(axes)
            self._built[key] = first_half(self.legs, whole) if self.amplitudes.mirrored else whole
        return self._built[key]

    def _build(self, axes: Axes) -> Amplitudes:
        dense = Axes(self.legs, axes.states)
        return WaveBuilder(self.components, self.symbols, dense, self.zero_tchannel_width).amplitudes(
            self.roots
        )


def _states(leg: Leg, linear: bool) -> tuple[State, ...]:
    """A sum over both transverse helicities is one over linear polarisations, whose currents are often
    real.
    """
    if linear and leg.particle.spin == VECTOR and {-1, 1} <= set(leg.helicities):
        return ("x", "y", 0) if 0 in leg.helicities else ("x", "y")
    return leg.helicities
