"""α_s of the type `ode`, with the values that LHAPDF finds for it.

LHAPDF walks from knot to knot in some 1e7 small steps of Q², and stops up to 0.005 GeV² from each knot. Near
2 GeV that moves α_s by 5e-4. The same walk is made here, with each stretch of equal steps taken at once.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval, polyval2d

from sigmakin.beams.running import DIVERGED, LARGEST, Running, runge_kutta

_STEP, _TOLERANCE = 2.0, 1e-3  # GeV²: the first step towards a knot, and how close the walk must come to it
_MOST_CHANGE = 0.01  # of α_s in one step
_LOW_Q2, _LOW_STEP, _LOW_TOLERANCE = 1.0, 0.01, 0.0051  # below that Q², all steps are equal
_NEAR = 10  # steps from a knot, from where the steps are half the tolerance
_FINE = 2.1  # the tolerance over such a step
_REFINEMENT = 5  # of the step, the tolerance and the change, on both sides of a threshold
_EXACT = 2e-3  # a step that is a smaller part of Q² has no error that double precision shows

# α_s is multiplied by 1 + Σ c_i (α/π)^i at a threshold (hep-ph/0512058). Each c_i has a row for each power of
# ln(Q²/m²), and a column for each power of the number of lighter flavours. They are rounded as in LHAPDF.
_STEP_DOWN = (
    [[0], [-0.166666]],
    [[0.152778], [-0.458333], [0.0277778]],
    [[0.972057, -0.0846515], [-1.65799, 0.116319], [0.0920139, -0.0277778], [-0.00462963, 0]],
    [
        [5.17035, -1.00993, -0.0219784],
        [-8.42914, 1.30983, 0.0367852],
        [0.629919, -0.143036, 0.00371335],
        [-0.181617, -0.0244985, 0.00308642],
        [0.000771605, 0, 0],
    ],
)
_STEP_UP = (
    [[0], [0.166667]],
    [[-0.152778], [0.458333], [0.0277778]],
    [[-0.972057, 0.0846515], [1.53067, -0.116319], [0.289931, 0.0277778], [0.00462963, 0]],
    [
        [-5.10032, 1.00993, 0.0219784],
        [7.03696, -1.22518, -0.0367852],
        [1.59462, 0.0267168, 0.00371335],
        [0.280575, 0.0522762, -0.00308642],
        [0.000771605, 0, 0],
    ],
)


def solve_as_lhapdf(
    running: Running, masses: Sequence[float], knots: np.ndarray, z_mass: float, reference: Sequence[float]
) -> np.ndarray:
    """At the rising `knots`, which repeat at a threshold. `reference` is a scale and α_s there."""
    below = max(int(np.count_nonzero(knots < z_mass)), 1)
    downwards = _Walk(running, masses, *reference).along(knots.tolist()[::-1], len(knots) - below)
    upwards = _Walk(running, masses, *reference).along(knots.tolist(), below)
    return np.array(downwards[::-1] + upwards)


class _Walk:
    def __init__(self, running: Running, masses: Sequence[float], q: float, alpha_s: float) -> None:
        self._running, self._masses = running, masses
        self._q2, self._alpha_s = q * q, alpha_s

    def along(self, knots: list[float], first: int) -> list[float]:
        """The values at the knots from the place `first` on."""
        values, is_falling, was_threshold = [], knots[-1] < knots[0], False
        for place in range(first, len(knots)):
            knot = knots[place]
            is_threshold = place + 2 < len(knots) and knot == knots[place + 1]
            if is_threshold or place == first or knot != knots[place - 1]:
                self._go_to(knot * knot, _REFINEMENT if is_threshold or (was_threshold and is_falling) else 1)
                was_threshold = is_threshold
            values.append(self._alpha_s)
            if is_threshold and self._alpha_s <= LARGEST:
                self._cross(*(self._running.flavours(knots[n]) for n in (max(place - 1, 0), place + 2)))
        return values

    def _cross(self, before: int, after: int) -> None:
        if before != after:
            log = math.log(self._q2 / self._masses[max(before, after) - 1] ** 2)
            tables = (_STEP_UP if after > before else _STEP_DOWN)[: self._running.loops]
            terms = [polyval2d(log, min(before, after), np.array(table)) for table in tables]
            self._alpha_s *= float(polyval(self._alpha_s / math.pi, [1, *terms]))

    def _go_to(self, target: float, refinement: int) -> None:
        step, tolerance = _STEP / refinement, _TOLERANCE / refinement
        while (distance := abs(target - self._q2)) > tolerance and self._alpha_s <= LARGEST:
            if abs(step) > tolerance and distance / step < _NEAR and self._q2 > _LOW_Q2:
                step = tolerance / _FINE  # a step downwards is negative, and so always counts as near
            if abs(step) > _LOW_STEP and self._q2 < _LOW_Q2:
                step, tolerance = _LOW_STEP, _LOW_TOLERANCE
            step = math.copysign(step, target - self._q2)
            room = distance - tolerance if abs(step) < tolerance else (distance - _NEAR * step) * (step > 0)
            if not self._leap(step, room):
                self._step(step, _MOST_CHANGE / refinement)
        self._alpha_s = self._alpha_s if self._alpha_s <= LARGEST else DIVERGED

    def _leap(self, step: float, room: float) -> bool:
        """Takes many equal steps, as far as the flavours and the rounding of Q² + step stay the same."""
        start = self._q2
        power = math.ldexp(0.5, math.frexp(start)[1])
        borders = (power, 2 * power, *(each * each for each in self._running.thresholds))
        room = min(room, *(abs(border - start) for border in borders if (border - start) * step >= 0))
        rounded = (start + step) - start
        count = math.floor(room / abs(rounded)) - 1
        if count < 1 or abs(step) > _EXACT * start:
            return False
        self._q2 += count * rounded
        distance = math.log1p(count * rounded / start) * step / rounded
        self._alpha_s = self._running.evolved(self._alpha_s, math.sqrt(start), distance)
        return True

    def _step(self, step: float, most_change: float) -> None:
        slope = self._running.slope(math.sqrt(self._q2))
        while True:
            change = runge_kutta(lambda q2, value: slope(value) / q2, self._q2, self._alpha_s, step)
            if self._q2 <= _LOW_Q2 or abs(change) <= most_change:
                break
            step /= 2
        self._q2, self._alpha_s = self._q2 + step, self._alpha_s + change
