"""The host's side of a launch's control block; `kernels/control.py` has the fields and the device's side.

In order, the block holds the header, the segments, the tallies and, for a merged launch, the number of the
segment that each GROUP of rows belongs to.
"""

import struct
from collections.abc import Sequence

import numpy as np

from sigmakin.kernel.ir import GROUP
from sigmakin.runtime.batch import Piece
from sigmakin.runtime.kernels.control import NO_FAULT, REPORT_LAYOUT, Header, Report, Segment, segment_field
from sigmakin.runtime.pipeline import IndexCount, Pipeline, Tally

MOST_SEGMENTS = 64  # more requests than this rarely wait at once, and each has its place in every report
_FIELD_BYTES = 8
_HEADER = struct.Struct("4q")  # up to STRIDE
_SEGMENT = struct.Struct("3q2Qd")  # up to FAULT


def padded(rows: int) -> int:
    """Rounded up to whole groups."""
    return -rows // GROUP * -GROUP


class ControlBlock:
    def __init__(self, pipeline: Pipeline, capacity: int, merged: bool) -> None:
        self._components, self._capacity, self._merged = pipeline.components, capacity, merged
        self._segments = MOST_SEGMENTS if merged else 1
        self._first_tally = segment_field(self._segments, 0)
        self._first_group = self._first_tally + pipeline.tallies
        self._blank = np.zeros(self._first_group + merged * capacity // GROUP, np.int64)
        for field, value in (pipeline.header | {Header.STRIDE: capacity}).items():
            self._blank.view(type(value))[field] = value
        self._blank[segment_field(0, Segment.FAULT) : self._first_tally : len(Segment)] = NO_FAULT
        self.nbytes, self.report_bytes = self._blank.nbytes, _FIELD_BYTES * self._first_tally

    def place(self, outgoing: np.ndarray, incoming: np.ndarray) -> None:
        """Take the host memory from which the block is sent, and that to which its report returns."""
        self._fields, self._report = outgoing[: self.nbytes].view(np.int64), incoming[: self.report_bytes]

    def buffers(self, start: int) -> dict[str, int]:
        """The addresses of CONTROL_BUFFERS, for a block at the address `start`."""
        groups = start + _FIELD_BYTES * self._first_group if self._merged else 0
        stride = start + self.offset(Header.STRIDE)
        return {"control": start, "control_reals": start, "stride": stride, "segment_of_group": groups}

    def offset(self, count: IndexCount) -> int:
        return _FIELD_BYTES * (self._first_tally + count.number if isinstance(count, Tally) else count)

    def most(self, count: IndexCount) -> int:
        """The largest value that a count can take in this launch."""
        if count is Header.SEGMENT_INDICES:
            return self._segments * GROUP
        return self._capacity * (self._components if count is Header.COMPONENTS else 1)

    def describe(self, pieces: Sequence[Piece], rows: int) -> None:
        fields = self._fields
        fields[:] = self._blank
        _HEADER.pack_into(fields.data, 0, rows, padded(rows), self._components * rows, GROUP * len(pieces))
        for number, (batch, start, stop, offset) in enumerate(pieces):
            bound = -1.0 if batch.max_weight is None else batch.max_weight
            segment = offset, stop - start, start, batch.first_event + start, batch.seed, bound
            _SEGMENT.pack_into(fields.data, _FIELD_BYTES * segment_field(number, 0), *segment)
            if number:
                fields[self._first_group + offset // GROUP :] = number

    def reports(self, segments: int) -> list[Report]:
        starts = (_FIELD_BYTES * segment_field(number, Segment.FAULT) for number in range(segments))
        return [Report(*REPORT_LAYOUT.unpack_from(self._report.data, start)) for start in starts]
