"""A workspace is a stream with memory of its own.

All bridges of a device share a pool of them, so memory grows only with the number of calls at a time.
"""

import functools
from typing import Any
from weakref import WeakKeyDictionary

from sigmakin.api.arrays import Array
from sigmakin.backends.interface import Backend
from sigmakin.runtime.pipeline import Pipeline


class Workspace:
    """One launch uses it at a time, and it grows to the largest."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.stream = backend, backend.stream()
        self.device: Array = backend.empty(0)
        self.host = backend.host_buffer(0)
        # The launches that are prepared for this memory, by their size.
        self.prepared: WeakKeyDictionary[Pipeline, dict[Any, Any]] = WeakKeyDictionary()

    def reserve(self, device_bytes: int, host_bytes: int) -> None:
        if device_bytes > len(self.device):
            self.prepared.clear()
            self.device = self.backend.empty(0)  # the old memory goes back before the new is taken
            self.device = self.backend.to_device(self.backend.empty(1 << (device_bytes - 1).bit_length()))
        if host_bytes > len(self.host):
            self.prepared.clear()
            self.host = self.backend.host_buffer(1 << (host_bytes - 1).bit_length())


class WorkspacePool:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: list[Workspace] = []

    def take(self) -> Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return Workspace(self._backend)

    def give_back(self, workspace: Workspace) -> None:
        self._idle.append(workspace)


workspaces_of = functools.cache(WorkspacePool)
