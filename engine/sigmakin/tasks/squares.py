"""The tasks that end an event: from amplitudes to sums of squares, and from those to the outputs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigmakin.color.matrix import Butterfly, Square
from sigmakin.fields.algebra import ZERO, Complex, Reals, Sparsity, pack, parts_of, unpack
from sigmakin.fields.wavefunctions import circular_phase
from sigmakin.kernel.schedule import MATRIX_ROWS, matrix_place
from sigmakin.kernel.trace import Integer, Real, cast, is_finite, select
from sigmakin.tasks.graph import Formula, TracedEvent

COMPLEX: Sparsity = (True, True)
ABSENT: Sparsity = (False, False)  # an amplitude that vanishes, and so is no input of any task
# The rows of a colour matrix that one task reads from a table. More rows use each loaded amplitude more
# often, but each keeps a complex sum in registers.
TABLED_ROWS = 8


def joined_sparsity(sparsities: Sequence[Sparsity]) -> Sparsity:
    """That of a sum of amplitudes."""
    return tuple(map(any, zip(ABSENT, *sparsities, strict=True)))


def amplitudes_of(inputs: Sequence[Reals], sparsities: Sequence[Sparsity]) -> list[Complex]:
    remaining = iter(inputs)
    return [unpack(next(remaining), sparsity)[0] if sparsity != ABSENT else ZERO for sparsity in sparsities]


def transformed(amplitudes: list[Complex], butterflies: Sequence[Butterfly]) -> list[Complex]:
    for i, j in butterflies:
        amplitudes[i], amplitudes[j] = amplitudes[i] + amplitudes[j], amplitudes[i] - amplitudes[j]
    return amplitudes


@dataclass(frozen=True)
class ToHelicities(Formula):
    """Turns amplitudes of linear polarisations into amplitudes of helicities, for a few legs at once.

    For each of these legs, each pair of `LINEAR_STATES`, such as (x, y), becomes two helicities. The results
    are too large by √2 for each leg, which saves multiplications and is made up for in the normalisation. The
    inputs are one or more whole sets of these legs' states.
    """

    sparsity: Sparsity
    axes: tuple[tuple[int, bool], ...]  # the number of states, and whether the leg is incoming
    halved: bool  # there are outputs only for the first leg's first state

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        count = math.prod(size for size, _ in self.axes)
        return [
            out
            for start in range(0, len(inputs), count)
            for out in self._turned(inputs[start : start + count])
        ]

    def _turned(self, inputs: Sequence[Reals]) -> list[Reals]:
        states = itertools.product(*(range(size) for size, _ in self.axes))
        amplitudes = dict(zip(states, amplitudes_of(inputs, [self.sparsity] * len(inputs)), strict=True))
        for axis, (size, incoming) in enumerate(self.axes):
            before = dict(amplitudes)
            for state in amplitudes:
                pair, member = divmod(state[axis], 2)
                if pair < size // 2:
                    x, y = (before[*state[:axis], 2 * pair + n, *state[axis + 1 :]] for n in (0, 1))
                    amplitudes[state] = x + y * circular_phase((-1, 1)[member], incoming)
                else:
                    amplitudes[state] = before[state] * math.sqrt(2)
        outputs = [pack([amplitude], COMPLEX) for amplitude in amplitudes.values()]
        return outputs[: len(outputs) // (1 + self.halved)]


@dataclass(frozen=True)
class Copy(Formula):
    """Passes its inputs on unchanged, which brings parked values back into the scratch."""

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return list(inputs)


@dataclass(frozen=True)
class Butterflies(Formula):
    """Replaces pairs of colour components by their sums and differences; see `color.matrix`."""

    sparsities: tuple[Sparsity, ...]
    butterflies: tuple[Butterfly, ...]
    result: Sparsity

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [
            pack([x], self.result)
            for x in transformed(amplitudes_of(inputs, self.sparsities), self.butterflies)
        ]


@dataclass(frozen=True)
class SquareSum(Formula):
    """Evaluates squares of a `QuadraticForm`, with their weights written into the code.

    The inputs are the colour components of `states` spin states, one state after another. The output is their
    sum, or one value for each state if they are kept `apart`.
    """

    sparsities: tuple[Sparsity, ...]
    butterflies: tuple[Butterfly, ...]
    squares: tuple[Square, ...]
    states: int
    apart: bool

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        if self.apart and self.states > 1:
            count = len(inputs) // self.states
            return [
                self._sum(event, inputs[start : start + count], 1) for start in range(0, len(inputs), count)
            ]
        return [self._sum(event, inputs, self.states)]

    def _sum(self, event: TracedEvent, inputs: Sequence[Reals], states: int) -> Reals:
        size, inverse = event.precision.scale(list(itertools.chain(*inputs)))
        amplitudes = amplitudes_of(inputs, self.sparsities * states)
        count = len(self.sparsities)
        total: Real = 0
        for start in range(0, len(amplitudes), count):
            for part in ("re", "im"):  # one after the other, which halves the registers needed
                reals = [Complex(getattr(x, part) * inverse) for x in amplitudes[start : start + count]]
                reals = transformed(reals, self.butterflies)
                for sign, row in self.squares:
                    projection = sum(reals[n].re * weight for n, weight in row)
                    total = total + projection * projection * sign
        return [event.precision.packed_square(total, size)]


@dataclass(frozen=True)
class TabledSquareSum(Formula):
    """Evaluates TABLED_ROWS squares of a `QuadraticForm`, whose weights form a triangular matrix.

    The weights are read from the table that the immediate names, so that a large colour sum needs little
    code.
    """

    sparsity: Sparsity

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        projections = [ZERO] * TABLED_ROWS
        places = itertools.count()
        for column, amplitude in enumerate(amplitudes_of(inputs, [self.sparsity] * len(inputs))):
            for row in range(min(column + 1, TABLED_ROWS)):
                projections[row] += amplitude * event.number(immediates[0], next(places))
        return [[_sum_of_squares(event, projections)]]


@dataclass(frozen=True)
class MatrixSquareSum(Formula):
    """Evaluates MATRIX_ROWS squares of a `QuadraticForm`, in the shape that suits a GPU's matrix units.

    The immediate names the weights, which `matrix_table` has put in order. See `MatrixRoutine`.
    """

    sparsity: Sparsity

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        projections = [ZERO] * MATRIX_ROWS
        for column, amplitude in enumerate(amplitudes_of(inputs, [self.sparsity] * len(inputs))):
            for row in range(MATRIX_ROWS):
                projections[row] += amplitude * event.number(immediates[0], matrix_place(row, column))
        return [[_sum_of_squares(event, projections)]]


def matrix_table(weights: np.ndarray) -> tuple[float, ...]:
    table = np.zeros(weights.size)
    table[[matrix_place(row, column) for row, column in np.ndindex(weights.shape)]] = weights.ravel()
    return tuple(table.tolist())


def _sum_of_squares(event: TracedEvent, projections: list[Complex]) -> Real:
    size, inverse = event.precision.scale(parts_of(projections))
    total = sum((part * inverse) * (part * inverse) for part in parts_of(projections))
    return event.precision.packed_square(total, size)


@dataclass(frozen=True)
class Total(Formula):
    """Adds partial sums of squares."""

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        size, inverse = event.precision.scale([partial for (partial,) in inputs])
        total = sum(event.precision.unpacked_square(partial * inverse) for (partial,) in inputs)
        return [[event.precision.packed_square(total, size)]]


@dataclass(frozen=True)
class Write(Formula):
    """Adds the last partial sums, normalises the total and writes it.

    A result that is not finite becomes NaN.

    The immediates are the slot to write to, and the number of the constant that normalises the total. That
    constant holds the square of the factor that was taken out of the amplitudes, whose mass dimension and
    power of g_s are the fields.
    """

    dimension: int
    power: int

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        slot, constant = immediates
        self.write(event, slot, self.normalised(event, inputs, constant))
        return []

    def normalised(self, event: TracedEvent, partials: Sequence[Reals], constant: Integer) -> Real:
        total = sum(event.precision.unpacked_square(cast(partial, "f64")) for (partial,) in partials)
        return event.constant(constant, self.dimension, self.power) * total

    def write(self, event: TracedEvent, slot: Integer, value: Real) -> None:
        result = event.tracer.lift(value, "f64")
        event.write(slot, select(is_finite(result), result, math.nan))
