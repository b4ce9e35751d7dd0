"""The staged form of a program: which routine runs on which values, stage by stage."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Machine(NamedTuple):
    """What the compiler needs to know of a device."""

    accumulators: int  # the reals that one task may sum in registers
    straight_line: int  # programs of up to this many operations need no stages
    preferred_reals: int  # the fast memory that one event should keep to, if little is recomputed for it
    scratch_reals: int  # the most that is worth trying
    scratch_bytes: int  # the most that a table may then take
    tabled_colors: int  # a colour sum with more coefficients than this reads them from a table
    cell: int  # values are padded to a multiple of this many reals
    parallel_reals: int  # a stage keeps the device busy if it has a task for every so many reals of scratch
    code_budget: int  # operations of all the vertex routines of one program that the instruction cache holds
    not_rare: int  # so many tasks of one kind pay for fetching their code
    neighbour_axes: int  # a load costs half if the task that differs along one of so many axes makes it too


class TaskGroup(NamedTuple):
    """Tasks that run the same routine, one to a row."""

    routine: int
    cost: int  # instructions of one task
    inputs: np.ndarray  # value numbers
    outputs: np.ndarray
    immediates: np.ndarray

    @property
    def ports(self) -> np.ndarray:
        return np.hstack([self.inputs, self.outputs])


@dataclass
class Schedule:
    """A task reads only what earlier stages wrote."""

    stages: list[list[TaskGroup]]
    lengths: np.ndarray  # the reals in each value
