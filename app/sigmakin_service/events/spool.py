"""Holds events on disk until the cross section, and with it the scale of their weights, is known."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sigmakin_service.events.normalisation import Totals
from sigmakin_service.events.rows import EventRows

_BLOCK_BYTES = 2 << 20  # larger blocks take more memory, and are formatted no faster


class EventSpool:
    """Memory does not grow with the number of events."""

    def __init__(self, file: BinaryIO, rows: EventRows) -> None:
        """`file` is empty scratch space."""
        self._file, self.rows = file, rows

    def append(self, events: np.ndarray) -> None:
        self._file.write(events.view(np.uint8).data)

    def blocks(self, totals: Totals) -> Iterator[np.ndarray]:
        """All events, with their final weights."""
        dtype, factors = self.rows.dtype, np.array(totals.factors)[self.rows.places]
        self._file.seek(0)
        while block := self._file.read(_BLOCK_BYTES // dtype.itemsize * dtype.itemsize):
            events = np.frombuffer(bytearray(block), dtype)
            events["weight"] *= factors[events["subprocess"]]
            yield events
