"""The staged form of a program: which routine runs on which values, stage by stage."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Machine(NamedTuple):
    """What the compiler needs to know of a device."""

    accumulators: int  # the reals that one task may sum in registers
    straight_line: int  # programs of up to this many operations need no stages
    scratch_reals: int  # fast memory for one event
    cell: int  # values are padded to a multiple of this many reals
    parallel_reals: int  # a stage keeps the device busy if it has a task for every so many reals of scratch


class Step(NamedTuple):
    """Tasks that run the same routine, one to a row."""

    routine: int
    cost: int  # instructions of one task
    inputs: np.ndarray  # value numbers
    outputs: np.ndarray
    words: np.ndarray

    @property
    def ports(self) -> np.ndarray:
        return np.hstack([self.inputs, self.outputs])


@dataclass
class Schedule:
    """A task reads only what earlier stages wrote."""

    stages: list[list[Step]]
    widths: np.ndarray  # the reals in each value
