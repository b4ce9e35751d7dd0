"""α_s(Q) of a PDF set, or of MadEvent: the table that the host lays out, and how a kernel reads it."""

import functools
import math
from enum import IntEnum

import numpy as np

from sigmakin.beams.info import Info
from sigmakin.beams.knots import Stencil, axis_table, bordered, weighted
from sigmakin.beams.lhapdf_ode import solve_as_lhapdf
from sigmakin.beams.running import DIVERGED, LARGEST, Running, betas
from sigmakin.errors import ParameterError
from sigmakin.kernel.trace import Buffer, Integer, Real, Value, apply, cast, select

_QUARKS = ("Down", "Up", "Strange", "Charm", "Bottom", "Top")
_MADEVENT_THRESHOLDS, _MADEVENT_Z_MASS = (0.0, 0.0, 0.0, 1.42, 4.7), 91.188  # in its alfas_functions.f
_MADEVENT_KNOTS = np.geomspace(0.1, 1e8, 4000)  # so close that the spline is within 1e-6 above 1 GeV
_EXPANSION_ROW = 9  # for one number of flavours: the Q² above which it holds, Λ², and seven coefficients


class _Field(IntEnum):
    """The numbers that open a table of values. In a table of `_expansions`, the first is followed by rows."""

    EXPANSIONS, VALUES, Q2_FIRST, Q2_LAST, POWER = range(5)


def coupling_table(info: Info) -> np.ndarray:
    kind = info.choice("AlphaS_Type", ["ipol", "ode", "analytic"])
    if kind == "analytic":
        return _expansions(info)
    knots, values = (_knots(info), info.numbers("AlphaS_Vals")) if kind == "ipol" else _solution(info)
    if len(knots) != len(values) or (values <= 0).any():
        raise info.refusal("AlphaS_Vals", "it must hold a positive number for each of AlphaS_Qs")
    return _tabulated(knots, values)


@functools.lru_cache(maxsize=16)
def madevent_coupling(at_z_mass: float, loops: int = 2) -> np.ndarray:
    """The table of the α_s that MadEvent uses without LHAPDF: for its built-in densities, and for leptons."""
    if not 0 < at_z_mass < 1:
        raise ParameterError(f"α_s is {at_z_mass:g} at the Z mass; it can only run from between 0 and 1")
    knots = np.sort([*_MADEVENT_KNOTS, *_MADEVENT_THRESHOLDS[3:] * 2])
    running = Running(loops, _MADEVENT_THRESHOLDS, len(_MADEVENT_THRESHOLDS))
    values = running.solved(knots, _MADEVENT_Z_MASS, at_z_mass)
    return _tabulated(knots[values < LARGEST], values[values < LARGEST])


def alpha_s(table: Buffer, q: Real, start: Integer = 0) -> Value:
    """At `q` in GeV, from a table that begins at `start`. Near the Landau pole it is DIVERGED."""
    tracer = table.tracer
    q = tracer.lift(q, "f64")
    q2, result, expansions = q * q, tracer.variable(0.0), cast(table[start + int(_Field.EXPANSIONS)], "int")
    with tracer.when(expansions.equals(0)):
        result.value = _interpolated(table, start, q2)
    with tracer.when(expansions > 0):
        row = tracer.variable(start + 1, "int")
        with tracer.loop(expansions) as turn:
            own = start + 1 + turn * _EXPANSION_ROW
            row.value = select(table[own] < q2, own, row.value)
        result.value = _expanded(table, row.value, q2)
    return result.value


def _tabulated(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    # A subgrid of one knot at either end has no interval.
    inner = slice(np.argmax(np.diff(knots) > 0), len(knots) - np.argmax(np.diff(knots)[::-1] > 0))
    q2, values = knots[inner] * knots[inner], values[inner]
    power = math.log(values[1] / values[0]) / math.log(q2[1] / q2[0])
    axis = axis_table(q2)
    return np.concatenate([[0, len(_Field) + len(axis), q2[0], q2[-1], power], axis, bordered(values, 1)])


def _interpolated(table: Buffer, start: Integer, q2: Value) -> Value:
    """Above the knots α_s is constant, and below them it follows the power law of the first two."""
    _, values, first, last, power = (table[start + int(field)] for field in _Field)
    stencil = Stencil.at(table, start + len(_Field), select(q2 > first, apply("min", q2, last), first))
    value = weighted(table, start + cast(values, "int") + stencil.first, stencil.weights())
    result = table.tracer.variable(select(abs(value) < LARGEST, value, DIVERGED))
    with table.tracer.when(q2 < first):
        result.value = value * apply("exp", power * apply("log", q2 / first))
    return result.value


def _knots(info: Info) -> np.ndarray:
    knots = info.numbers("AlphaS_Qs")
    if not 0 < knots[0] < knots[-1] or (np.diff(knots) < 0).any():
        raise info.refusal("AlphaS_Qs", "it must hold positive scales in rising order")
    return knots


def _solution(info: Info) -> tuple[np.ndarray, np.ndarray]:
    """The knots at which LHAPDF solves the equation, and the values there."""
    running, z_mass, masses = _running(info), info.number("MZ"), _quark_scales(info, "M")
    if not _is_fixed(info) and min(masses[3:], default=0) <= 0:
        raise info.refusal("AlphaS_Type", "that needs the masses of all six quarks")
    if "AlphaS_Qs" in info:
        knots = _knots(info)
    else:
        evenly = np.arange(1, 10) / 10, np.arange(1, z_mass, 0.25), np.arange(math.ceil(z_mass / 4), 250) * 4
        steps = [scale for scale in (_quark_scales(info, "Threshold") or masses)[3:] if scale > 0]
        knots = np.sort(np.concatenate([*evenly, np.arange(1000, 2000, 50), steps, steps]))
    knots = np.append(knots, z_mass) if knots[-1] < z_mass else knots
    keys = ("AlphaS_MassReference", "AlphaS_Reference") if "AlphaS_Reference" in info else ("MZ", "AlphaS_MZ")
    if min(reference := [info.number(key) for key in keys]) <= 0:
        raise info.refusal(keys[1], f"it and {keys[0]} must be positive")
    return knots, solve_as_lhapdf(running, masses, knots, z_mass, reference)


def _running(info: Info) -> Running:
    loops = int(info.choice("AlphaS_OrderQCD", list("12345"), "5"))
    key = "AlphaS_NumFlavors" if "AlphaS_NumFlavors" in info else "NumFlavors"
    thresholds = (
        [0.0] * 6 if _is_fixed(info) else _quark_scales(info, "Threshold") or _quark_scales(info, "M")
    )
    return Running(loops, thresholds, int(info.choice(key, list("3456"), "5")))


def _is_fixed(info: Info) -> bool:
    key = "AlphaS_FlavorScheme" if "AlphaS_FlavorScheme" in info else "FlavorScheme"
    return info.choice(key, ["fixed", "variable"], "variable") == "fixed"


def _quark_scales(info: Info, kind: str) -> list[float]:
    """LHAPDF takes a kind of setting only if all six quarks have it."""
    for prefix in (f"AlphaS_{kind}", kind):
        if all(prefix + quark in info for quark in _QUARKS):
            return [info.number(prefix + quark) for quark in _QUARKS]
    return []


def _expansions(info: Info) -> np.ndarray:
    """The series in 1 / ln(Q²/Λ²) of the Particle Data Group's review of QCD, up to four loops."""
    running = _running(info)
    lambdas = {n: info.number(key) for n in (3, 4, 5) if (key := f"AlphaS_Lambda{n}") in info}
    most = running.most_flavours
    counts = range(min(lambdas), min(max(lambdas), most) + 1) if lambdas else range(0)
    counts = range(most, most + 1) if _is_fixed(info) else counts
    if not counts or counts[0] not in lambdas or min(lambdas.values()) <= 0:
        raise info.refusal("AlphaS_Type", "that needs a positive AlphaS_Lambda3, 4 or 5 for its flavours")
    rows = []
    for flavours in counts:
        b0, b1, b2, b3, _ = betas(flavours)
        scale = lambdas[max(n for n in lambdas if n <= flavours)]
        c1, c2, c3 = b1 / b0**2, b2 / b0**3, b3 / b0**4
        terms: dict[int, list[float]] = {
            1: [1],
            2: [-c1],
            3: [c1**2, c2],
            4: [-(c1**3), -3 * c1 * c2, c3 / 2],
        }
        kept = [term * (loops <= running.loops) / b0 for loops, own in terms.items() for term in own]
        rows += [running.thresholds[flavours - 1] ** 2, scale**2, *kept]
    return np.array([len(counts), *rows])


def _expanded(table: Buffer, row: Value, q2: Value) -> Value:
    lambda_squared, *c = (table[row + column] for column in range(1, _EXPANSION_ROW))
    log = apply("log", q2 / lambda_squared)
    y, loglog = 1 / log, apply("log", log)
    third = c[2] * ((loglog - 1) * loglog - 1) + c[3]
    fourth = c[4] * (((loglog - 2.5) * loglog - 2) * loglog + 0.5) + c[5] * loglog + c[6]
    return select(q2 > lambda_squared, y * (c[0] + y * (c[1] * loglog + y * (third + y * fourth))), DIVERGED)
