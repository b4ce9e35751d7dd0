"""What the generation kernels share: the collision, and the random numbers of an event."""

import numpy as np

from sigmakin.generation.collision import Collision
from sigmakin.generation.kinematics import Vector, load
from sigmakin.kernel.trace import Integer, Tracer, Value, select
from sigmakin.runtime.kernels.control import Control, Segment
from sigmakin.runtime.kernels.random import PHASE_SPACE, uniform_pair


class TracedCollision:
    """The start of every generation kernel: which event this index makes, and in what collision."""

    def __init__(self, tracer: Tracer, incoming: int) -> None:
        self.tracer, self.row = tracer, tracer.index
        collision = tracer.buffer("collision")
        self.energy = collision[0]
        self.beams = [load(collision, 1 + beam) for beam in range(incoming)]
        zero = tracer.constant(0, "f64")
        self.total: Vector = [self.energy, zero, zero, zero]
        self.subprocess = tracer.buffer("subprocess", "i32").get(self.row, 0)
        self.flux = collision[1] / tracer.buffer("subprocess_shares").get(self.subprocess, 1.0)


def uniforms(tracer: Tracer, draw: Integer) -> tuple[Value, Value]:
    """Two random numbers of this event. Draw 0 chooses the subprocess."""
    segment = Control(tracer).segment_of(tracer.index)
    return uniform_pair(segment[Segment.SEED], segment.event(tracer.index), PHASE_SPACE + draw)


def pick(tracer: Tracer, name: str, first: Integer, count: Value, uniform: Value) -> Value:
    """One of `count` rows from `first` on, each with the probability that the table gives it."""
    chosen, below = tracer.variable(first, "int"), tracer.variable(0.0)
    with tracer.loop(count) as offset:
        share = tracer.buffer(name)[offset + first]
        chosen.value = select((below.value <= uniform) & (share > 0), offset + first, chosen.value)
        below.value += share
    return chosen.value


def collision_table(collision: Collision) -> np.ndarray:
    return np.concatenate([[collision.energy, collision.flux, 0, 0], collision.beams.ravel()])
