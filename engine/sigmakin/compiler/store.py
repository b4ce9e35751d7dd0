"""Finds the compiler's products in memory or on disk, and compiles what is missing."""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from cachetools import LRUCache

from sigmakin import cache
from sigmakin.backends.interface import Target
from sigmakin.backends.library import cache_key, cached
from sigmakin.compiler.driver import Compilation, CompiledObservable
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin.observables import OBSERVABLES
from sigmakin.process.structure import Diagram, ProcessStructure

# A *part* of a bridge is compiled on its first use: the kernels of an observable, or the list of channels.
CHANNEL_LISTS = "channels"
_STRUCTURE = "structure"

Compiled = TypeVar("Compiled")
_recent: LRUCache[str, Any] = LRUCache(32)  # the parts of about ten bridges
_lock = threading.Lock()


class Products:
    """The structure, the diagrams and the kernels of one process.

    Whatever is asked of one object comes from one `Compilation`, which is large. So do not keep the object.
    """

    def __init__(self, resolved: Resolved, target: Target) -> None:
        self._resolved, self._target = resolved, target

    def structure(self) -> ProcessStructure:
        return self._get(_STRUCTURE, lambda: self._compilation.structure)

    def diagrams(self) -> list[list[Diagram]]:
        return self._get(CHANNEL_LISTS, lambda: self._compilation.diagrams())

    def kernels(self, observable: str) -> CompiledObservable:
        return self._get(observable, lambda: self._compilation.compile(OBSERVABLES[observable], self._target))

    def has(self, part: str = _STRUCTURE) -> bool:
        """Whether the part can be had without compiling."""
        key = self._key(part)
        return key in _recent or cache.read(key) is not None

    @cached_property
    def _compilation(self) -> Compilation:
        return Compilation(self._resolved.source, self.structure() if self.has() else None)

    def _key(self, part: str) -> str:
        if part not in (*OBSERVABLES, CHANNEL_LISTS, _STRUCTURE):
            raise InputError(
                f"unknown part {part!r}; the parts are {', '.join(OBSERVABLES)}, {CHANNEL_LISTS}"
            )
        return cache_key(part, self._resolved.code_id, self._target if part in OBSERVABLES else None)

    def _get(self, part: str, build: Callable[[], Compiled]) -> Compiled:
        key = self._key(part)
        with _lock:
            product = _recent.get(key)
        if product is None:
            with without_garbage_collection():
                product = cached(key, build)
            with _lock:
                _recent[key] = product
        return product


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects and little garbage. Scanning them takes a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
