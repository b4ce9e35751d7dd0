"""Keeps the rounding of momenta out of the matrix element in a forward peak.

The matrix element forms t from the difference of two momenta of the beam's size. At the tip of the peak that
leaves no correct digit, though the numerator is sound. The sampler knows t in a form without cancellation,
so it multiplies the weight by (t as the matrix element has it / t)².

The numerator is sound only as long as the diagrams cancel, which needs the photon's products on their mass
shells. A rounded E − pz leaves a fast particle off its shell, so its transverse momentum is adjusted.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from sigmakin.fields.wavefunctions import pole
from sigmakin.generation.collision import Collision
from sigmakin.generation.forward import ForwardPeak
from sigmakin.generation.kinematics import Vector, load, root, store, transfer
from sigmakin.kernel.trace import Tracer, Value, select

_MOST_STRETCH = 0.01  # of a transverse momentum; a leg that needs more is on the axis, and is left as it is


def rounding_tables(collision: Collision, peaks: Sequence[Sequence[ForwardPeak]]) -> dict[str, np.ndarray]:
    """For each subprocess and beam, a bit for each final leg that the beam becomes in a forward peak."""
    legs = [[sum({1 << peak.leg for peak in own if peak.beam == beam}) for beam in (0, 1)] for own in peaks]
    offset = 2.0 ** math.floor(math.log2(collision.energy))
    return {"forward_legs": np.array(legs, np.int32), "rounding_offset": np.array([offset])}


def correct_forward_peaks(tracer: Tracer, subprocess: Value, masses: Sequence[Value]) -> None:
    """`masses` are those of the final legs."""
    forward = [tracer.buffer("forward_legs", "i32")[2 * subprocess + beam] for beam in (0, 1)]
    with tracer.when((forward[0] | forward[1]) > 0):
        row, stored, count = tracer.index, tracer.buffer("momenta", writable=True), 2 + len(masses)
        drawn = [load(stored, row * count + leg) for leg in range(count)]
        momenta = _conserved_exactly(drawn, tracer.buffer("rounding_offset")[0])
        legs, transfers = zip(
            *(_most_forward(tracer, subprocess, beam, forward[beam], drawn) for beam in (0, 1)), strict=True
        )
        momenta[2:] = _on_shell(momenta[2:], masses, legs, transfers)
        store(stored, row, momenta)
        weight = tracer.buffer("weight", writable=True)
        for beam, leg, exact in zip(momenta, legs, transfers, strict=False):
            with tracer.when(leg >= 0):
                scattered = load(stored, row * count + 2 + leg)
                ratio = exact * pole([a - b for a, b in zip(beam, scattered, strict=True)], None, None).re
                weight[row] /= ratio * ratio


def _most_forward(
    tracer: Tracer, subprocess: Value, beam: int, candidates: Value, momenta: Sequence[Vector]
) -> tuple[Value, Value]:
    """The final leg among the candidates whose t is closest to 0, or −1 if there is none; and that t."""
    mass = tracer.buffer("beam_masses")[2 * subprocess + beam]
    chosen, closest = tracer.constant(-1, "int"), tracer.constant(-sys.float_info.max, "f64")
    for leg, momentum in enumerate(momenta[2:]):
        own = transfer(momenta[beam], mass, momentum, mass)
        is_closer = ((candidates >> leg & 1) > 0) & (own > closest)
        chosen, closest = select(is_closer, leg, chosen), select(is_closer, own, closest)
    return chosen, closest


def _on_shell(
    final: Sequence[Vector], masses: Sequence[Value], scattered: Sequence[Value], transfers: Sequence[Value]
) -> list[Vector]:
    """This needs both beams to scatter, since the one with the larger |t| takes the recoil."""
    both = (scattered[0] >= 0) & (scattered[1] >= 0)
    adjusted = []
    for leg, ((energy, px, py, pz), mass) in enumerate(zip(final, masses, strict=True)):
        stretch = root(((energy - pz) * (energy + pz) - mass * mass) / (px * px + py * py))
        is_made = both & ~scattered[0].equals(leg) & ~scattered[1].equals(leg)
        stretch = select(is_made & (abs(stretch - 1) < _MOST_STRETCH), stretch, 1.0)
        adjusted.append([energy, px * stretch, py * stretch, pz])
    recoiling = select(transfers[0] < transfers[1], scattered[0], scattered[1])
    for component in (1, 2):
        excess = sum(momentum[component] for momentum in adjusted)
        for leg, momentum in enumerate(adjusted):
            momentum[component] -= select(both & recoiling.equals(leg), excess, 0.0)
    return adjusted


def _conserved_exactly(momenta: Sequence[Vector], offset: Value) -> list[Vector]:
    """Adding and removing `offset` rounds E and pz to the last place of the total energy.

    All their sums are then exact, so the matrix element has the same t from either side of the exchange.
    """
    rounded = [list(momentum) for momentum in momenta]
    for component in (0, 3):
        for momentum in rounded[:-1]:
            signed = select(momentum[component] < 0, -offset, offset)
            momentum[component] = momentum[component] + signed - signed
        balance = rounded[0][component] + rounded[1][component]
        for momentum in rounded[2:-1]:
            balance -= momentum[component]
        rounded[-1][component] = balance
    return rounded
