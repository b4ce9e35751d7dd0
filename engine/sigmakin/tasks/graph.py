"""The task graph: all the work of one event, as small formulas that read and write values.

A value is a short list of reals, such as a momentum or one spin state of a current, and is known by its
number. A task is one use of a formula on given values. The lowering fills a `TaskGraph`, and
`lowering.assembly` turns it into IR by applying the formulas to a `TracedEvent`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.ir import RealType, Storage
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, apply
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.precision import Precision

ComplexPart = Literal["real", "imaginary", "squared modulus"]
_PARTS: tuple[ComplexPart, ...] = ("real", "imaginary")
_TABLE_ALIGNMENT = 4  # numbers: a GPU loads 16 bytes at once


@dataclass(frozen=True)
class Layout:
    """The shape and the precision of the events, on which all kernels of a bridge agree."""

    legs: int
    incoming: int
    subprocesses: int
    order: tuple[int, ...]  # the caller's position of each leg, if there is only one subprocess
    precision: Precision

    @property
    def real(self) -> RealType:
        return self.precision.real

    def name_of(self, leg: int) -> int:
        """What `TracedEvent.position` takes for one of a family's legs."""
        return self.order[leg] if self.subprocesses == 1 else leg


class TracedEvent:
    """Gives a formula the momenta and constants of the event that the kernel is working on."""

    def __init__(self, tracer: Tracer, layout: Layout) -> None:
        self.tracer = tracer
        self.layout = layout
        self.precision = layout.precision

    @functools.cached_property
    def row(self) -> Value:
        """The event's row in the batch. A launch over some of the events lists their rows."""
        return self.tracer.buffer("rows", "i32").get(self.tracer.index, self.tracer.index)

    @functools.cached_property
    def _subprocess(self) -> Integer:
        return self.tracer.buffer("subprocess", "i32")[self.row] if self.layout.subprocesses > 1 else 0

    def momentum(self, position: Integer) -> list[Value]:
        momenta = self.tracer.buffer("momenta", aligned=True)
        return [momenta[self.row * (4 * self.layout.legs) + (position * 4 + axis)] for axis in range(4)]

    def prefetch(self) -> None:
        """Start to load the next event's inputs, so that its tasks do not wait for the device's memory."""
        row = self.tracer.buffer("rows", "i32").get(self.tracer.upcoming, self.tracer.upcoming)
        self.tracer.buffer("strong_squared").prefetch(row)
        for leg in range(self.layout.legs):
            self.tracer.buffer("momenta", aligned=True).prefetch(row * (4 * self.layout.legs) + 4 * leg)

    def position(self, leg: Integer) -> Integer:
        """Where the caller lists this leg's momentum. With one subprocess, `leg` is that place already."""
        if self.layout.subprocesses == 1:
            return leg
        return self.tracer.buffer("order", "i32")[self._subprocess * self.layout.legs + leg]

    def of_subprocess(self, table: str, row: Integer, storage: Storage = "f64") -> Value:
        """The event's entry in a table that has a column for each subprocess."""
        return self.tracer.buffer(table, storage)[self._subprocess + row * self.layout.subprocesses]

    def constant(self, number: Integer, dimension: int = 0, power: int = 0) -> Value:
        """One of the graph's constants, times the event's g_s ** power.

        `dimension` is the constant's mass dimension, by which it is converted to the event's unit of energy.
        """
        value = self.of_subprocess("constants", number)
        if power:
            square = self.tracer.buffer("strong_squared")[self.row]
            value = value * _power(square, power // 2) * (apply("sqrt", square) if power % 2 else 1)
        return value * _power(self.inverse_unit, dimension)

    def number(self, table: Integer, place: int) -> Value:
        """An entry of a table that `TaskGraph.table` has made."""
        numbers = self.tracer.buffer("numbers", self.layout.real, aligned=True)
        return numbers[table * _TABLE_ALIGNMENT + place]

    @functools.cached_property
    def inverse_unit(self) -> Real:
        """Single precision measures in the event's own energy, which keeps amplitudes in a float's range."""
        if not self.precision.uses_event_unit:
            return 1
        return apply("inverse", sum(self.momentum(leg)[0] for leg in range(self.layout.incoming)))

    def write(self, slot: Integer, value: Value) -> None:
        """Store one of the event's results in that slot of the kernel's output."""
        stride = self.tracer.buffer("stride", "i64")[0]
        self.tracer.buffer("out", writable=True)[self.row + slot * stride] = value


def _power(base: Real, exponent: int) -> Real:
    if exponent < 0:
        return _power(1 / base, -exponent)
    if not exponent:
        return 1
    return _power(base * base, exponent // 2) * (base if exponent % 2 else 1)


class Formula(ABC):
    """What a task computes. Equal formulas are compiled once, so each is a frozen dataclass."""

    @abstractmethod
    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        """Trace the formula, and return the reals of each output value.

        `immediates` are small integers that may differ between tasks which run the same code.
        """


class TaskRows(NamedTuple):
    """Tasks of one formula and one stage. Each array has a row for each task."""

    stage: int
    formula: Formula
    inputs: np.ndarray  # value numbers
    outputs: np.ndarray
    immediates: np.ndarray  # small integers, such as signs and the numbers of constants


class Constant(NamedTuple):
    """How to compute one of a kernel's constants at a parameter point: `scale` × a part of `coefficient`."""

    coefficient: Coefficient
    part: ComplexPart
    scale: float = 1.0
    averaged: bool = False  # divided by the subprocess's initial states and factor for identical particles


class TaskGraph:
    """The tasks of one program, with the values between them and the constants that they read."""

    def __init__(self) -> None:
        self.tasks: list[TaskRows] = []
        self.lengths: list[int] = []  # the reals in each value
        self.parked: list[int] = []  # the values that wait in slow memory
        self.constants: list[Constant] = []
        self.numbers: list[float] = []  # which no parameter changes
        self._places: dict[Coefficient | Constant, int] = {}

    def values(self, count: int, length: int) -> np.ndarray:
        """Declare `count` values of `length` reals each, and return their consecutive numbers."""
        self.lengths += [length] * count
        return np.arange(len(self.lengths) - count, len(self.lengths))

    def add(
        self, stage: int, formula: Formula, inputs: ArrayLike, outputs: ArrayLike, immediates: ArrayLike = ()
    ) -> None:
        """Add tasks. Each array has a row for each task, or a single row that holds for all of them."""
        arrays = [np.atleast_2d(np.asarray(array, np.int64)) for array in (inputs, outputs, immediates)]
        count = max(map(len, arrays))
        arrays = [array if len(array) == count else array.repeat(count, axis=0) for array in arrays]
        self.tasks.append(TaskRows(stage, formula, *arrays))

    def park(self, values: np.ndarray) -> None:
        """Keep these values out of the scratch, since they are not needed for a long time."""
        self.parked += values.ravel().tolist()

    def table(self, numbers: list[float]) -> int:
        """Store numbers that no parameter changes. Returns the name by which a task reads them."""
        start = len(self.numbers)
        self.numbers += numbers + [0.0] * (-len(numbers) % _TABLE_ALIGNMENT)
        return start // _TABLE_ALIGNMENT

    def zeros(self, table: int, length: int) -> int:
        """How many of a table's first `length` numbers are zero."""
        start = table * _TABLE_ALIGNMENT
        return self.numbers[start : start + length].count(0.0)

    def constant(self, coefficient: Coefficient, is_complex: bool = False) -> int:
        """The place of a coefficient's real part in the constants block; an imaginary part follows it."""
        coefficient = coefficient._replace(power=0)
        if coefficient not in self._places:
            self._places[coefficient] = len(self.constants)
            self.constants += [Constant(coefficient, part) for part in _PARTS[: 1 + is_complex]]
        return self._places[coefficient]

    def normalisation(self, factor: Coefficient, scale: float, averaged: bool) -> int:
        """The place of `scale` × |factor|², which turns a sum of squares into an output."""
        constant = Constant(factor._replace(power=0), "squared modulus", scale, averaged)
        if constant not in self._places:
            self._places[constant] = len(self.constants)
            self.constants.append(constant)
        return self._places[constant]
