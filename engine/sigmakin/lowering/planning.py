"""Chooses the form of a program: straight-line code, or stages in as few passes as fit the fast memory.

An observable gives a `Plan`. This chooses the legs to loop over, and gives the task graphs to try.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from sigmakin.amplitude.amplitudes import HelicityAmplitudes
from sigmakin.amplitude.helicity_currents import is_chiral, needed
from sigmakin.kernel.schedule import MATRIX_TASKS, Machine
from sigmakin.lowering.choosing import choose_in_kernel
from sigmakin.lowering.passes import Lowered, footprint, lower
from sigmakin.lowering.reduction import Parked
from sigmakin.lowering.spin_lanes import lower_in_lanes
from sigmakin.lowering.sums import Sums, tells_helicities_apart
from sigmakin.model.model import FERMION
from sigmakin.tasks.graph import Layout

# The colour sum of so many components is worth parking amplitudes for, if a pass has few spin states.
_MANY_COMPONENTS = 100


class Plan(NamedTuple):
    """What one program computes: a family's amplitudes, and the sums of their squares that it writes."""

    amplitudes: HelicityAmplitudes
    sums: Sums
    takes_spin_vector: bool = False  # whether the columns `spin_leg` and `spin_vector` count, if present
    choices: tuple[str, str] | None = None  # the outputs by which a helicity and a colour flow are chosen

    def inlined(self, layout: Layout, machine: Machine) -> Lowered:
        """The graph for straight-line code. It needs no tiles, since tracing finds common operands."""
        lowered = self._lower((), layout, machine._replace(accumulators=0, matrix_units=False))
        if self.choices and machine.spin_lanes == 1:
            choose_in_kernel(lowered, *self.choices)
        return lowered

    def staged(self, layout: Layout, machine: Machine) -> Iterator[tuple[Lowered, bool]]:
        """Task graphs for the staged kernel, in ever more passes. The caller takes the first that fits.

        Each comes with whether its scratch must overflow into slower memory, which holds only for the last.
        """
        smaller = machine
        for looped in self.fitting(machine):
            yield self._lower(looped, layout, smaller), False
            # The graph did not fit, perhaps because of its batches of parked amplitudes.
            smaller = smaller._replace(scratch_reals=smaller.scratch_reals // 2)
        *_, (everything, _) = self._looped_legs()
        yield self._lower(everything, layout, machine), True

    def fitting(self, machine: Machine) -> Iterator[tuple[int, ...]]:
        """Ever larger sets of legs to loop over, for which the currents of a pass should fit the scratch."""
        for looped, is_cheap_to_go_on in self._looped_legs():
            reals = machine.preferred_reals if is_cheap_to_go_on else machine.scratch_reals
            if self._fits(looped, machine, reals):
                yield looped

    @property
    def _by_helicity(self) -> bool:
        return tells_helicities_apart(self.sums)

    def _parked(self, looped: tuple[int, ...], machine: Machine) -> Parked:
        axes = self.amplitudes.axes(looped)
        if machine.spin_lanes > 1 or all(is_chiral(axes.legs[leg]) for leg in looped):
            return Parked.NEVER
        components = max(map(len, self.amplitudes.along(axes).configurations.values()), default=0)
        has_few_states = axes.size(axes.everything) < MATRIX_TASKS
        if machine.has_slow_memory and has_few_states and components > _MANY_COMPONENTS:
            return Parked.AT_ONCE
        is_linear = any("x" in axes.states[leg] for leg in looped)
        return Parked.ROTATED if self._by_helicity and is_linear else Parked.NEVER

    def _fits(self, looped: tuple[int, ...], machine: Machine, reals: int) -> bool:
        """Whether a pass needs no more than so many reals of scratch memory.

        Linear polarisations are tried first: they never need more room, and their currents are already built.
        """
        parked = self._parked(looped, machine)
        bases = {False, self._by_helicity and machine.spin_lanes > 1}
        return all(self._footprint(looped, circular, parked) <= reals for circular in sorted(bases))

    def _lower(self, looped: tuple[int, ...], layout: Layout, machine: Machine) -> Lowered:
        if machine.spin_lanes > 1:
            return lower_in_lanes(self.amplitudes, looped, self.sums, layout, machine, self.takes_spin_vector)
        parked = self._parked(looped, machine)
        axes = self.amplitudes.axes(looped)
        amplitudes = self.amplitudes.along(axes)
        symbols, sums = self.amplitudes.symbols, self.sums
        return lower(axes, symbols, amplitudes, looped, sums, layout, machine, parked, self.takes_spin_vector)

    def _looped_legs(self) -> Iterator[tuple[tuple[int, ...], bool]]:
        """Ever larger sets of legs to loop over, and whether looping over one more would cost little.

        Fermions come first, since the currents that hold only bosons are kept from pass to pass.
        """
        legs = self.amplitudes.legs
        candidates = [n for n, leg in enumerate(legs) if len(leg.helicities) > 1]
        candidates.sort(key=lambda n: (not is_chiral(legs[n]), legs[n].is_gauge_boson))
        fermions = tuple(n for n in candidates if legs[n].particle.spin == FERMION)
        bosons = tuple(n for n in candidates if n not in fermions)
        yield from ((fermions[:count], True) for count in range(len(fermions)))
        for count in range(len(bosons) + 1):
            yield fermions + bosons[:count], False
            if fermions and count < len(bosons):  # as many passes, in less memory
                yield fermions[:-1] + bosons[: count + 1], False

    def _footprint(self, looped: tuple[int, ...], circular: bool, parked: Parked) -> int:
        """The reals that the currents of the first pass take."""
        axes = self.amplitudes.axes(looped, circular)
        configurations = self.amplitudes.along(axes).configurations
        first = next(iter(configurations))
        rows = [row for own, row in configurations.items() if all(own[leg] == first[leg] for leg in looped)]
        roots = set(itertools.chain(*rows))
        aside = roots if parked is Parked.AT_ONCE else ()
        return footprint(axes, [current for current in needed(roots) if current not in aside])
