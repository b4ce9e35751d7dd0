"""The start of every clustering kernel, and the sums over an event's diagrams that they share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import and_, or_

from sigmakin.generation.clustering.graph import CurrentRow
from sigmakin.generation.clustering.memory import ClusteringSettings, Memory, Words
from sigmakin.generation.kinematics import Vector, load
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, cast, select
from sigmakin.model.standard_model import GLUON


def all_of(conditions: Sequence[Value]) -> Value:
    return reduce(and_, conditions)


def any_of(conditions: Sequence[Value]) -> Value:
    return reduce(or_, conditions)


def magnitude(integer: Value) -> Value:
    return select(integer < 0, -integer, integer)


def lowest_leg(legs: Value, count: int) -> Value:
    """The number of the lowest of `count` bits that is set."""
    below = [cast((legs & (2 << leg) - 1).equals(0), "int") for leg in range(count - 1)]
    return sum(below[1:], below[0])


class ClusteredEvent:
    """Which event this index works on, and its subprocess's currents."""

    def __init__(self, legs: int) -> None:
        self.tracer = tracer = Tracer()
        self.legs, self.everything, self.last_step = legs, (1 << legs) - 1, legs - 3
        self.row, self.memory, self.settings = (
            tracer.index,
            Memory(tracer, legs),
            ClusteringSettings.traced(tracer),
        )
        self.weights = tracer.buffer("weight", writable=True)
        self._ranges = ranges = tracer.buffer("current_ranges", "i32")
        self.most_currents = ranges[0]
        self.sums = Words(tracer.buffer("current_sums", writable=True), ranges[0])
        self.is_used = Words(tracer.buffer("current_is_used", "i32", writable=True), ranges[0])

    @property
    def subprocess(self) -> Value:
        return self.tracer.buffer("subprocess", "i32").get(self.row, 0)

    @property
    def currents(self) -> Value:
        """How many the subprocess has."""
        return self._ranges[2 * self.subprocess + 3]

    def momentum(self, leg: Integer) -> Vector:
        return load(self.tracer.buffer("momenta"), self.row * self.legs + leg)

    def row_of(self, number: Integer) -> Value:
        """A current's place in the tables of all subprocesses."""
        return self._ranges[2 * self.subprocess + 2] + number

    def current(self, number: Integer) -> CurrentRow:
        row, integers = self.row_of(number), len(CurrentRow._fields) - 2
        return CurrentRow(
            *(self.tracer.buffer("currents", "i32")[row * integers + n] for n in range(integers)),
            *(self.tracer.buffer("current_reals")[row * 2 + n] for n in range(2)),
        )

    @contextmanager
    def composite_currents(self, downwards: bool = False) -> Iterator[Value]:
        with self.tracer.loop(self.currents - (self.legs + 1)) as turn:
            yield self.currents - 1 - turn if downwards else turn + (self.legs + 1)

    @contextmanager
    def joins(self, current: CurrentRow) -> Iterator[tuple[list[Value], Value]]:
        """The parts of each join, and the product of their sums."""
        with self.tracer.loop(current.joins) as turn:
            parts = self.parts(current.first_join + turn)
            yield parts, self.sums[parts[0]] * self.sums[parts[1]] * self.sums[parts[2]]

    def parts(self, join: Value) -> list[Value]:
        return [self.tracer.buffer("joins", "i32")[4 * join + n] for n in range(3)]

    def vertex_set(self, join: Value) -> Value:
        return self.tracer.buffer("joins", "i32")[4 * join + 3]

    def allow_all(self) -> None:
        with self.tracer.loop(self.currents) as number:
            self.sums[number] = 1.0

    def add_up(self, factor: Callable[[Value, CurrentRow], Real]) -> None:
        """Sum, for each current, over its subdiagrams the product of their currents' factors.

        A current whose sum is 0 stays so, and costs nothing.
        """
        with self.composite_currents() as number:
            self.is_used[number] = 0
            with self.tracer.when(self.sums[number] > 0):
                current, total = self.current(number), self.tracer.variable(0.0)
                own = self.tracer.lift(factor(number, current), "f64")
                with self.tracer.when(own > 0), self.joins(current) as (_, product):
                    total.value += product
                self.sums[number] = own * total.value

    def draw_diagram(self, diagram: Words, uniform: Real) -> None:
        """After `add_up`, draw each diagram in proportion to its product of factors."""
        tracer = self.tracer
        chance, count = tracer.variable(uniform), tracer.variable(1, "int")
        diagram[0] = self.currents - 1
        with tracer.loop(self.legs - 1) as place:
            current, total = self.current(diagram[place]), tracer.variable(0.0)
            with self.joins(current) as (_, product):
                total.value += product
            chosen = [tracer.variable(part, "int") for part in self.parts(current.first_join)]
            left = tracer.variable(chance.value * total.value)
            with self.joins(current) as (parts, product):
                with tracer.when((left.value >= 0) & (product > 0)):
                    chance.value = left.value / product  # uniform again, for the next choice
                    for kept, part in zip(chosen, parts, strict=True):
                        kept.value = part
                left.value -= product
            for kept in chosen:
                with tracer.when(kept.value > self.legs):
                    diagram[count.value] = kept.value
                    count.value += 1

    def holds_beam(self, line: Integer) -> Value:
        return (self.memory.legs[line] & 3) > 0

    def is_coloured(self, line: Integer) -> Value:
        return self.memory.color[line] > 1

    def is_jet(self, line: Integer) -> Value:
        return self._is_gluon_or_quark(line, self.settings.jet_flavours)

    def is_parton(self, line: Integer) -> Value:
        return self._is_gluon_or_quark(line, self.settings.parton_flavours)

    def _is_gluon_or_quark(self, line: Integer, flavours: Value) -> Value:
        pdg = magnitude(self.memory.pdg[line])
        return pdg.equals(GLUON) | (pdg <= cast(flavours, "int"))
