"""The staged form of a program: which routine runs on which values, stage by stage.

The tasks of one stage do not depend on one another, so a device may run them in any order or all at once.
They pass their values on through scratch memory: shared memory on a GPU, and the cache on a CPU.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sigmakin.kernel.ir import Routine

# A GPU's matrix unit multiplies weights of so many rows and columns by the inputs of so many tasks at once.
MATRIX_ROWS, MATRIX_COLUMNS, MATRIX_TASKS = 16, 4, 8


class Machine(NamedTuple):
    """What the compiler needs to know of a device."""

    accumulators: int  # the reals that one task may sum in registers
    straight_line: int  # a program of up to this many operations becomes straight-line code, without stages
    preferred_reals: int  # the scratch that one event should keep to, where more passes cost little
    scratch_reals: int  # a pass whose currents take more than this is not tried in fast memory
    scratch_bytes: int  # the fast memory that a task table may take, once its values have their places
    tabled_colors: int  # a colour sum with more weights than this reads them from a table
    cell: int  # the reals that one load or store moves; values are padded to whole cells
    # A stage keeps the device busy if it has a task for every so many reals of an event's scratch, since
    # larger events leave room for fewer at once. It is 0 if the tasks of an event run one after another.
    parallel_reals: int
    code_budget: int  # the operations, over all vertex routines of a program, that fit the instruction cache
    common_tasks: int  # with so many tasks, a routine is worth its code and its tiles are made no smaller
    # Neighbouring threads that load the same value pay for it once. This many legs of two states tell such
    # neighbours apart; see `lowering.tiles`.
    neighbour_axes: int
    # Where the vertex routines of a program have more operations than this, similar ones are merged; see
    # `lowering.merging`. It is 0 if they never are.
    most_unmerged_code: int
    has_slow_memory: bool  # beside the scratch, so that parking makes room there; see `lowering.parking`
    matrix_units: bool  # whether a `MatrixRoutine` is faster than its instructions
    spin_lanes: int = 1  # the SIMD lanes that hold spin states of one event; see `lowering.spin_lanes`


@dataclass
class ParkingRoutine(Routine):
    """A routine some of whose ports hold parked values. A device with one kind of memory need not know."""

    parked: tuple[int, ...]


@dataclass
class MatrixRoutine(Routine):
    """A routine that multiplies its inputs by a matrix, and writes the sum of the results' squares.

    The matrix has MATRIX_ROWS rows. It lies in the buffer `numbers`, from four times the one immediate on, in
    the order of `matrix_place`. A device may run the instructions, or use matrix units in their place.
    """

    parts: int  # the reals of each input, which are multiplied alike


def matrix_place(row: int, column: int) -> int:
    """Where a weight lies in its table, so that the lanes of a warp read theirs from consecutive places."""
    step, column = divmod(column, MATRIX_COLUMNS)
    half, row = divmod(row, MATRIX_ROWS // 2)
    return step * MATRIX_ROWS * MATRIX_COLUMNS + (row * MATRIX_COLUMNS + column) * 2 + half


class TaskGroup(NamedTuple):
    """Tasks of one stage that run the same routine. Each array has a row for each task."""

    routine: int
    cost: int  # instructions of one task
    inputs: np.ndarray  # value numbers
    outputs: np.ndarray
    immediates: np.ndarray
    is_matrix: bool = False  # whether the routine is a `MatrixRoutine`

    @property
    def ports(self) -> np.ndarray:
        """The inputs, then the outputs."""
        return np.hstack([self.inputs, self.outputs])

    def rows(self, chosen: np.ndarray) -> "TaskGroup":
        return self._replace(
            inputs=self.inputs[chosen], outputs=self.outputs[chosen], immediates=self.immediates[chosen]
        )


@dataclass
class Schedule:
    """The stages of a program, in order. A task reads only what earlier stages wrote."""

    stages: list[list[TaskGroup]]
    lengths: np.ndarray  # the reals in each value
    parked: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the values in slow memory

    @property
    def is_parked(self) -> np.ndarray:
        flags = np.zeros(len(self.lengths), bool)
        flags[self.parked] = True
        return flags
