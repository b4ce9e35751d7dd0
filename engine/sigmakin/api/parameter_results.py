"""What `scan`, `polynomial` and `gradient` return. Each has one row for each row of the batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sigmakin.api.arrays import Array, framework_of, like
from sigmakin.api.rows import RowResult
from sigmakin.errors import ParameterError

Point = Mapping[str, float | str]  # as a bridge's `parameters`


@dataclass(frozen=True)
class Scan(RowResult):
    FIELDS = ("me",)

    me: Array  # (events, points)
    phases: dict[str, float] = field(default_factory=dict)  # seconds
    warnings: tuple[str, ...] = ()  # about the points, as a bridge's are about its own


@dataclass(frozen=True)
class Polynomial(RowResult):
    """me = Σ coefficient × Π value^power, with the other parameters at the bridge's values."""

    FIELDS = ("coefficients",)

    names: tuple[str, ...]
    powers: np.ndarray  # (terms, names), on the host
    coefficients: Array  # (events, terms)
    phases: dict[str, float] = field(default_factory=dict)  # seconds

    def at(self, points: Sequence[Point] | Array) -> Array:
        """`me` of shape (events, points). An array of points has a column for each of `names`.

        Points that are arrays of PyTorch or JAX keep their place in that framework's gradients.
        """
        monomials = self.monomials(points)
        if framework_of(monomials):
            return like(monomials, self.coefficients) @ monomials
        return self.coefficients @ like(self.coefficients, monomials)

    def monomials(self, points: Sequence[Point] | Array) -> Array:
        """Π value^power, of shape (terms, points)."""
        values: Array = points if hasattr(points, "shape") else self._table(points)
        if len(values.shape) != 2 or values.shape[1] != len(self.names):
            raise ParameterError(
                f"the points have shape {tuple(values.shape)}; give (points, {len(self.names)})"
            )
        monomials = like(values, np.ones((len(self.powers), 1))) * like(values, np.ones(len(values)))
        # A term has few of the names, so each round takes one more name of every term.
        most = np.count_nonzero(self.powers, axis=1).max(initial=0)
        for name in np.argsort(self.powers == 0, axis=1, kind="stable").T[:most]:
            power = self.powers[np.arange(len(name)), name, None].astype(float)
            # 1 stands in where the power is 0, since JAX finds no derivative of 0 ** 0.
            base = values.T[like(values, name)] * like(values, power != 0) + like(values, power == 0)
            monomials = monomials * base ** like(values, power)
        return monomials

    def _table(self, points: Sequence[Point]) -> np.ndarray:
        if isinstance(points, Mapping):
            raise ParameterError(f"points is {points!r:.200}; give a list of points, also for one")
        points = list(points)
        for point in points:
            if not isinstance(point, Mapping) or point.keys() != set(self.names):
                raise ParameterError(f"a point is {point!r:.200}; give a value for each of {self.names}")
        rows = [[point[name] for name in self.names] for point in points]
        return np.array(rows, float).reshape(len(rows), len(self.names))


@dataclass(frozen=True)
class Gradient(RowResult):
    FIELDS = ("me", "gradient")

    names: tuple[str, ...]
    me: Array  # (events,)
    gradient: Array  # (events, names): ∂me/∂value at the bridge's values
    phases: dict[str, float] = field(default_factory=dict)  # seconds
