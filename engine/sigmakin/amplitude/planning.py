"""Chooses how a family's amplitudes are computed: where its trees close, and in how many passes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sigmakin.amplitude.lowering import Lowered, footprint, lower
from sigmakin.amplitude.reduction import Outputs
from sigmakin.amplitude.tasks import Layout
from sigmakin.amplitude.wavefunctions import State
from sigmakin.amplitude.waves import Amplitudes, WaveBuilder, needed
from sigmakin.errors import ComplexityError
from sigmakin.kernel.schedule import Machine
from sigmakin.model.model import FERMION, VECTOR
from sigmakin.process.components import Components
from sigmakin.process.currents import Current
from sigmakin.process.family import Symbols
from sigmakin.process.trees import Leg

MAX_OPERATIONS = 300_000_000  # for one event
MAX_HELICITIES = 20_000


@dataclass
class Plan:
    """The amplitudes of `roots` with every leg dense that can be."""

    components: Components
    symbols: Symbols
    legs: tuple[Leg, ...]
    roots: Sequence[Current]
    zero_tchannel_width: bool

    def __post_init__(self) -> None:
        self._built: dict[object, tuple[WaveBuilder, Amplitudes]] = {}
        self.builder, self.amplitudes = self._build((), by_helicity=False)
        waves = needed(wave for row in self.amplitudes.sectors.values() for wave in row)
        self.operations = sum(wave.operations * self.builder.size(wave.legs) for wave in waves)
        if self.operations > MAX_OPERATIONS:
            raise ComplexityError(
                f"an event takes {self.operations:.1e} operations; the limit is {MAX_OPERATIONS:.0e}"
            )

    def inlined(self, outputs: Outputs, layout: Layout, machine: Machine) -> Lowered:
        return lower(self.builder, self.amplitudes, (), outputs, layout, machine._replace(accumulators=0))

    def staged(self, outputs: Outputs, layout: Layout, machine: Machine) -> Iterator[Lowered]:
        """The forms that may fit the fast memory, in ever more passes."""
        for outer, is_cheap_to_go_on in self._outer_legs():
            if self._footprint(outer) <= (
                machine.preferred_reals if is_cheap_to_go_on else machine.scratch_reals
            ):
                yield lower(*self._build(outer, outputs.by_helicity), outer, outputs, layout, machine)
        yield lower(*self._build(outer, outputs.by_helicity), outer, outputs, layout, machine)

    def _outer_legs(self) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Fermions move out first, and more readily: their passes share the currents of all the bosons."""
        free = [n for n, leg in enumerate(self.legs) if len(leg.helicities) > 1]
        free.sort(key=lambda n: (not _is_chiral(self.legs[n]), self.legs[n].is_gauge_boson))
        fermions = tuple(n for n in free if self.legs[n].particle.spin == FERMION)
        bosons = tuple(n for n in free if n not in fermions)
        yield from ((fermions[:count], True) for count in range(len(fermions)))
        for count in range(len(bosons) + 1):
            yield fermions + bosons[:count], False
            if fermions and count < len(bosons):  # as many passes, in less memory
                yield fermions[:-1] + bosons[: count + 1], False

    def _footprint(self, outer: tuple[int, ...]) -> int:
        """Of one pass, estimated from the waves that are already built."""
        first = next(iter(self.amplitudes.sectors))
        rows = [
            row
            for sector, row in self.amplitudes.sectors.items()
            if all(sector[n] == first[n] for n in outer)
        ]
        return footprint(self._builder(outer, by_helicity=False), needed(itertools.chain(*rows)))

    def _builder(self, outer: Sequence[int], by_helicity: bool) -> WaveBuilder:
        fixed = sum(1 << n for n, leg in enumerate(self.legs) if n in outer or _is_chiral(leg))
        states = [_states(leg, linear=not (by_helicity and n in outer)) for n, leg in enumerate(self.legs)]
        return WaveBuilder(self.components, self.symbols, self.legs, states, fixed, self.zero_tchannel_width)

    def _build(self, outer: Sequence[int], by_helicity: bool) -> tuple[WaveBuilder, Amplitudes]:
        builder = self._builder(outer, by_helicity)
        if (key := (builder.fixed, *builder.states)) not in self._built:
            self._built[key] = builder, builder.amplitudes(self.roots, builder.sectors())
        return self._built[key]


def _is_chiral(leg: Leg) -> bool:
    return leg.particle.spin == FERMION and leg.particle.mass is None


def _states(leg: Leg, linear: bool) -> tuple[State, ...]:
    """A sum over both transverse helicities is one over linear polarisations, whose currents are often real."""
    if linear and leg.particle.spin == VECTOR and {-1, 1} <= set(leg.helicities):
        return ("x", "y", 0) if 0 in leg.helicities else ("x", "y")
    return leg.helicities
