"""The merging cut of CKKW-L: `ktdurham`, the least kT of a parton from the beams and from other partons."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.generation.clustering.distances import durham, pt_squared
from sigmakin.generation.clustering.memory import ClusteringSettings
from sigmakin.generation.clustering.merging import Merging
from sigmakin.generation.kinematics import Vector, load
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, Value, apply, select
from sigmakin.model.standard_model import GLUON

_BOTTOM = 5


class DurhamLimits(NamedTuple):
    """What the cut implies for phase space."""

    legs: int  # a bit for each final leg that the cut applies to
    pt_min: float  # of each of them
    mass_min: float  # of each pair of them


def durham_limits(merging: Merging, final: Sequence[int], exempt: int, has_beam_axis: bool) -> DurhamLimits:
    """`exempt` has a bit for each decay product that is not cut. Top quarks are cut only beside a parton."""
    cut = [
        n for n, pdg in enumerate(final) if abs(pdg) in merging.pdgs_for_merging_cut and not exempt >> n & 1
    ]
    if not merging.ktdurham or not any(abs(final[n]) <= _BOTTOM or final[n] == GLUON for n in cut):
        return DurhamLimits(0, 0.0, 0.0)
    legs, least = sum(1 << n for n in cut), merging.ktdurham
    if not has_beam_axis:
        return DurhamLimits(legs, 0.0, least)
    # m² ≥ 2 pT₁ pT₂ (cosh Δy − cos Δφ), and the bracket is at least 2 ΔR² / π².
    return DurhamLimits(legs, least, 2 / math.pi * merging.dparameter * least)


def durham_table(merging: Merging) -> np.ndarray:
    return np.array([merging.ktdurham**2, merging.dparameter**2])


def trace_durham(incoming: int, outgoing: int) -> Module:
    tracer = Tracer()
    row, weights = tracer.index, tracer.buffer("weight", writable=True)
    least, radius_squared = (tracer.buffer("durham")[n] for n in range(2))
    with tracer.when(weights[row] > 0):
        has_beam_axis = ClusteringSettings.traced(tracer).has_beam_axis > 0
        legs = tracer.buffer("durham_legs", "i32")[tracer.buffer("subprocess", "i32").get(row, 0)]
        is_cut = [(legs & 1 << leg) > 0 for leg in range(outgoing)]
        first = row * (incoming + outgoing) + incoming
        momenta = [load(tracer.buffer("momenta"), first + leg) for leg in range(outgoing)]
        for own, momentum in zip(is_cut, momenta, strict=True):
            with tracer.when(own & has_beam_axis & (pt_squared(momentum) < least)):
                weights[row] = 0.0
        for one, other in itertools.combinations(range(outgoing), 2):
            with tracer.when(is_cut[one] & is_cut[other]):
                pair = momenta[one], momenta[other]
                distance = select(has_beam_axis, _longitudinal_kt(*pair) / radius_squared, durham(*pair))
                weights[row] = select(distance < least, 0.0, weights[row])
    return Module([tracer.finish("durham_cut")])


def _longitudinal_kt(first: Vector, second: Vector) -> Value:
    """min(pT₁², pT₂²) (Δy² + Δφ²)."""
    ratio = (
        (first[0] + first[3]) * (second[0] - second[3]) / ((first[0] - first[3]) * (second[0] + second[3]))
    )
    rapidity = apply("log", ratio) / 2
    cross, along = first[1] * second[2] - first[2] * second[1], first[1] * second[1] + first[2] * second[2]
    azimuth = apply("atan2", cross, along)
    return apply("min", pt_squared(first), pt_squared(second)) * (rapidity * rapidity + azimuth * azimuth)
