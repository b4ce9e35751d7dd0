"""Solves the renormalisation group equation of α_s on the host, at the knots of a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

DIVERGED = float(np.finfo(np.float64).max)  # what LHAPDF gives where α_s is above LARGEST
LARGEST = 2.0
_STEP = 0.005  # in ln Q², for Runge-Kutta steps of fourth order

# dα/d ln Q² = −Σ β_i α^(i+2), with each β_i a polynomial in the number of flavours (arXiv:1606.08659).
# They are rounded as in LHAPDF, from whose α_s they would otherwise differ by 1e-8.
_BETAS = (
    (0.875352187, -0.053051647),
    (0.6459225457, -0.0802126037),
    (0.719864327, -0.140904490, 0.00303291339),
    (1.172686, -0.2785458, 0.01624467, 0.0000601247),
    (1.714138, -0.5940794, 0.05607482, -0.0007380571, -0.00000587968),
)


def betas(flavours: int) -> list[float]:
    return [float(polyval(flavours, coefficients)) for coefficients in _BETAS]


@dataclass(frozen=True)
class Running:
    loops: int
    thresholds: Sequence[float]  # GeV; a flavour is active above its own
    most_flavours: int

    def flavours(self, q: float) -> int:
        active = [number for number, threshold in enumerate(self.thresholds, 1) if threshold < q]
        return min(max(active, default=0), self.most_flavours)

    def solved(self, knots: np.ndarray, q: float, alpha_s: float) -> np.ndarray:
        """At the rising `knots`, from its value at `q`."""
        below, above = knots[knots < q].tolist(), knots[knots >= q].tolist()
        return np.array(self._along(below[::-1], q, alpha_s)[::-1] + self._along(above, q, alpha_s))

    def slope(self, q: float) -> Callable[[float], float]:
        """dα/d ln Q² as a function of α, with the flavours that are active at `q`."""
        coefficients = _BETAS_BY_FLAVOURS[self.flavours(q)][: self.loops]
        return lambda value: -sum(beta * value**power for power, beta in enumerate(coefficients, 2))

    def evolved(self, alpha_s: float, q: float, distance: float) -> float:
        """Over a `distance` in ln Q², with the flavours that are active at `q`."""
        slope, steps = self.slope(q), math.ceil(abs(distance) / _STEP)
        for _ in range(steps):
            if alpha_s > LARGEST:
                break
            alpha_s += runge_kutta(lambda _, value: slope(value), 0.0, alpha_s, distance / steps)
        return alpha_s if alpha_s <= LARGEST else DIVERGED

    def _along(self, knots: list[float], q: float, alpha_s: float) -> list[float]:
        values: list[float] = []
        for knot in knots:
            crossed = [mass for mass in self.thresholds if min(q, knot) < mass < max(q, knot)]
            for stop in [*sorted(crossed, reverse=knot < q), knot]:
                alpha_s, q = self.evolved(alpha_s, math.sqrt(q * stop), 2 * math.log(stop / q)), stop
            values.append(alpha_s)
        return values


def runge_kutta(derivative: Callable[[float, float], float], at: float, value: float, step: float) -> float:
    """The change of the value in one step of fourth order."""
    first = step * derivative(at, value)
    second = step * derivative(at + step / 2, value + first / 2)
    third = step * derivative(at + step / 2, value + second / 2)
    return (first + 2 * second + 2 * third + step * derivative(at + step, value + third)) / 6


_BETAS_BY_FLAVOURS = [betas(flavours) for flavours in range(7)]
