"""Solves the renormalisation group equation of α_s on the host, at the knots of a table."""

import math
from collections.abc import Sequence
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
# The coefficients of (α/π)², (α/π)³ and (α/π)⁴ in the step that α_s takes at a quark's mass, as polynomials
# in the number of lighter flavours (hep-ph/0512058).
_STEP_DOWN = ((0.152778,), (0.972057, -0.0846515), (5.17035, -1.00993, -0.0219784))
_STEP_UP = ((-0.152778,), (-0.972057, 0.0846515), (-5.10032, 1.00993, 0.0219784))


def betas(flavours: int) -> list[float]:
    return [float(polyval(flavours, coefficients)) for coefficients in _BETAS]


@dataclass(frozen=True)
class Running:
    loops: int
    thresholds: Sequence[float]  # GeV; a flavour is active above its own
    most_flavours: int
    matches: bool  # whether α_s takes a step at a repeated knot

    def flavours(self, q: float) -> int:
        active = [number for number, threshold in enumerate(self.thresholds, 1) if threshold < q]
        return min(max(active, default=0), self.most_flavours)

    def solved(self, knots: np.ndarray, q: float, alpha_s: float) -> np.ndarray:
        """At the rising `knots`, from its value at `q`."""
        below, above = knots[knots < q].tolist(), knots[knots >= q].tolist()
        return np.array(self._along(below[::-1], q, alpha_s)[::-1] + self._along(above, q, alpha_s))

    def _along(self, knots: list[float], q: float, alpha_s: float) -> list[float]:
        values: list[float] = []
        for knot in knots:
            if values and knot == q and self.matches and alpha_s < LARGEST:
                alpha_s = self._matched(alpha_s, q, is_rising=knots[0] < knots[-1])
            crossed = [mass for mass in self.thresholds if min(q, knot) < mass < max(q, knot)]
            for stop in [*sorted(crossed, reverse=knot < q), knot]:
                alpha_s, q = self._evolved(alpha_s, q, stop), stop
            values.append(alpha_s)
        return values

    def _matched(self, alpha_s: float, mass: float, is_rising: bool) -> float:
        lighter = self.flavours(mass * (1 - 1e-6))
        if lighter == self.flavours(mass * (1 + 1e-6)):
            return alpha_s
        terms = [polyval(lighter, each) for each in (_STEP_UP if is_rising else _STEP_DOWN)]
        return alpha_s * float(polyval(alpha_s / math.pi, [1, 0, *terms[: max(self.loops - 1, 0)]]))

    def _evolved(self, alpha_s: float, start: float, end: float) -> float:
        coefficients = _BETAS_BY_FLAVOURS[self.flavours(math.sqrt(start * end))][: self.loops]
        distance = 2 * math.log(end / start)
        steps = math.ceil(abs(distance) / _STEP)

        def change(value: float) -> float:
            return -distance / steps * sum(beta * value**power for power, beta in enumerate(coefficients, 2))

        for _ in range(steps):
            if alpha_s > LARGEST:
                break
            first = change(alpha_s)
            second = change(alpha_s + first / 2)
            third = change(alpha_s + second / 2)
            alpha_s += (first + 2 * second + 2 * third + change(alpha_s + third)) / 6
        return alpha_s if alpha_s <= LARGEST else DIVERGED


_BETAS_BY_FLAVOURS = [betas(flavours) for flavours in range(7)]
