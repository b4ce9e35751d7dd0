"""x·f(x, Q) as LHAPDF 6 computes it: the table that the host lays out, and how a kernel reads it."""

import math
from enum import IntEnum

import numpy as np

from sigmakin.beams.grid import Grid
from sigmakin.beams.info import Info, PdfError
from sigmakin.beams.knots import STENCIL, Stencil, axis_table, bordered, weighted
from sigmakin.kernel.trace import Buffer, Integer, Real, Value, apply, cast, select

ABSENT = -1  # in place of the column of a flavour that the set lacks
_FLOORS = {"0": -math.inf, "1": 0.0, "2": 1e-10}  # by ForcePositive
_NEARLY_ONE = 0.999  # densities count as 0 beyond a last knot in x that is at least this
# The constants of the `continuation` extrapolator, which is that of MSTW (arXiv:0901.0002).
_LOGARITHMIC_ABOVE, _SLOPE_STEP, _NEGLIGIBLE, _STEEPEST = 1e-3, 0.01, 1e-5, -2.5


class _Field(IntEnum):
    """The numbers that open a table. The axis of x follows them."""

    Q_AXIS, VALUES, X_STRIDE, FLAVOUR_STRIDE = range(4)
    X_FIRST, X_SECOND, X_LAST, Q2_FIRST, Q2_BEFORE_LAST, Q2_LAST = range(4, 10)
    FLOOR, CONTINUES = range(10, 12)


def density_table(grid: Grid, info: Info) -> np.ndarray:
    info.choice("Format", ["lhagrid1"], "lhagrid1")
    is_cubic = info.choice("Interpolator", ["logcubic", "log"]) == "logcubic"
    continues = info.choice("Extrapolator", ["continuation", "nearest"]) == "continuation"
    if grid.x[-1] < _NEARLY_ONE:
        raise PdfError(f"the PDF set {info.owner} ends at x = {grid.x[-1]:g}; a collision needs x up to 1")
    q2, values = grid.q * grid.q, bordered(grid.values, 2)
    x_axis, q_axis = axis_table(grid.x, is_cubic), axis_table(q2, is_cubic)
    places = len(_Field) + np.cumsum([len(x_axis), len(q_axis)])
    edges = *np.unique(grid.x)[[0, 1, -1]], *q2[[0, -2, -1]]
    fields = *places, values.shape[2], values[0].size, *edges, _FLOORS[info.choice("ForcePositive", _FLOORS)]
    return np.concatenate([fields, [continues], x_axis, q_axis, values.ravel()])


def layout(table: np.ndarray) -> bytes:
    """All of a table but its values: the knots and the settings."""
    return table[: int(table[_Field.VALUES])].tobytes()


class DensityPoint:
    """One (x, Q) of a `density_table` that begins at `start`. The knots are searched once, for all flavours.

    Q is in GeV. Any x and Q are safe to give, NaN too; outside 0 < x ≤ 1 and Q > 0 the densities are 0.
    """

    def __init__(self, table: Buffer, x: Value, q: Real, start: Integer = 0) -> None:
        self._table, self._start, self._tracer = table, start, table.tracer
        q = self._tracer.lift(q, "f64")
        self._x, self._q2 = x, q * q
        self._is_physical = (x > 0.0) & (x <= 1.0) & (q > 0.0)
        self._nearest_x = _clipped(x, self._field(_Field.X_FIRST), self._field(_Field.X_LAST))
        self._nearest_q2 = _clipped(self._q2, self._field(_Field.Q2_FIRST), self._field(_Field.Q2_LAST))
        self._patch = self._patch_at(self._nearest_x, self._nearest_q2)

    def xf(self, column: Integer, shift: Integer = 0) -> Value:
        """`column` is the place of the flavour in the grid, or ABSENT.

        The values are read from the table that lies `shift` further on, which must have the same `layout`.
        """
        column = self._tracer.lift(column, "int")
        plane = (
            self._place(_Field.VALUES) + shift + apply("max", column, 0) * self._whole(_Field.FLAVOUR_STRIDE)
        )
        result = self._tracer.variable(self._interpolated(plane, self._patch))
        is_inside = self._x.equals(self._nearest_x) & self._q2.equals(self._nearest_q2)
        with self._tracer.when(~is_inside & (self._field(_Field.CONTINUES) > 0.0)):
            result.value = select(self._x > self._nearest_x, 0.0, self._continued(plane))
        floored = apply("max", result.value, self._field(_Field.FLOOR))
        return select(self._is_physical & (column >= 0), floored, 0.0)

    def _field(self, field: _Field) -> Value:
        return self._table[self._start + int(field)]

    def _whole(self, field: _Field) -> Value:
        return cast(self._field(field), "int")

    def _place(self, field: _Field) -> Value:
        return self._start + self._whole(field)

    def _patch_at(self, x: Value, q2: Value) -> tuple[Value, list[Real], list[Real]]:
        """The first of the 4 × 4 knots around a point within the grid, and their weights along x and Q."""
        along_x = Stencil.at(self._table, self._start + len(_Field), x)
        along_q = Stencil.at(self._table, self._place(_Field.Q_AXIS), q2)
        # In a subgrid with only two knots in Q, LHAPDF is linear in x too.
        curved = select(along_q.is_linear, 0.0, 1.0)
        along_x = along_x._replace(before=along_x.before * curved, after=along_x.after * curved)
        corner = along_x.first * self._whole(_Field.X_STRIDE) + along_q.first
        return corner, along_x.weights(), along_q.weights()

    def _interpolated(self, plane: Value, patch: tuple[Value, list[Real], list[Real]]) -> Value:
        corner, x_weights, q_weights = patch
        starts = [plane + corner + self._whole(_Field.X_STRIDE) * row for row in range(STENCIL)]
        first, *rest = (
            weighted(self._table, start, q_weights) * weight
            for start, weight in zip(starts, x_weights, strict=True)
        )
        return sum(rest, first)

    def _continued(self, plane: Value) -> Value:
        """From the nearest point of the grid and its neighbours further inside, in x, in Q, and in both."""
        x, q2, tracer = self._x, self._q2, self._tracer
        is_small, is_low, is_high = x < self._nearest_x, q2 < self._nearest_q2, q2 > self._nearest_q2
        xs = self._nearest_x, self._field(_Field.X_SECOND)
        above_first = self._field(_Field.Q2_FIRST) * (1 + _SLOPE_STEP)
        q2s = self._nearest_q2, select(is_low, above_first, self._field(_Field.Q2_BEFORE_LAST))
        corners = [tracer.variable(0.0) for _ in range(4)]
        with tracer.loop(len(corners)) as turn:
            patch = self._patch_at(select(turn < 2, *xs), select((turn & 1).equals(0), *q2s))
            value = self._interpolated(plane, patch)
            for number, corner in enumerate(corners):
                corner.value = select(turn.equals(number), value, corner.value)
        edge, inner_q, inner_x, inner_both = (corner.value for corner in corners)

        def at_q(first: Value, second: Value) -> Value:
            return select(is_high, _extrapolated(q2, q2s, first, second), first)

        def at_x(first: Value, second: Value) -> Value:
            return select(is_small, _extrapolated(x, xs, first, second), first)

        lowest = at_x(at_q(edge, inner_q), at_q(inner_x, inner_both))
        # Below the grid, the anomalous dimension goes from its value at the edge to 1 as Q vanishes.
        slope = (at_x(inner_q, inner_both) - lowest) / lowest / _SLOPE_STEP
        dimension = select(abs(lowest) >= _NEGLIGIBLE, apply("max", slope, _STEEPEST), 1.0)
        ratio = q2 / self._nearest_q2
        falling = apply("exp", apply("log", ratio) * (dimension * ratio + 1 - ratio))
        return select(is_low, lowest * falling, lowest)


def _clipped(value: Value, low: Value, high: Value) -> Value:
    """NaN becomes `low`."""
    return select(value > low, select(value < high, value, high), low)


def _extrapolated(target: Value, knots: tuple[Value, Value], first: Value, second: Value) -> Value:
    """A straight line against the logarithm of `target`; for values well above 0, a power law."""
    reach = apply("log", target / knots[0]) / apply("log", knots[1] / knots[0])
    is_positive = (first > _LOGARITHMIC_ABOVE) & (second > _LOGARITHMIC_ABOVE)
    power = first * apply("exp", reach * apply("log", second / first))
    return select(is_positive, power, first + reach * (second - first))
