"""Gathers the chunks' accepted rows on the host. Each row is copied once, while the next chunk is made."""

import math
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.api.results import Sample, Summary
from sigmakin.api.samples import merged
from sigmakin.backends.interface import Backend, address
from sigmakin.errors import InputError
from sigmakin.runtime.workspace import workspaces_of

MOST_ACCEPTED_BYTES = 2 << 30  # of one call

_STAGING_BYTES = 4 << 20  # a copy straight into pageable memory would hold up the next chunk's launches
_COPIERS = 4  # fresh host memory is slower to touch than a GPU is to fill it


class Collector:
    """A context manager, which takes the chunks of `events` events in order."""

    def __init__(self, backend: Backend, counters: Counters, events: int) -> None:
        self._backend, self._counters, self._events = backend, counters, events
        self._tried = self._accepted = 0
        self._columns: dict[str, np.ndarray] = {}
        self._summaries: list[Summary] = []
        self._copiers = ThreadPoolExecutor(_COPIERS, "sigmakin-copy")
        self._copies: list[Future[float]] = []
        self._seconds = 0.0

    def __enter__(self) -> "Collector":
        return self

    def __exit__(self, *_: object) -> None:
        self._copiers.shutdown()

    def add(self, sample: Sample) -> None:
        columns = {name: self._backend.to_device(column) for name, column in sample.columns().items()}
        start, offset = self._accepted, self._tried
        self._accepted += sample.summary.accepted
        self._tried += sample.summary.events
        self._summaries.append(sample.summary)
        if not self._columns or self._accepted > len(self._columns["index"]):
            self._make_room(columns, start)
        places = {name: column[start : self._accepted] for name, column in self._columns.items()}
        if self._tried == self._events:
            self._seconds += self._copy(places, columns, offset)
        else:
            self._await_copies(_COPIERS)
            self._copies.append(self._copiers.submit(self._copy, places, columns, offset))

    def sample(self, phases: Mapping[str, float]) -> Sample:
        self._await_copies(0)
        columns = {name: column[: self._accepted] for name, column in self._columns.items()}
        if self._backend.has_bus:
            phases = {**phases, "copy_out": phases.get("copy_out", 0.0) + self._seconds}
            self._counters.add({"copy_out": self._seconds}, self._accepted)
            self._counters.add_transfers(to_host=sum(column.nbytes for column in columns.values()))
        return Sample.of(columns, merged(self._summaries), dict(phases))

    def _make_room(self, like: dict[str, Array], filled: int) -> None:
        """For the rows so far and those that they let one expect."""
        row_bytes = sum(column.itemsize * math.prod(column.shape[1:]) for column in like.values())
        ahead = (self._events - self._tried) / max(self._tried, 1)
        expected, most = round(self._accepted * (1 + ahead)), MOST_ACCEPTED_BYTES // row_bytes
        if expected > most:
            raise InputError(
                f"this call would accept about {expected} events, and the limit is {most}; "
                "split it into several calls, advancing first_event"
            )
        rows = min(expected + math.ceil(4 * math.sqrt(self._accepted) * ahead), most)
        self._await_copies(0)
        for name, column in like.items():
            larger = np.empty((rows, *column.shape[1:]), column.dtype)
            if filled:
                larger[:filled] = self._columns[name][:filled]
            self._columns[name] = larger

    def _await_copies(self, unfinished: int) -> None:
        while len(self._copies) > unfinished:
            self._seconds += self._copies.pop(0).result()

    def _copy(self, places: dict[str, np.ndarray], columns: dict[str, Array], offset: int) -> float:
        start, workspaces = time.perf_counter(), workspaces_of(self._backend)
        workspace = workspaces.take()
        try:
            workspace.reserve(0, _STAGING_BYTES)
            for name, column in columns.items():
                place = places[name].reshape(-1).view(np.uint8)
                for first in range(0, column.nbytes, _STAGING_BYTES):
                    size = min(_STAGING_BYTES, column.nbytes - first)
                    workspace.stream.copy(address(workspace.host), address(column) + first, size)
                    workspace.stream.wait()
                    place[first : first + size] = workspace.host[:size]
        finally:
            workspaces.give_back(workspace)
        places["index"] += offset
        return time.perf_counter() - start
