"""Takes the rounding of momenta out of the propagator of an almost real photon.

The matrix element forms t from the difference of two momenta of the beam's size. At the tip of a forward
peak that leaves no correct digit, though the numerator is sound. The sampler knows t in a form without
cancellation, so it multiplies the weight by (t as the matrix element has it / t)².
"""

import math
from collections.abc import Sequence

import numpy as np

from sigmakin.amplitude.wavefunctions import pole
from sigmakin.generation.collision import Collision
from sigmakin.generation.forward import ForwardPeak
from sigmakin.generation.kinematics import Vector, load, store, transfer
from sigmakin.kernel.trace import Tracer, Value, select


def rounding_tables(collision: Collision, peaks: Sequence[Sequence[ForwardPeak]]) -> dict[str, np.ndarray]:
    """For each subprocess and beam, a bit for each final leg that the beam becomes in a forward peak."""
    legs = [[sum({1 << peak.leg for peak in own if peak.beam == beam}) for beam in (0, 1)] for own in peaks]
    offset = 2.0 ** math.floor(math.log2(collision.energy))
    return {"forward_legs": np.array(legs, np.int32), "rounding_offset": np.array([offset])}


def correct_forward_peaks(tracer: Tracer, subprocess: Value, outgoing: int) -> None:
    forward = [tracer.buffer("forward_legs", "i32")[2 * subprocess + beam] for beam in (0, 1)]
    with tracer.when((forward[0] | forward[1]) > 0):
        row, stored = tracer.index, tracer.buffer("momenta", writable=True)
        drawn = [load(stored, row * (2 + outgoing) + leg) for leg in range(2 + outgoing)]
        momenta = _conserved_exactly(drawn, tracer.buffer("rounding_offset")[0])
        store(stored, row, momenta)
        factor = tracer.constant(1, "f64")
        for beam in (0, 1):
            mass = tracer.buffer("beam_masses")[beam]
            for leg in range(outgoing):
                exchanged = [a - b for a, b in zip(momenta[beam], momenta[2 + leg], strict=True)]
                ratio = transfer(drawn[beam], mass, drawn[2 + leg], mass) * pole(exchanged, None, None).re
                factor = select((forward[beam] >> leg & 1) > 0, factor / (ratio * ratio), factor)
        weight = tracer.buffer("weight", writable=True)
        weight[row] *= factor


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
