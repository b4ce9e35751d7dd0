"""The networks as a kernel evaluates them. Each has one hidden layer, and gives the probabilities of bins.

Whatever their weights are, no bin is impossible, and the density that is returned is the one that was drawn.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.generation.kinematics import root
from sigmakin.kernel.trace import Real, Tracer, Value, apply, cast, select

BINS = 16  # of a continuous variable
NO_LABEL = -1  # the event says nothing about this network

_FLOOR = 11.0  # no bin's logarithm lies further below that of the likeliest
_LOAD = 4  # numbers that a GPU loads at once
_LARGEST_INPUT = 8.0


def padded(count: int) -> int:
    return -(-count // _LOAD) * _LOAD


class NetworkShape(NamedTuple):
    """In the table, the outputs' biases come first. Each hidden unit then has its inputs' weights, its bias,
    and its weights in the outputs."""

    inputs: tuple[int, ...]  # columns of the path
    label: int  # the column with the bin that was drawn
    prior: tuple[float, ...]  # the logarithms of the bins' probabilities before training

    @property
    def row(self) -> int:
        return padded(len(self.inputs) + 1) + padded(len(self.prior))

    def size(self, hidden: int) -> int:
        return padded(len(self.prior)) + hidden * self.row


class Networks:
    """Traces one network after another, and collects the *path*: what training must know of an event."""

    def __init__(self, tracer: Tracer, hidden: int, path_width: int) -> None:
        """`path_width` is 0 for a kernel that records no path."""
        self.shapes: list[NetworkShape] = []
        self.columns = 0
        self._tracer, self._hidden, self._path_width = tracer, hidden, path_width
        self._known: dict[tuple[int, bool], tuple[int, Value]] = {}
        self._start = 0

    def new_column(self) -> int:
        self.columns += 1
        return self.columns - 1

    def record(self, column: int, value: Value) -> None:
        if self._path_width:
            path = self._tracer.buffer("path", "f32", writable=True)
            path[self._tracer.index * self._path_width + column] = cast(value, "f32")

    def bins(self, inputs: Sequence[Real], prior: Sequence[float]) -> "Bins":
        """Inputs should be of order 1. Plain numbers among them say nothing, and are left out."""
        tracer, table = self._tracer, self._tracer.buffer("networks", "f32", aligned=True)
        given = dict(self._input(value) for value in inputs if isinstance(value, Value))
        shape = NetworkShape(tuple(given), self.new_column(), tuple(prior))
        outputs = [tracer.variable(table[self._start + number], "f32") for number in range(len(prior))]
        with tracer.loop(self._hidden) as unit:
            row = unit * shape.row + (self._start + padded(len(prior)))
            sums = [table[row + len(given)], *[tracer.constant(0, "f32")] * (_LOAD - 1)]
            for number, value in enumerate(given.values()):
                sums[number % _LOAD] = apply("fma", table[row + number], value, sums[number % _LOAD])
            activation = apply("max", (sums[0] + sums[1]) + (sums[2] + sums[3]), 0.0)
            for number, output in enumerate(outputs, padded(len(given) + 1)):
                output.value = apply("fma", table[row + number], activation, output.value)
        self.shapes.append(shape)
        self._start += shape.size(self._hidden)
        return Bins(self, shape.label, [output.value for output in outputs])

    def _input(self, value: Value) -> tuple[int, Value]:
        if (key := (value.position, value.negated)) not in self._known:
            single = cast(cast(value, "f64") if value.type == "bool" else value, "f32")
            bounded = select(single > -_LARGEST_INPUT, apply("min", single, _LARGEST_INPUT), -_LARGEST_INPUT)
            self._known[key] = self.new_column(), bounded
            self.record(*self._known[key])
        return self._known[key]


class Bins:
    """A distribution over choices, or over [0, 1] in equal bins, within each of which it is linear."""

    def __init__(self, networks: Networks, label: int, outputs: Sequence[Value]) -> None:
        self._networks, self._label = networks, label
        largest = outputs[0]
        for output in outputs[1:]:
            largest = apply("max", largest, output)
        self._logarithms = [apply("max", output - largest, -_FLOOR) for output in outputs]
        self._heights = [apply("exp", logarithm) for logarithm in self._logarithms]

    def allow(self, are_allowed: Sequence[Value]) -> None:
        self._heights = [
            select(own, height, 0.0) for own, height in zip(are_allowed, self._heights, strict=True)
        ]

    @property
    def _total(self) -> Value:
        heights = [cast(height, "f64") for height in self._heights]
        return sum(heights[1:], heights[0])

    @property
    def probabilities(self) -> list[Value]:
        return [cast(height, "f64") * (1 / self._total) for height in self._heights]

    def choose(self, uniform: Value, counts: Value | None = None) -> tuple[Value, Value, Value]:
        """A bin, its probability, and what is left of `uniform`, which is uniform again.

        Where `counts` is false, the choice is not used, and so training must not learn from it.
        """
        tracer, target = uniform.tracer, uniform * self._total
        chosen, height = tracer.constant(0, "int"), self._heights[0]
        start = below = tracer.constant(0, "f64")
        for number in range(1, len(self._heights)):
            below = below + cast(self._heights[number - 1], "f64")
            is_past = below <= target
            chosen, start = select(is_past, number, chosen), select(is_past, below, start)
            height = select(is_past, self._heights[number], height)
        self._networks.record(self._label, chosen if counts is None else select(counts, chosen, NO_LABEL))
        size = cast(height, "f64")
        return chosen, size / self._total, apply("min", (target - start) / size, 1 - 2.0**-53)

    def draw(self, uniform: Value, counts: Value | None = None) -> tuple[Value, Value]:
        """A point of [0, 1], and the density there."""
        chosen, probability, rest = self.choose(uniform, counts)
        slope = self._slope(chosen)
        height = root((1 - slope) * (1 - slope) + 4 * slope * rest)
        within = 2 * rest / (1 - slope + height)
        return (cast(chosen, "f64") + within) / BINS, probability * height * BINS

    def density(self, point: Value) -> Value:
        """It is 0 outside [0, 1]."""
        is_inside = (point >= 0) & (point <= 1)
        scaled = select(is_inside, point, 0.0) * BINS
        chosen = apply("min", cast(scaled, "int"), BINS - 1)
        shape = 1 + self._slope(chosen) * (2 * (scaled - cast(chosen, "f64")) - 1)
        return select(is_inside, cast(_at(self._heights, chosen), "f64") * shape * BINS / self._total, 0.0)

    def _slope(self, chosen: Value) -> Value:
        """Within ±1. It follows the harmonic mean of the steps to both neighbours, so a peak is flat."""
        steps = [later - earlier for earlier, later in itertools.pairwise(self._logarithms)]
        before, after = _at([steps[0], *steps], chosen), _at([*steps, steps[-1]], chosen)
        half = select(before * after > 0, before * after / (before + after), 0.0)
        return cast(half / apply("sqrt", 1 + 1.5 * half * half), "f64")


def _at(values: Sequence[Value], chosen: Value) -> Value:
    found = values[0]
    for number, value in enumerate(values[1:], 1):
        found = select(chosen >= number, value, found)
    return found
