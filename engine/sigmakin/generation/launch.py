"""What the generation kernels share: their header, their random numbers and the way they are launched."""

import itertools
import math
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import Backend, Kernel, Stream, address
from sigmakin.counters import Counters
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.kinematics import Vector, load
from sigmakin.kernel.trace import Integer, Tracer, Value, select
from sigmakin.results import Array
from sigmakin.runtime.kernels.random import PHASE_SPACE, uniform_pair

MOST_EVENTS = 2**32  # in one call

_local = threading.local()


class Event:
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
    header = tracer.buffer("header", "i64")  # the count, the seed and the first event
    return uniform_pair(header[1], header[2] + tracer.index, PHASE_SPACE + draw)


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


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not lowest <= value <= highest:
        raise InputError(f"{name} is {value!r}; give a whole number from {lowest} to {highest}")
    return int(value)


def device_array(backend: Backend, *shape: int, dtype: type = np.float64) -> Array:
    size = math.prod(shape)
    return backend.empty(max(size, 1) * np.dtype(dtype).itemsize).view(dtype)[:size].reshape(shape)


class Step(NamedTuple):
    phase: str
    kernel: Kernel


class Span(NamedTuple):
    """A run of consecutive events."""

    seed: int
    first_event: int
    events: int

    @classmethod
    def checked(cls, seed: object, first_event: object, events: object) -> "Span":
        return cls(
            whole_number("seed", seed, 0, 2**64 - 1),
            whole_number("first_event", first_event, 0, 2**62),
            whole_number("events", events, 0, MOST_EVENTS),
        )


def launch(
    backend: Backend,
    steps: Sequence[Step],
    span: Span,
    shared: Mapping[str, Array],
    rows: Mapping[str, Array],
    counters: Counters | None,
    piece: int | None = None,
) -> dict[str, float]:
    """Run the kernels in turn and return each phase's seconds. `rows` hold one row an event.

    At most `piece` events are in flight, so that scratch memory among `shared` can stay small.
    """
    if not span.events:
        return {}
    piece = piece or span.events
    starts = range(0, span.events, piece)
    words = [(min(piece, span.events - start), span.seed, span.first_event + start) for start in starts]
    headers = backend.to_device(np.array(words, np.uint64).view(np.int64))
    stream = own_stream(backend)
    buffers = {name: address(array) for name, array in shared.items()}
    marks = itertools.count()
    try:
        stream.mark(next(marks))
        for number, start in enumerate(starts):
            buffers["header"] = header = address(headers) + number * headers.strides[0]
            buffers |= {name: address(array) + start * array.strides[0] for name, array in rows.items()}
            for step in steps:
                stream.launch(step.kernel, header, words[number][0], buffers)
                stream.mark(next(marks))
    finally:  # the arrays may not be freed under a running kernel
        stream.wait()
    phases = dict.fromkeys((step.phase for step in steps), 0.0)
    for mark, step in enumerate(list(steps) * len(starts)):
        phases[step.phase] += stream.seconds(mark, mark + 1)
    if counters:
        counters.add(phases, span.events)
    return phases


def own_stream(backend: Backend) -> Stream:
    """The calling thread's."""
    streams = _local.__dict__.setdefault("streams", {})
    if backend not in streams:
        streams[backend] = backend.stream()
    return streams[backend]
