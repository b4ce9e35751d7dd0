"""The tasks that start an event: momenta, external states, propagator denominators and couplings.

They compute in double precision, whatever the precision of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.fields.algebra import Reals, Sparsity, pack
from sigmakin.fields.polarized_propagators import helicity_frame
from sigmakin.fields.wavefunctions import WAVEFUNCTIONS, SpinState, mass_term, pole
from sigmakin.kernel.trace import Integer, flip
from sigmakin.model.model import SCALAR
from sigmakin.process.definition import TRANSVERSE
from sigmakin.tasks.graph import Formula, TracedEvent


@dataclass(frozen=True)
class LegMomentum(Formula):
    """Loads the momentum of an external leg, and reverses it if the leg is incoming.

    The immediates are the leg and whether it is incoming. In single precision there is a second output, which
    holds what the first has lost by rounding.
    """

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        leg, is_incoming = immediates
        physical = event.momentum(event.position(leg))
        momentum = [flip(part * event.inverse_unit, is_incoming) for part in physical]
        return event.precision.split_momentum(momentum)


@dataclass(frozen=True)
class Prefetch(Formula):
    """Starts to load the inputs of the next event."""

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        event.prefetch()
        return []


@dataclass(frozen=True)
class NoMomentum(Formula):
    """A zero momentum. It pads all sums of momenta to one length, so that they run the same code."""

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [[0, 0, 0, 0]]


@dataclass(frozen=True)
class ExternalStates(Formula):
    """The wavefunctions of one external leg, with an output for each spin state.

    The input is the leg's momentum. The immediates are whether the leg is incoming, and the number of the
    constant that holds its mass. Real polarisation vectors are the same for incoming and outgoing legs, so
    for those the field `incoming` is always false and one routine serves both.
    """

    spin: int
    massive: bool
    incoming: bool
    states: tuple[tuple[SpinState, Sparsity], ...]

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        is_incoming, mass_constant = immediates
        (outgoing,) = event.precision.joined_momenta(inputs)
        momentum = [flip(part, is_incoming) for part in outgoing]
        mass = event.constant(mass_constant, dimension=1) if self.massive else None
        fields = WAVEFUNCTIONS[self.spin](momentum, mass, self.incoming, [state for state, _ in self.states])
        return [
            event.precision.rounded(pack(field, sparsity))
            for field, (_, sparsity) in zip(fields, self.states, strict=True)
        ]


@dataclass(frozen=True)
class Denominator(Formula):
    """The part of a propagator that depends on the momenta alone.

    The inputs are the momenta of the current's legs, and the first output is their sum. The second holds the
    denominator, followed by the mass term of `propagate` or by the `helicity_frame`. The immediates are the
    numbers of the constants that hold the mass and the width.
    """

    spin: int  # matters only with a mass; all massless propagators give SCALAR
    massive: bool
    damped: bool  # whether it has a width, and so an imaginary part
    helicities: tuple[int, ...] = ()  # of a polarised resonance
    complex_mass: bool = False  # whether the mass term has an imaginary part

    @property
    def length(self) -> int:
        """The number of reals in the second output."""
        if self.helicities:
            return 1 + self.damped + (3 if self.helicities == TRANSVERSE else 4)
        return 1 + self.damped + (self.massive and self.spin != SCALAR) + self.complex_mass

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        momentum = [sum(parts) for parts in zip(*event.precision.joined_momenta(inputs), strict=True)]
        mass = event.constant(immediates[0], dimension=1) if self.massive else None
        width = event.constant(immediates[1], dimension=1) if self.damped else None
        denominator = pole(momentum, mass, width)
        reals = [denominator.re, denominator.im][: 1 + self.damped]
        if mass is not None and self.helicities:
            reals += helicity_frame(self.helicities, momentum, mass)
        elif mass is not None and self.spin != SCALAR:
            term = mass_term(self.spin, mass, width if self.complex_mass else None)
            reals += [term.re, term.im][: 1 + self.complex_mass]
        return [event.precision.rounded(momentum), event.precision.rounded(reals)]


@dataclass(frozen=True)
class Coupling(Formula):
    """A coupling at the event's own g_s. The immediate is the number of the constant that holds it."""

    parts: int  # 1 if it is real, 2 if complex
    dimension: int  # of mass
    power: int  # of g_s

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        parts = [event.constant(immediates[0] + n, self.dimension, self.power) for n in range(self.parts)]
        return [event.precision.rounded(parts)]
