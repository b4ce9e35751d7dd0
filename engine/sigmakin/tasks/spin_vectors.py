"""The tasks that treat the polarisation of a gluon or a photon as a Lorentz index.

Both work with its two linear polarisations x and y, which are real, spatial and transverse.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.fields.algebra import Reals
from sigmakin.fields.wavefunctions import polarizations
from sigmakin.kernel.trace import Integer, Real, Value, flip, select
from sigmakin.tasks.graph import Formula, TracedEvent
from sigmakin.tasks.squares import Write

POLARIZATION_PAIRS = ((0, 0), (1, 1), (0, 1))  # xx, yy and xy
TENSOR_COMPONENTS = tuple(itertools.combinations_with_replacement((1, 2, 3), 2))  # those that are written


def _transverse(momentum: Sequence[Value]) -> list[list[Real]]:
    """The spatial parts of x and y."""
    return [[part.re for part in field[1:]] for field in polarizations(momentum, None, False, ("x", "y"))]


@dataclass(frozen=True)
class GivenPolarization(Formula):
    """A leg's states x and y, or else the caller's `spin_vector` and zero, if it is the event's `spin_leg`.

    Only the vector's transverse part is taken. The rest lies along the momentum, so it changes nothing but
    the gauge, and would cost digits. The input is the leg's momentum, and the immediates are as for
    `LegMomentum`.
    """

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        leg, is_incoming = immediates
        (outgoing,) = event.precision.joined_momenta(inputs)
        x, y = _transverse([flip(part, is_incoming) for part in outgoing])
        is_given = event.tracer.buffer("spin_leg", "i32").get(event.row, -1).equals(event.position(leg))
        vector = [event.tracer.buffer("spin_vector").get(event.row * 4 + axis, 0.0) for axis in (1, 2, 3)]
        along_x, along_y = (sum(a * b for a, b in zip(vector, unit, strict=True)) for unit in (x, y))
        first = [select(is_given, along_x * a + along_y * b, a) for a, b in zip(x, y, strict=True)]
        second = [select(is_given, 0.0, b) for b in y]
        return [event.precision.rounded(first), event.precision.rounded(second)]


@dataclass(frozen=True)
class WriteSpinTensor(Write):
    """Writes Re M^μ conj(M^ν) of one leg, from the products of its amplitudes for x and y.

    The inputs are `counts` partial sums for each of the POLARIZATION_PAIRS. The immediates are the first of
    the slots for the TENSOR_COMPONENTS, the normalising constant, and the leg.
    """

    counts: tuple[int, ...]

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        slot, constant, leg = immediates
        bounds = itertools.pairwise(itertools.accumulate(self.counts, initial=0))
        xx, yy, xy = (self.normalised(event, inputs[start:stop], constant) for start, stop in bounds)
        x, y = _transverse(event.momentum(event.position(leg)))
        for number, (mu, nu) in enumerate(TENSOR_COMPONENTS):
            with_x, with_y = xx * x[nu - 1] + xy * y[nu - 1], xy * x[nu - 1] + yy * y[nu - 1]
            self.write(event, slot + number, x[mu - 1] * with_x + y[mu - 1] * with_y)
        return []
