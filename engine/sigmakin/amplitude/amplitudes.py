"""The helicity amplitudes of one family of subprocesses, in whichever polarisation basis a kernel needs.

This takes closed currents with their colour components, and gives the helicity currents that the lowering
turns into tasks, with the number of operations that an event takes.
"""

import itertools
import math
from collections.abc import Sequence

from sigmakin.amplitude.current_builder import CurrentBuilder
from sigmakin.amplitude.helicity_currents import (
    Amplitudes,
    HelicityAxes,
    is_chiral,
    needed,
)
from sigmakin.amplitude.mirror import first_half, is_mirror_symmetric
from sigmakin.amplitude.widths import WidthScheme
from sigmakin.errors import ComplexityError
from sigmakin.fields.spins import SpinState, linear_states
from sigmakin.process.components import Components
from sigmakin.process.currents import Current
from sigmakin.process.family import Symbols
from sigmakin.process.trees import Leg

MAX_OPERATIONS = 300_000_000  # for one event; it bounds the time and the memory that compiling takes


class HelicityAmplitudes:
    """The colour components of `roots`, which are closed currents. Without roots, every amplitude is zero."""

    def __init__(
        self,
        components: Components,
        symbols: Symbols,
        legs: tuple[Leg, ...],
        roots: Sequence[Current],
        widths: WidthScheme,
    ) -> None:
        self.symbols, self.legs, self.roots = symbols, legs, roots
        self._components, self._widths = components, widths
        axes = self.axes()
        whole = self._build(axes)
        self.mirrored = bool(whole.configurations) and is_mirror_symmetric(axes, symbols, whole)
        self._linear = first_half(legs, whole) if self.mirrored else whole
        self._built = {tuple(axes.states): self._linear}
        self.operations = count_operations(self._linear, axes)

    @property
    def good_helicities(self) -> int:
        """The number of helicity combinations that do not vanish by chirality."""
        others = math.prod(len(leg.helicities) for leg in self.legs if not is_chiral(leg))
        return len(self._linear.configurations) * others * (1 + self.mirrored)

    def axes(self, looped: Sequence[int] = (), circular: bool = False) -> HelicityAxes:
        """The states of each leg, for a kernel that takes those of the `looped` legs in separate passes.

        Linear polarisations are turned into helicities within a pass, or after parking. Spin lanes can do
        neither, so to tell helicities apart there, the looped legs have `circular` ones from the start.
        """
        states = [_states(leg, not (circular and n in looped)) for n, leg in enumerate(self.legs)]
        return HelicityAxes(self.legs, states, looped)

    def along(self, axes: HelicityAxes) -> Amplitudes:
        """The amplitudes for the spin states of `axes`. They are built once for each choice of states."""
        if (key := tuple(axes.states)) not in self._built:
            whole = self._build(axes)
            self._built[key] = first_half(self.legs, whole) if self.mirrored else whole
        return self._built[key]

    def _build(self, axes: HelicityAxes) -> Amplitudes:
        without_passes = HelicityAxes(self.legs, axes.states)
        builder = CurrentBuilder(self._components, self.symbols, without_passes, self._widths)
        return builder.amplitudes(self.roots)


def count_operations(amplitudes: Amplitudes, axes: HelicityAxes) -> int:
    """For one event. Too many are refused."""
    currents = needed(itertools.chain(*amplitudes.configurations.values()))
    operations = sum(current.operations * axes.size(current.legs) for current in currents)
    if operations > MAX_OPERATIONS:
        raise ComplexityError(
            f"an event takes {operations:.1e} operations; the limit is {MAX_OPERATIONS:.0e}"
        )
    return operations


def _states(leg: Leg, linear: bool) -> tuple[SpinState, ...]:
    """A sum over two opposite helicities equals one over two linear polarisations, which are real."""
    return linear_states(leg.particle.spin, leg.helicities) if linear else leg.helicities
