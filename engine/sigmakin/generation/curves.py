"""Piecewise-linear densities: how the host tabulates them, and how kernels read and invert them.

A mass follows a fixed *spectrum* with its propagators' peaks. Each variable of a splitting is then
reshaped, within the range left to it, by an adapted *grid* on [0, 1].
"""

from collections.abc import Sequence

import numpy as np

from sigmakin.generation.kinematics import root
from sigmakin.generation.topology import Line, Topology
from sigmakin.kernel.trace import Buffer, Value, apply, cast, select

SPECTRUM_INTERVALS = 64
GRID_INTERVALS = 24
COLUMNS = 4  # of an interval: its start, the density there, its slope, and the probability below it

# Poles lie at the ends of a range, so the knots crowd there.
_STEPS = np.linspace(0, 2, GRID_INTERVALS + 1)
GRID_KNOTS = np.where(_STEPS < 1, _STEPS**2 / 2, 1 - (2 - _STEPS) ** 2 / 2)

_SOFTEST = 1e-4  # of the beams' energy; the scale of a spectrum that has no threshold
_PEAK_OVER_CONTINUUM = 3.0  # in probability, before adaptation


def tabulate(knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """One row for each interval of the normalised curve, or of each curve along the last axis."""
    widths = np.diff(knots)
    areas = widths * (heights[..., 1:] + heights[..., :-1]) / 2
    running = np.cumsum(areas, axis=-1)
    total = running[..., -1:]
    below = np.concatenate([np.zeros_like(total), running[..., :-1]], axis=-1)
    columns = knots[:-1], heights[..., :-1] / total, np.diff(heights) / widths / total, below / total
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def spectrum(lightest: float, heaviest: float, softness: float, resonances: Sequence[Line]) -> np.ndarray:
    """The table of x = mass − `lightest`: a continuum like 1 / (x + `softness`), plus Breit-Wigner peaks."""
    span = heaviest - lightest
    peaks = [(line.mass - lightest, line.width / 2) for line in resonances]

    def shape(x: np.ndarray) -> np.ndarray:
        heights = 1 / ((x + softness) * np.log1p(span / softness))
        for centre, half in peaks:
            heights += _PEAK_OVER_CONTINUUM / np.pi * half / ((x - centre) ** 2 + half**2)
        return heights

    fine = [np.linspace(0, span, 257), np.geomspace(softness, span + softness, 257) - softness]
    for centre, half in peaks:
        fine.append(centre + half * np.sinh(np.linspace(-1, 1, 513) * np.arcsinh(span / half)))
    x = np.unique(np.concatenate(fine).clip(0, span))
    heights = shape(x)
    # Knots go where the density changes and where it is large.
    effort = np.abs(np.diff(np.log(heights))) + 4 * np.diff(x) * heights[1:]
    progress = np.concatenate([[0], np.cumsum(effort)])
    knots = np.interp(np.linspace(0, progress[-1], SPECTRUM_INTERVALS + 1), progress, x)
    return tabulate(knots, shape(knots))


def broad_spectrum(topology: Topology, legs: int, lightest: float) -> np.ndarray:
    """For a mass whose range, from `lightest` on, only the energy of the beams limits."""
    softness = lightest / 3 or _SOFTEST * topology.collision.energy
    return spectrum(lightest, topology.heaviest(legs), softness, topology.resonances(legs))


def search(table: Buffer, start: Value, intervals: int, column: int, value: Value) -> Value:
    """The offset of the last row whose `column` is at most `value`, by bisection."""
    while intervals > 1:
        middle = start + intervals // 2 * COLUMNS
        start = select(table[middle + column] <= value, middle, start)
        intervals -= intervals // 2
    return start


def spectrum_at(table: Buffer, start: Value, x: Value) -> tuple[Value, Value]:
    """The density at `x`, and the probability below it."""
    row = search(table, start, SPECTRUM_INTERVALS, 0, x)
    past = x - table[row]
    density = table[row + 1] + table[row + 2] * past
    return density, table[row + 3] + past * (table[row + 1] + density) * 0.5


def grid_at(table: Buffer, start: Value, u: Value) -> Value:
    """The density at `u`. It is continuous, so single precision is enough to find the interval."""
    u = select(u > 0, apply("min", u, 1.0), 0.0)
    half = GRID_INTERVALS // 2
    from_end = cast(apply("sqrt", cast(apply("min", u, 1 - u), "f32") * (2.0 * half**2)), "int")
    row = start + select(u < 0.5, from_end, GRID_INTERVALS - 1 - from_end) * COLUMNS
    return table[row + 1] + table[row + 2] * (u - table[row])


def invert(table: Buffer, start: Value, intervals: int, probability: Value) -> Value:
    """The point below which the curve holds `probability`."""
    row = search(table, start, intervals, 3, probability)
    area, height = probability - table[row + 3], table[row + 1]
    return table[row] + 2 * area / (height + root(height * height + 2 * table[row + 2] * area))
