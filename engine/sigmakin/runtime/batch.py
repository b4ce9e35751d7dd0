"""A batch on its way through a pipeline."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.api.arrays import Array
from sigmakin.runtime.kernels.control import Report
from sigmakin.runtime.pipeline import Pipeline


class RowFault(NamedTuple):
    """The first row that failed validation, and the code of the check."""

    row: int
    code: int


@dataclass(eq=False, slots=True)
class Batch:
    pipeline: Pipeline
    rows: int
    inputs: dict[str, Array]  # contiguous, by the caller's names
    resident: bool  # inputs and results are arrays of the device, which kernels use in place
    seed: int = 0
    first_event: int = 0
    max_weight: float | None = None  # None: each launch takes its own largest weight
    may_merge: bool = False  # whether its pipeline skips the padding between the batches of one launch
    kept: dict[str, Array] = field(default_factory=dict)  # device arrays that stand in for work buffers

    # The executor fills in the rest.
    results: dict[str, Array] = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)  # one for each launch
    phases: dict[str, float] = field(default_factory=dict)
    fault: RowFault | None = None


class Piece(NamedTuple):
    """The rows of a batch that are one segment of a launch."""

    batch: Batch
    start: int
    stop: int
    offset: int = 0  # within the launch
