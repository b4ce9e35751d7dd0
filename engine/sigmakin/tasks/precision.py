"""What differs between double and single precision.

Single precision keeps momenta as pairs of floats, measures dimensionful numbers in the event's own energy,
and passes a sum of squares on as its signed root. All three keep numbers within a float's range and digits.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.ir import RealType
from sigmakin.kernel.trace import Real, Value, apply, cast

# Each keeps a division away from zero, and lies just above the smallest normal float or its use's rounding.
_SMALLEST_SCALE = 1e-37
_SMALLEST_SQUARE = 1e-30


@dataclass(frozen=True)
class Precision(ABC):
    """How a kernel stores and scales its numbers. The formulas ask this, and never test the type."""

    real: ClassVar[RealType]  # the type of currents and amplitudes
    momentum_parts: ClassVar[int]  # the values that hold one external momentum
    uses_event_unit: ClassVar[bool]  # whether energies are divided by the event's incoming energy

    def rounded(self, reals: Reals) -> Reals:
        return [cast(real, self.real) for real in reals]

    @abstractmethod
    def split_momentum(self, momentum: Sequence[Value]) -> list[Reals]:
        """The values in which a momentum is kept without losing digits."""

    @abstractmethod
    def joined_momenta(self, parts: Sequence[Reals]) -> list[list[Value]]:
        """Undoes `split_momentum` for several momenta, and gives double precision."""

    @abstractmethod
    def scale(self, reals: Sequence[Real]) -> tuple[Real, Real]:
        """A size by which to divide the reals before they are squared, and its inverse."""

    @abstractmethod
    def packed_square(self, total: Real, scale: Real) -> Real:
        """The form in which the sum of squares total × scale² goes from one task to the next."""

    @abstractmethod
    def unpacked_square(self, packed: Real) -> Real:
        """The sum of squares that `packed_square` has packed."""


@dataclass(frozen=True)
class Double(Precision):
    """Double precision has the range and the digits to keep every number as it is."""

    real = "f64"
    momentum_parts = 1
    uses_event_unit = False

    def split_momentum(self, momentum: Sequence[Value]) -> list[Reals]:
        return [momentum]

    def joined_momenta(self, parts: Sequence[Reals]) -> list[list[Value]]:
        return _widened(parts)

    def scale(self, reals: Sequence[Real]) -> tuple[Real, Real]:
        return 1, 1

    def packed_square(self, total: Real, scale: Real) -> Real:
        return total

    def unpacked_square(self, packed: Real) -> Real:
        return packed


@dataclass(frozen=True)
class Single(Precision):
    """Single precision for currents and amplitudes. Momenta and denominators are computed in double."""

    real = "f32"
    momentum_parts = 2
    uses_event_unit = True

    def split_momentum(self, momentum: Sequence[Value]) -> list[Reals]:
        high = self.rounded(momentum)
        return [high, self.rounded([x - cast(part, "f64") for x, part in zip(momentum, high, strict=True)])]

    def joined_momenta(self, parts: Sequence[Reals]) -> list[list[Value]]:
        wide = _widened(parts)
        pairs = zip(wide[::2], wide[1::2], strict=True)
        return [[a + b for a, b in zip(high, low, strict=True)] for high, low in pairs]

    def scale(self, reals: Sequence[Real]) -> tuple[Real, Real]:
        size: Real = _SMALLEST_SCALE
        for real in reals:
            size = apply("max", size, abs(real)) if isinstance(real, Value) else size
        return (size, apply("inverse", size)) if isinstance(size, Value) else (1, 1)

    def packed_square(self, total: Real, scale: Real) -> Real:
        if not isinstance(total, Value):
            return total
        return total * apply("inverse_root", abs(total) + _SMALLEST_SQUARE) * scale

    def unpacked_square(self, packed: Real) -> Real:
        return packed * abs(packed) if isinstance(packed, Value) else packed * math.fabs(packed)


def _widened(values: Sequence[Reals]) -> list[list[Value]]:
    return [[cast(real, "f64") for real in value] for value in values]


PRECISIONS: dict[str, Precision] = {"double": Double(), "single": Single()}
