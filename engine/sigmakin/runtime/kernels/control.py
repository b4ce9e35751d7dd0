"""The control block: the few numbers that steer one launch, and the few that report on it.

Kernels take no scalar arguments, so a recorded launch can be replayed for another batch. A launch holds one
segment for each request that it serves; each segment starts on a GROUP boundary.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple, TypeVar

from sigmakin.kernel.ir import GROUP
from sigmakin.kernel.trace import Real, Tracer, Value


class _Fields(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count


class Header(_Fields):
    ROWS = auto()  # up to the end of the last segment
    PADDED_ROWS = auto()
    COMPONENTS = auto()  # of all momenta
    SEGMENT_INDICES = auto()  # a GROUP for each segment
    STRIDE = auto()  # the rows that the buffers have room for
    SUBPROCESSES = auto()
    CHANNELS = auto()  # of the subprocess that has most
    HELICITIES = auto()  # likewise
    TOLERANCE = auto()
    STRONG_SQUARED = auto()  # for rows that bring no coupling
    ACCEPTED = auto()


class Segment(_Fields):
    START = auto()
    ROWS = auto()
    FIRST_INDEX = auto()  # of its first row within the request
    FIRST_EVENT = auto()
    SEED = auto()
    MAX_WEIGHT = auto()  # negative: take the largest weight
    FAULT = auto()  # the lowest of row × FAULTS_PER_ROW + fault
    ACCEPTED = auto()
    OVERWEIGHT = auto()
    ABNORMAL = auto()
    EVALUATED = auto()
    SUM = auto()
    SUM_OF_SQUARES = auto()
    LARGEST = auto()


class Report(NamedTuple):
    """A segment's fields from FAULT on, as the host reads them."""

    fault: int
    accepted: int
    overweight: int
    abnormal: int
    evaluated: int
    sum_weights: float
    sum_weights_squared: float
    largest: float

    @classmethod
    def total(cls, reports: Sequence["Report"]) -> "Report":
        """Of all the launches of a batch."""
        if len(reports) == 1:
            return reports[0]
        _, *sums, largest = zip(cls(NO_FAULT, 0, 0, 0, 0, 0.0, 0.0, 0.0), *reports, strict=True)
        return cls._make([NO_FAULT, *map(sum, sums), max(largest)])


REPORT_LAYOUT = struct.Struct(
    "".join("q" if kind is int else "d" for kind in Report.__annotations__.values())
)
NO_FAULT = (1 << 63) - 1
FAULTS_PER_ROW = 256
# Every launch provides these views of its control block. The last is present only if it has several segments.
CONTROL_BUFFERS = {"control": "i64", "control_reals": "f64", "stride": "i64", "segment_of_group": "i64"}
Number = TypeVar("Number", int, Value)


def segment_field(segment: Number, field: int) -> Number:
    return segment * len(Segment) + (len(Header) + field)


class Control:
    """A kernel's view of the block, which is bound twice: as integers and as reals."""

    def __init__(self, tracer: Tracer, writable: bool = False) -> None:
        self.tracer = tracer
        self.integers = tracer.buffer("control", "i64", writable)
        self.reals = tracer.buffer("control_reals", "f64", writable)

    def segment_of(self, row: Value) -> "SegmentView":
        return SegmentView(self, self.tracer.buffer("segment_of_group", "i64").get(row // GROUP, 0))


class SegmentView:
    def __init__(self, control: Control, number: Value) -> None:
        self._control, self.number = control, number

    def __getitem__(self, field: Segment) -> Value:
        return self._control.integers[segment_field(self.number, field)]

    def real(self, field: Segment) -> Value:
        return self._control.reals[segment_field(self.number, field)]

    def __setitem__(self, field: Segment, value: Real) -> None:
        is_real = isinstance(value, Value) and value.type == "f64"
        (self._control.reals if is_real else self._control.integers)[segment_field(self.number, field)] = (
            value
        )

    def event(self, row: Value) -> Value:
        """The number that, with the seed, decides the row's random numbers."""
        return self[Segment.FIRST_EVENT] + row - self[Segment.START]
