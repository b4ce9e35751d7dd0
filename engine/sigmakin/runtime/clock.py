"""Times the phases of a launch on the device.

Kernels are timed by stamps: the first kernel of each phase writes the time at which it starts, which costs
next to nothing. A GPU's copy engine cannot do that, so large copies, and the wait for a turn, are timed by
the stream's marks.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

import numpy as np

from sigmakin.backends.interface import Stream, address

STAMP_BYTES = 256  # room for 31 phases and the end
_NANOSECOND = 1e-9


class Mark(IntEnum):
    BEFORE_INPUTS, AFTER_INPUTS, IN_TURN, BEFORE_RESULTS, AFTER_RESULTS = range(5)


class PhaseClock:
    """The stamps lie at `on_device`, and come back to `on_host` with the launch's report."""

    def __init__(
        self, stream: Stream, phases: Sequence[str], on_device: int, on_host: np.ndarray, end: np.ndarray
    ) -> None:
        self._stream, self._phases, self._on_device = stream, phases, on_device
        self._stamps = on_host[: 8 * len(phases)].view(np.int64)
        # The copy that brings the stamps back ends the last phase, so its own goes straight to the host.
        self._end = end[:8].view(np.int64)

    def open_phase(self, number: int) -> None:
        self._stream.stamp(self._on_device + 8 * number, self._phases[number])

    def close(self) -> None:
        self._stream.stamp(address(self._end))

    def mark(self, mark: Mark) -> None:
        self._stream.mark(mark)

    def seconds_until(self, mark: Mark, early: bool = False) -> float:
        """From the mark before it. If `early`, wait for the mark, while the device goes on with the rest."""
        if early:
            self._stream.wait(mark)
        return self._stream.seconds(mark - 1, mark)

    def phase_seconds(self) -> dict[str, float]:
        """After the stream has finished."""
        spans = pairwise([*self._stamps.tolist(), self._end.item()])
        return {
            name: (stop - start) * _NANOSECOND
            for name, (start, stop) in zip(self._phases, spans, strict=True)
        }
