"""A process's kernels and index tables on one device. Bridges that differ only in parameters share them."""

import functools
import itertools
import json
import threading
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from sigmakin.amplitude.pattern import is_expansion
from sigmakin.backends.interface import Backend, Kernel
from sigmakin.backends.library import load_module
from sigmakin.compiler.programs import Program
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS, Products, units_of
from sigmakin.errors import ComplexityError
from sigmakin.numbering.channels import with_channels
from sigmakin.numbering.diagram_table import NO_DIAGRAM
from sigmakin.numbering.tables import Numbering, number_subprocesses
from sigmakin.observables import OBSERVABLE_OF, OUTPUTS, summed
from sigmakin.process.diagrams import MAX_LISTED_CHANNELS
from sigmakin.runtime.kernels.lookup import EMPTY, encode_lists, encode_slots
from sigmakin.runtime.kernels.module import batch_kernels
from sigmakin.runtime.pipeline import Table
from sigmakin.tasks.choice import encode_ranks

_BATCH_KERNEL_OPERATIONS = 600  # what a row costs on a CPU, where these kernels use no vector lanes
_MOST_EXPANSIONS = 16
_shared: LRUCache[Hashable, "LoadedCode"] = LRUCache(16)
_sharing = threading.Lock()


class LoadedProgram(NamedTuple):
    program: Program
    kernel: Kernel
    numbers: Table


def first_parts(resolved: Resolved) -> set[str]:
    """What a bridge needs from its start. A caller's own channels are checked at once."""
    has_channels = (resolved.spec.numbering or {}).get("channels") is not None
    return {summed.OBSERVABLE.name, *[CHANNEL_LISTS] * has_channels}


def loaded_code(resolved: Resolved, backend: Backend) -> "LoadedCode":
    key = backend, resolved.code_id, json.dumps(resolved.spec.numbering, sort_keys=True)
    with _sharing:
        code = _shared.get(key)
    if code is None:
        code = LoadedCode(resolved, backend)
        with _sharing:
            code = _shared.setdefault(key, code)
    return code


class LoadedCode:
    def __init__(self, resolved: Resolved, backend: Backend) -> None:
        self.backend, self._resolved = backend, resolved
        products = Products(resolved, backend.target)
        self._prepare(products, first_parts(resolved))
        self.structure = structure = products.structure()
        self.numberings = number_subprocesses(structure, resolved.spec.numbering)
        self.programs: dict[str, list[LoadedProgram]] = {}  # by observable, then by family
        self._parts: frozenset[str] = frozenset()
        self._loading = threading.Lock()
        self._tables: dict[Hashable, Table] = {}
        self.load(first_parts(resolved), products)
        self.operations = max(1, *(own.program.operations for own in self.programs[summed.OBSERVABLE.name]))
        library = load_module(backend, batch_kernels, structure.legs, structure.incoming)
        self.batch_kernels = {name: library.kernel(name, _BATCH_KERNEL_OPERATIONS) for name in library.names}
        self.subprocess_tables = {
            "family_of": self._upload(np.array([own.family for own in structure.subprocesses], np.int32)),
            "order": self._upload(np.array([own.order for own in structure.subprocesses], np.int32)),
        }

    def missing(self, parts: Collection[str]) -> frozenset[str]:
        return frozenset(parts) - self._parts

    def load(self, parts: Collection[str], products: Products | None = None) -> None:
        """Load these parts, compiling those that are not in the cache."""
        with self._loading:
            products = products or Products(self._resolved, self.backend.target)
            self._prepare(products, self.missing(parts))
            # The channels come first, since a caller's table that does not fit is found quickly.
            for part in sorted(self.missing(parts), key=lambda part: (part != CHANNEL_LISTS, part)):
                if part == CHANNEL_LISTS:
                    given = (self._resolved.spec.numbering or {}).get("channels")
                    self.numberings = with_channels(
                        self.numberings, self.structure, products.diagrams(), given
                    )
                else:
                    self.programs[part] = self._load_programs(products, part)
                self._parts |= {part}
            self._forget_expansions()

    def programs_of(self, part: str) -> list[LoadedProgram]:
        """An expansion that others have displaced meanwhile is loaded again."""
        while (programs := self.programs.get(part)) is None:
            self.load([part])
        return programs

    def check_listable(self) -> None:
        """Refuse to describe all channels at once if that would take gigabytes. Kernels may use them."""
        families = (family for unit in units_of(self._resolved) for family in unit.families)
        if (count := sum(family.channels * len(family.members) for family in families)) > MAX_LISTED_CHANNELS:
            raise ComplexityError(
                f"the subprocesses have {count} channels in all, and at most {MAX_LISTED_CHANNELS} can be "
                "listed; split the labels over several bridges"
            )

    def width(self, output: str) -> int:
        """The entries of an output for one event: those of the subprocess that has most."""
        axis = OUTPUTS[output].axis
        return max(map(axis.size, self.numberings)) if axis else 1

    def entry_lists(self, output: str) -> Table:
        """For each subprocess, the entries that its kernel writes."""
        return self._table(("lists", output), lambda: encode_lists(self._entries(output)))

    def entry_ranks(self, output: str) -> Table:
        """The same, for a kernel that chooses among its own terms."""
        return self._table(("ranks", output), lambda: encode_ranks(self._entries(output)))

    def entry_slots(self, output: str, observable: str | None = None) -> Table:
        """For each subprocess and each index of the output, the slot in its own observable or in this one."""
        return self._table(
            ("slots", output, observable),
            lambda: encode_slots(self._entries(output, observable), self.width(output)),
        )

    def channel_flow_lists(self) -> Table:
        """For each subprocess and each channel, the entries of `flow_me` that the channel allows."""

        def build() -> np.ndarray:
            width, empty = self.width("amp2"), np.empty(0, np.int32)
            known: dict[Hashable, list[np.ndarray]] = {}  # flavours make no difference to the flows
            keys = [(own.family, own.order) for own in self.structure.subprocesses]
            for key, tables, entries in zip(keys, self.numberings, self._entries("flow_me"), strict=True):
                if key not in known:
                    slot_of = dict(entries.tolist())
                    pairs = ([(flow, slot_of[flow]) for flow in each.color_flows] for each in tables.channels)
                    known[key] = [np.array(own, np.int32) for own in pairs]
                    known[key] += [empty] * (width - len(tables.channels))
            return encode_lists([own for key in keys for own in known[key]])

        return self._table("channel flows", build)

    def helicity_numbers(self) -> Table:
        """For each subprocess and each row of its `helicities`, the place of that among its family's."""

        @functools.cache
        def rows(family: int, tables: Numbering) -> np.ndarray:
            labels = list(
                itertools.product(*(leg.helicities for leg in self.structure.families[family].legs))
            )
            places = np.full(
                len(tables.helicities), len(labels)
            )  # for a row that is listed, but has no state
            places[[tables.helicity_index[label] for label in labels]] = range(len(labels))
            return np.column_stack([range(len(places)), places])

        def build() -> np.ndarray:
            families = (own.family for own in self.structure.subprocesses)
            return encode_slots(list(map(rows, families, self.numberings)), self.width("helicity_me"))

        return self._table("helicity numbers", build)

    def valid_indices(self, table: str) -> Table:
        """For each subprocess and each index into the table of that name, 0 if a batch may name it."""

        def rows(tables: Numbering) -> np.ndarray:
            if table == "helicities":
                return np.arange(len(tables.helicities))
            if table == "spin_legs":
                return np.array(tables.spin_legs, int)
            return np.sort([row for diagram, row in tables.channel_index.items() if diagram != NO_DIAGRAM])

        def build() -> np.ndarray:
            valid = [np.column_stack([own, 0 * own]) for own in map(rows, self.numberings)]
            return encode_slots(valid, 1 + max(int(own.max(initial=EMPTY)) for own in valid))

        return self._table(("valid", table), build)

    def _forget_expansions(self) -> None:
        """There is no end to the lists of parameters that callers can name."""
        for part in list(filter(is_expansion, self.programs))[:-_MOST_EXPANSIONS]:
            self._parts -= {part}
            del self.programs[part]

    def _prepare(self, products: Products, parts: Collection[str]) -> None:
        """Compile the parts in one go, unless the caller's tables are to be checked before the long work."""
        if not (self._resolved.spec.numbering and summed.OBSERVABLE.name in parts):
            products.prepare(parts)

    def _entries(self, output: str, observable: str | None = None) -> list[np.ndarray]:
        """For each subprocess, rows of (index in the caller's table, the kernel's slot), sorted by index."""
        axis, programs = OUTPUTS[output].axis, self.programs[observable or OBSERVABLE_OF[output]]
        known: dict[Numbering, np.ndarray] = {}
        for own, tables in zip(self.structure.subprocesses, self.numberings, strict=True):
            if tables not in known:
                entries = (entry for entry in programs[own.family].program.entries if entry.output == output)
                pairs = sorted((axis.position(tables, e.label) if axis else 0, e.slot) for e in entries)
                known[tables] = np.array(pairs, np.int32).reshape(-1, 2)
        return [known[tables] for tables in self.numberings]

    def _load_programs(self, products: Products, observable: str) -> list[LoadedProgram]:
        loaded = {}
        for families, (binary, programs) in products.kernels(observable):
            library = self.backend.load(binary)
            for family, own in zip(families, programs, strict=True):
                kernel = library.kernel(own.kernel, own.operations, own.table)
                loaded[family] = LoadedProgram(own, kernel, self._upload(own.numbers))
        return [loaded[family] for family in sorted(loaded)]

    def _table(self, key: Hashable, build: Callable[[], np.ndarray]) -> Table:
        if key not in self._tables:
            self._tables.setdefault(key, self._upload(build()))
        return self._tables[key]

    def _upload(self, array: np.ndarray) -> Table:
        return Table.upload(array, self.backend)
