"""What the generation kernels share: the collision, and the random numbers of an event."""

from collections.abc import Sequence

import numpy as np

from sigmakin.generation.collision import PICOBARN_GEV2, Collision
from sigmakin.generation.kinematics import Vector, breakup_momentum, load, root
from sigmakin.kernel.trace import Integer, Tracer, Value, select
from sigmakin.runtime.kernels.control import Control, Segment
from sigmakin.runtime.kernels.random import PHASE_SPACE, uniform_pair

COLLISION_VECTORS = 3  # in the table of a collision: its energy and flux, and the beams


class TracedCollision:
    """The start of every generation kernel: which event this index makes, and in what collision."""

    def __init__(self, tracer: Tracer, incoming: int) -> None:
        self.tracer, self.row = tracer, tracer.index
        # If the energy varies, each event has a table of its own.
        collision = tracer.buffer("collision")
        first = self.row * tracer.buffer("collision_vectors", "i32").get(0, 0)
        self.energy, flux, *_ = load(collision, first)
        self.beams = [load(collision, first + 1 + beam) for beam in range(incoming)]
        zero = tracer.constant(0, "f64")
        self.total: Vector = [self.energy, zero, zero, zero]
        self.subprocess = tracer.buffer("subprocess", "i32").get(self.row, 0)
        self.flux = flux / tracer.buffer("subprocess_shares").get(self.subprocess, 1.0)


def uniforms(tracer: Tracer, draw: Integer) -> tuple[Value, Value]:
    """Two random numbers of this event. Draw 0 chooses the subprocess."""
    segment = Control(tracer).segment_of(tracer.index)
    event = tracer.buffer("event_numbers", "i64").get(tracer.index, segment.event(tracer.index))
    return uniform_pair(segment[Segment.SEED], event, PHASE_SPACE + draw)


def pick(tracer: Tracer, name: str, first: Integer, count: Value, uniform: Value) -> Value:
    """One of `count` rows from `first` on, each with the probability that the table gives it."""
    chosen, below = tracer.variable(first, "int"), tracer.variable(0.0)
    with tracer.loop(count) as offset:
        share = tracer.buffer(name)[offset + first]
        chosen.value = select((below.value <= uniform) & (share > 0), offset + first, chosen.value)
        below.value += share
    return chosen.value


def traced_collision(energy: Value, masses: Sequence[Value]) -> tuple[Value, list[Vector]]:
    """The flux and the beams, as `Collision` has them."""
    size, zero = breakup_momentum(energy, *masses), energy.tracer.constant(0, "f64")
    beams = [
        [root(size * size + mass * mass), zero, zero, z]
        for mass, z in zip(masses, (size, -size), strict=True)
    ]
    return PICOBARN_GEV2 / (4 * size * energy), beams


def collision_table(collision: Collision) -> np.ndarray:
    return np.concatenate([[collision.energy, collision.flux, 0, 0], collision.beams.ravel()])
