"""The tasks that start an event: momenta, external states, propagator denominators and couplings.

They compute in double precision, whatever the precision of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.fields.algebra import Reals, Sparsity, pack
from sigmakin.fields.polarized_propagators import helicity_frame
from sigmakin.fields.wavefunctions import State, polarizations, pole, spinors
from sigmakin.kernel.trace import Integer, apply, flip
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.process.definition import TRANSVERSE
from sigmakin.tasks.graph import Formula, TracedEvent


@dataclass(frozen=True)
class LegMomentum(Formula):
    """Immediates: the leg, and whether it is incoming.

    Single precision gets a second value, with what it rounded off.
    """

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        momentum = [
            flip(part * event.inverse_unit, immediates[1])
            for part in event.momentum(event.position(immediates[0]))
        ]
        return event.precision.split_momentum(momentum)


@dataclass(frozen=True)
class Prefetch(Formula):
    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        event.prefetch()
        return []


@dataclass(frozen=True)
class NoMomentum(Formula):
    """Pads sums of momenta to one length, so that they share a routine."""

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [[0, 0, 0, 0]]


@dataclass(frozen=True)
class ExternalStates(Formula):
    """Immediates: whether the leg is incoming, and its mass. Only real polarisations are the same in and out."""

    spin: int
    massive: bool
    incoming: bool
    states: tuple[tuple[State, Sparsity], ...]

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        momentum = [flip(part, immediates[0]) for part in event.precision.joined_momenta(inputs)[0]]
        mass = event.constant(immediates[1], dimension=1) if self.massive else None
        build = spinors if self.spin == FERMION else polarizations
        fields = build(momentum, mass, self.incoming, [state for state, _ in self.states])
        return [
            event.precision.rounded(pack(field, sparsity))
            for field, (_, sparsity) in zip(fields, self.states, strict=True)
        ]


@dataclass(frozen=True)
class Denominator(Formula):
    """The sum of momenta; then the denominator, and the mass term of `propagate` or the `helicity_frame`.

    Immediates: mass and width.
    """

    spin: int  # only if massive
    massive: bool
    damped: bool
    helicities: tuple[int, ...] = ()  # of a polarised resonance

    @property
    def length(self) -> int:
        if self.helicities:
            return 1 + self.damped + (3 if self.helicities == TRANSVERSE else 4)
        return 1 + self.damped + (self.massive and self.spin != SCALAR)

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        momentum = [sum(parts) for parts in zip(*event.precision.joined_momenta(inputs), strict=True)]
        mass = event.constant(immediates[0], dimension=1) if self.massive else None
        denominator = pole(
            momentum, mass, event.constant(immediates[1], dimension=1) if self.damped else None
        )
        reals = [denominator.re, denominator.im][: 1 + self.damped]
        if mass is not None and self.helicities:
            reals += helicity_frame(self.helicities, momentum, mass)
        elif mass is not None and self.spin != SCALAR:
            reals.append(mass if self.spin == FERMION else apply("inverse", mass * mass))
        return [event.precision.rounded(momentum), event.precision.rounded(reals)]


@dataclass(frozen=True)
class Coupling(Formula):
    """Immediate: the number of the constant."""

    parts: int
    dimension: int
    power: int

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        parts = [event.constant(immediates[0] + n, self.dimension, self.power) for n in range(self.parts)]
        return [event.precision.rounded(parts)]
