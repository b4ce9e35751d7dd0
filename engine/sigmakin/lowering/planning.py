"""Chooses how a family's amplitudes are computed: where its trees close, and in how many passes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sigmakin.amplitude.helicity_currents import Amplitudes, CurrentBuilder, HelicityAxes, is_chiral, needed
from sigmakin.amplitude.mirror import first_half, is_mirror_symmetric
from sigmakin.errors import ComplexityError
from sigmakin.fields.wavefunctions import State
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.passes import Lowered, footprint, lower
from sigmakin.lowering.reduction import Outputs
from sigmakin.model.model import FERMION, VECTOR
from sigmakin.process.components import Components
from sigmakin.process.currents import Current
from sigmakin.process.family import Symbols
from sigmakin.process.trees import Leg
from sigmakin.tasks.graph import Layout

MAX_OPERATIONS = 300_000_000  # for one event


@dataclass
class Plan:
    """The amplitudes of `roots` with every leg free that can be."""

    components: Components
    symbols: Symbols
    legs: tuple[Leg, ...]
    roots: Sequence[Current]
    zero_tchannel_width: bool

    def __post_init__(self) -> None:
        axes = self._axes((), by_helicity=False)
        self.amplitudes = self._build(axes)
        if self.amplitudes.configurations and is_mirror_symmetric(axes, self.symbols, self.amplitudes):
            self.amplitudes = first_half(self.legs, self.amplitudes)
        self._built = {tuple(axes.states): self.amplitudes}
        currents = needed(current for row in self.amplitudes.configurations.values() for current in row)
        self.operations = sum(current.operations * axes.size(current.legs) for current in currents)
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
        for looped, is_cheap_to_go_on in self._looped_legs():
            if self._fits(
                looped, outputs, machine.preferred_reals if is_cheap_to_go_on else machine.scratch_reals
            ):
                yield self._lower(looped, outputs, layout, machine), False
        yield self._lower(looped, outputs, layout, machine), True

    def _fits(self, looped: tuple[int, ...], outputs: Outputs, reals: int) -> bool:
        """Linear polarisations need no more room than circular ones, and their currents are at hand."""
        return all(self._footprint(looped, circular) <= reals for circular in (False, outputs.by_helicity))

    def _lower(self, looped: tuple[int, ...], outputs: Outputs, layout: Layout, machine: Machine) -> Lowered:
        axes = self._axes(looped, outputs.by_helicity)
        return lower(axes, self.symbols, self._amplitudes(axes), looped, outputs, layout, machine)

    def _looped_legs(self) -> Iterator[tuple[tuple[int, ...], bool]]:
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

    def _footprint(self, looped: tuple[int, ...], by_helicity: bool) -> int:
        """Of the first pass."""
        axes = self._axes(looped, by_helicity)
        configurations = self._amplitudes(axes).configurations
        first = next(iter(configurations))
        rows = [
            row
            for configuration, row in configurations.items()
            if all(configuration[leg] == first[leg] for leg in looped)
        ]
        return footprint(axes, needed(itertools.chain(*rows)))

    def _axes(self, looped: Sequence[int], by_helicity: bool) -> HelicityAxes:
        """Linear polarisations turn into helicities only within a pass."""
        return HelicityAxes(
            self.legs,
            [_states(leg, not (by_helicity and n in looped)) for n, leg in enumerate(self.legs)],
            looped,
        )

    def _amplitudes(self, axes: HelicityAxes) -> Amplitudes:
        if (key := tuple(axes.states)) not in self._built:
            whole = self._build(axes)
            self._built[key] = first_half(self.legs, whole) if self.amplitudes.mirrored else whole
        return self._built[key]

    def _build(self, axes: HelicityAxes) -> Amplitudes:
        free = HelicityAxes(self.legs, axes.states)
        return CurrentBuilder(self.components, self.symbols, free, self.zero_tchannel_width).amplitudes(
            self.roots
        )


def _states(leg: Leg, linear: bool) -> tuple[State, ...]:
    """A sum over both transverse helicities is one over linear polarisations, whose currents are often
    real.
    """
    if linear and leg.particle.spin == VECTOR and {-1, 1} <= set(leg.helicities):
        return ("x", "y", 0) if 0 in leg.helicities else ("x", "y")
    return leg.helicities
