"""Finds the compiler's products in memory or on disk, and compiles what is missing.

The disk holds a *piece* for each part of each unit, so a compilation that was interrupted goes on from the
units that it had finished.
"""

import contextlib
import functools
import gc
import logging
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from sigmakin import cache
from sigmakin.amplitude.pattern import Pattern, is_expansion
from sigmakin.backends.interface import Target
from sigmakin.backends.library import cache_key, cached, stored
from sigmakin.compiler.driver import Compilation, CompiledObservable, Source, UnitStructure, whole_structure
from sigmakin.compiler.outline import Unit
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.workers import Job, available_cores, run_jobs
from sigmakin.errors import InputError
from sigmakin.observables import OBSERVABLES
from sigmakin.process.diagrams import check_channel_count
from sigmakin.process.structure import FamilyDiagrams, ProcessStructure

# A *part* of a bridge is compiled on its first use: the kernels of an observable or of an expansion in
# parameters, or the list of channels.
CHANNEL_LISTS = "channels"
STRUCTURE = "structure"

Compiled = TypeVar("Compiled")
_recent: LRUCache[str, Any] = LRUCache(48)  # the parts of about ten bridges
_lock = threading.Lock()
_logger = logging.getLogger("sigmakin")


class UnitKernels(NamedTuple):
    families: list[int]
    compiled: CompiledObservable


def units_of(resolved: Resolved) -> list[Unit]:
    key = _units_key(resolved)
    return _remembered(key, lambda: cached(key, resolved.source.units))


def _units_key(resolved: Resolved) -> str:
    return cache_key("units", resolved.trees_id)


class Products:
    """The structure, the diagrams and the kernels of one process.

    Whatever is asked of one object for a small process comes from one `Compilation`, which is large. So do
    not keep the object.
    """

    def __init__(self, resolved: Resolved, target: Target) -> None:
        self._resolved, self._target = resolved, target
        self._pieces: dict[tuple[str, int], Any] = {}  # by part and unit

    @functools.cached_property
    def _units(self) -> list[Unit]:
        return units_of(self._resolved)

    def structure(self) -> ProcessStructure:
        return self._whole(STRUCTURE, lambda pieces: whole_structure(self._resolved.source, pieces))

    def diagrams(self) -> list[FamilyDiagrams]:
        """For each family."""

        def in_order(pieces: list[list[FamilyDiagrams]]) -> list[FamilyDiagrams]:
            found = {
                number: diagrams
                for unit, piece in zip(self._units, pieces, strict=True)
                for number, diagrams in zip(unit.numbers, piece, strict=True)
            }
            return [found[number] for number in sorted(found)]

        return self._whole(CHANNEL_LISTS, in_order)

    def kernels(self, observable: str) -> list[UnitKernels]:
        numbers = [unit.numbers for unit in self._units]
        return self._whole(observable, lambda pieces: list(map(UnitKernels, numbers, pieces)))

    def has(self, part: str = STRUCTURE) -> bool:
        """Whether the part can be had without compiling."""
        if self._key(part) in _recent:
            return True
        key = _units_key(self._resolved)
        has_units = key in _recent or cache.read(key) is not None
        return has_units and all(self._is_stored(part, unit) for unit in range(len(self._units)))

    def prepare(self, parts: Collection[str], cores: int | None = None) -> None:
        """Compile these parts in one go, so that they share each unit's amplitudes.

        The units of a large process are compiled on so many cores, by default on all that are available.
        """
        wanted = {*parts, *[STRUCTURE] * any(_has_kernels(part) for part in parts)}
        wanted = {part for part in wanted if self._key(part) not in _recent}
        if CHANNEL_LISTS in wanted:
            check_channel_count(max(unit.most_channels for unit in self._units))
        cores = cores or available_cores()
        orders = self._orders(wanted, cores)
        if len(self._units) == 1 and len(orders) <= 1:
            return  # the parts are compiled as they are asked for, and `_compilation` shares the work
        results = run_jobs([self._job(*order) for order in orders], cores)
        with without_garbage_collection(), contextlib.closing(results):
            for count, (position, pieces) in enumerate(results, start=1):
                for part in pieces:
                    self._piece(part, orders[position][0], functools.partial(pieces.get, part))
                _logger.info("%s: %d of %d jobs are compiled", self._resolved.process, count, len(orders))

    def _orders(self, parts: Collection[str], cores: int) -> list[tuple[int, list[str]]]:
        """The unit and the parts of each job that is needed."""
        missing = {
            number: own
            for number in range(len(self._units))
            if (own := sorted(part for part in parts if not self._is_stored(part, number)))
        }
        fair_share = sum(self._units[number].effort for number in missing) / cores
        orders = []
        for number, own in missing.items():
            unit = self._units[number]
            is_whole = unit.is_small or unit.effort <= fair_share
            orders += [(number, some) for some in ([own] if is_whole else _apart(own))]
        return orders

    def _key(self, part: str) -> str:
        """Of the whole part, in memory."""
        if not _has_kernels(part) and part not in (CHANNEL_LISTS, STRUCTURE):
            raise InputError(
                f"unknown part {part!r}; the parts are {', '.join(OBSERVABLES)}, {CHANNEL_LISTS}"
            )
        return cache_key(part, self._resolved.code_id, self._target if _has_kernels(part) else None)

    def _piece_key(self, part: str, unit: int) -> str:
        """It covers only what the piece depends on, so both conventions of widths may share it."""
        source = self._resolved.source
        has_widths = part != CHANNEL_LISTS and self._units[unit].has_t_channel_width
        machine = (self._target, source.precision.real) if _has_kernels(part) else None
        families = self._units[unit].numbers
        return cache_key(part, self._resolved.trees_id, families, has_widths and source.widths, machine)

    def _is_stored(self, part: str, unit: int) -> bool:
        return (part, unit) in self._pieces or cache.read(self._piece_key(part, unit)) is not None

    def _whole(self, part: str, assemble: Callable[[list[Any]], Compiled]) -> Compiled:
        def build() -> Compiled:
            self.prepare([part])
            return assemble([self._piece(part, unit) for unit in range(len(self._units))])

        return _remembered(self._key(part), build)

    def _piece(self, part: str, unit: int, build: Callable[[], Any] | None = None) -> Any:
        def compile_here() -> Any:
            compilation = self._compilation if len(self._units) == 1 else Compilation(*self._inputs(unit))
            return _make(compilation, part, self._target)

        if (part, unit) not in self._pieces:
            self._pieces[part, unit] = cached(self._piece_key(part, unit), build or compile_here)
        return self._pieces[part, unit]

    @functools.cached_property
    def _compilation(self) -> Compilation:
        return Compilation(*self._inputs(0))

    def _inputs(self, unit: int) -> tuple[Source, Unit, UnitStructure | None]:
        return self._resolved.source, self._units[unit], stored(self._piece_key(STRUCTURE, unit))

    def _job(self, unit: int, parts: Sequence[str]) -> Job[dict[str, Any]]:
        work = functools.partial(_make_all, *self._inputs(unit), parts, self._target)
        return Job(work, self._units[unit].memory)


def _has_kernels(part: str) -> bool:
    return part in OBSERVABLES or is_expansion(part)


def _apart(parts: Sequence[str]) -> list[list[str]]:
    """The jobs of a unit that the other cores would wait for. Each repeats some work, but they end sooner."""
    shared = [part for part in parts if part == STRUCTURE]  # it comes with any observable's amplitudes
    jobs = [[part, *shared * (_has_kernels(part))] for part in parts if part != STRUCTURE]
    return jobs if any(_has_kernels(part) for part in parts) else [list(parts)]


def _make_all(
    source: Source, unit: Unit, known: UnitStructure | None, parts: Sequence[str], target: Target
) -> dict[str, Any]:
    compilation = Compilation(source, unit, known)
    return {part: _make(compilation, part, target) for part in parts}


def _make(compilation: Compilation, part: str, target: Target) -> Any:
    if _has_kernels(part):
        return compilation.compile(OBSERVABLES.get(part) or Pattern.of_part(part), target)
    return compilation.structure if part == STRUCTURE else compilation.diagrams()


def _remembered(key: str, build: Callable[[], Compiled]) -> Compiled:
    with _lock:
        product = _recent.get(key)
    if product is None:
        with without_garbage_collection():
            product = build()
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
