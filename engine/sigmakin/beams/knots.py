"""LHAPDF's cubic interpolation along one axis, in the logarithm of x or of Q².

It is a Hermite spline whose slope at a knot is the mean of the two neighbouring secants. That is linear in
the values at four knots, so one search gives four weights, which serve every flavour. A repeated knot ends
one subgrid and starts the next, and no slope reaches across it.
"""

from typing import NamedTuple

import numpy as np

from sigmakin.kernel.trace import Buffer, Integer, Real, Value, apply, cast, select

STENCIL = 4  # knots: the interval's two, and one on either side
_ROW = 4  # of an interval: the logarithm of its start, its inverse width, and its width over each neighbour's


def axis_table(knots: np.ndarray, is_cubic: bool = True) -> np.ndarray:
    """The depth of the bisection, the intervals' starts padded to a power of two, and a row for each."""
    logs = np.log(knots)
    widths = np.diff(logs)
    inverse = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 0)
    neighbours = np.pad(inverse, 1) * is_cubic
    rows = np.stack([logs[:-1], inverse, widths * neighbours[:-2], widths * neighbours[2:]], axis=1)
    depth = (len(widths) - 1).bit_length()
    starts = np.pad(knots[:-1], (0, 2**depth - len(widths)), constant_values=np.inf)
    return np.concatenate([[depth], starts, rows.ravel()])


def bordered(values: np.ndarray, axes: int) -> np.ndarray:
    """With a zero at both ends of the last `axes` axes, so that the first and last stencils stay inside."""
    return np.pad(values, [(0, 0)] * (values.ndim - axes) + [(1, 1)] * axes)


class Stencil(NamedTuple):
    first: Value  # the place of the first of the four knots among the `bordered` values
    fraction: Value  # of the interval
    before: Value  # the interval's width over that of the one before it; 0 at the edge of a subgrid
    after: Value

    @classmethod
    def at(cls, table: Buffer, axis: Integer, value: Value) -> "Stencil":
        """`axis` is the start of an `axis_table`, between whose first and last knots the `value` lies."""
        tracer, depth = table.tracer, cast(table[axis], "int")
        size = tracer.constant(1, "int") << depth
        interval = tracer.variable(0, "int")
        with tracer.loop(depth) as turn:
            low = interval.value
            middle = low + (size >> turn + 1)
            interval.value = select(table[axis + 1 + middle] <= value, middle, low)
        first = interval.value
        row = axis + 1 + size + first * _ROW
        return cls(first, (apply("log", value) - table[row]) * table[row + 1], table[row + 2], table[row + 3])

    @property
    def is_linear(self) -> Value:
        return (self.before + self.after).equals(0.0)

    def weights(self) -> list[Real]:
        t, rest = self.fraction, 1 - self.fraction
        low_slope, high_slope = t * rest * rest, -t * t * rest  # Hermite's basis functions of the slopes
        outer_low, outer_high = low_slope * self.before * 0.5, high_slope * self.after * 0.5
        rise = (
            t * t * (3 - 2 * t)
            + low_slope * select(self.before > 0.0, 0.5, 1.0)
            + high_slope * select(self.after > 0.0, 0.5, 1.0)
        )
        return [-outer_low, 1 - rise + outer_low, rise - outer_high, outer_high]


def weighted(table: Buffer, start: Value, weights: list[Real]) -> Value:
    """The sum of the values from `start` on, each times its weight."""
    first, *rest = (table[start + place] * weight for place, weight in enumerate(weights))
    return sum(rest, first)
