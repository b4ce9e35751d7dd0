"""The tasks at both ends of a program whose SIMD lanes hold spin states of one event.

Each wraps an ordinary task. See `lowering.spin_lanes`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.trace import Integer, Tracer, Value, apply, select
from sigmakin.tasks.graph import Formula, Layout, TracedEvent


def _lane(tracer: Tracer) -> Value:
    return tracer.emit("lane", "int")


@dataclass(frozen=True)
class StatesInLanes(Formula):
    """Runs a task that gives a leg's wavefunctions. Its one output holds another of them in each lane."""

    formula: Formula
    states: tuple[int, ...]  # for each lane in use; the other lanes repeat the last

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        tracer, real = event.tracer, event.layout.real
        wavefunctions = self.formula.apply(event, inputs, immediates)
        blended = [tracer.lift(part, real) for part in wavefunctions[self.states[-1]]]
        for lane, state in enumerate(self.states):
            if state != self.states[-1]:
                is_own = _lane(tracer).equals(lane)
                blended = [select(is_own, *pair) for pair in zip(wavefunctions[state], blended, strict=True)]
        return [blended]


@dataclass(frozen=True)
class WriteLanes(Formula):
    """Runs a task that writes results, and adds up the lanes or keeps them `apart` in consecutive slots."""

    formula: Formula
    lanes: int  # in use
    apart: bool

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return self.formula.apply(_EventInLanes(event.tracer, event.layout, self), inputs, immediates)


class _EventInLanes(TracedEvent):
    def __init__(self, tracer: Tracer, layout: Layout, task: WriteLanes) -> None:
        super().__init__(tracer, layout)
        self._task = task

    def write(self, slot: Integer, value: Value) -> None:
        lane, lanes = _lane(self.tracer), self._task.lanes
        if self._task.apart:
            super().write(apply("min", lane, lanes - 1) + slot, value)
        else:
            super().write(slot, apply("lane_sum", select(lane < lanes, value, 0.0)))
