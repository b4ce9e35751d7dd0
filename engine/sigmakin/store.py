"""Finds the compiler's products in memory or on disk, and compiles what is missing."""

import contextlib
import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from sigmakin import cache
from sigmakin.backends.interface import Target
from sigmakin.backends.library import cache_key, cached, compile_module, module_key
from sigmakin.compiler import (
    Compiled,
    CompiledDiagrams,
    Diagram,
    compile_diagrams,
    compile_process,
    list_diagrams,
)
from sigmakin.runtime.tables import glue
from sigmakin.spec import Resolved

Product = TypeVar("Product")
_MOST_RECENT = 16
_recent: OrderedDict[str, Any] = OrderedDict()
_lock = threading.Lock()


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """The compiler makes millions of objects and little garbage; scanning them would take a third of its
    time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _product(key: str, build: Callable[[], Product]) -> Product:
    with _lock:
        if key in _recent:
            _recent.move_to_end(key)
            return _recent[key]
    with _without_collector():
        product = cached(key, build)
    with _lock:
        _recent[key] = product
        while len(_recent) > _MOST_RECENT:
            _recent.popitem(last=False)
    return product


def _key(kind: str, resolved: Resolved, target: Target | None = None) -> str:
    return cache_key(kind, resolved.code_id, target)


def kernels(resolved: Resolved, target: Target) -> Compiled:
    return _product(_key("kernels", resolved, target), lambda: compile_process(resolved.source, target))


def diagram_kernels(resolved: Resolved, target: Target) -> CompiledDiagrams:
    return _product(
        _key("diagram kernels", resolved, target), lambda: compile_diagrams(resolved.source, target)
    )


def diagram_lists(resolved: Resolved) -> list[list[Diagram]]:
    return _product(_key("diagrams", resolved), lambda: list_diagrams(resolved.source))


def has_channels(resolved: Resolved) -> bool:
    return (resolved.spec.numbering or {}).get("channels") is not None


def precompile(resolved: Resolved, target: Target, diagrams: bool = False) -> None:
    """Fill the disk cache. No device is touched."""
    layout = kernels(resolved, target).layout
    compile_module(target, glue, layout.legs, layout.incoming)
    if diagrams or has_channels(resolved):
        diagram_lists(resolved)
        diagram_kernels(resolved, target)


def is_compiled(resolved: Resolved, target: Target, diagrams: bool = False) -> bool:
    keys = [_key("kernels", resolved, target)]
    if diagrams or has_channels(resolved):
        keys += [_key("diagrams", resolved), _key("diagram kernels", resolved, target)]
    if not all(key in _recent or cache.read(key) is not None for key in keys):
        return False
    layout = kernels(resolved, target).layout
    return cache.read(module_key(target, glue, layout.legs, layout.incoming)) is not None
