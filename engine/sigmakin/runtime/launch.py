"""One launch: the buffers and the order of kernels for one shape of batch."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import Backend, Kernel, address
from sigmakin.kernel.ir import GROUP
from sigmakin.results import INDEX_COLUMNS, Array
from sigmakin.runtime.control import NO_FAULT, Header, Segment, segment_word
from sigmakin.runtime.tables import Evaluator, Tables
from sigmakin.runtime.unweighting import SAMPLE_COLUMNS
from sigmakin.runtime.validation import TOLERANCES

MOST_SEGMENTS = 64
COPIED = -1  # the mark between the copies and the wait for a turn; the others count the phases
_FILLS_DEVICE = 5e-4  # seconds: a longer launch gains nothing from running beside another
_DTYPES: dict[str, np.dtype] = {
    "f64": np.dtype(np.float64),
    "i64": np.dtype(np.int64),
    "i32": np.dtype(np.int32),
}
_SELECTED = {"rndhel": "helicity_index", "rndcol": "color_index", "rnddiagram": "diagram_index"}


class Shape(NamedTuple):
    """Batches of one shape can share a launch."""

    unweight: bool
    columns: frozenset[str]
    narrow: bool  # float32 momenta
    amp2: bool
    finds_bound: bool
    is_evaluated: bool  # `me` is there already
    resident: bool
    merged: bool = False
    capacity: int = 0

    @property
    def squares_diagrams(self) -> bool:
        return (
            self.amp2 or "channel" in self.columns or "rnddiagram" in self.columns
        ) and not self.is_evaluated

    @property
    def selects(self) -> bool:
        return self.unweight or "rndhel" in self.columns or "rndcol" in self.columns

    def results(self, tables: Tables) -> dict[str, np.dtype]:
        """The type of one row of each result."""
        if self.unweight:
            return {f"sample_{name}": _DTYPES[storage] for name, storage in SAMPLE_COLUMNS.items()}
        selected = {name: _DTYPES["i32"] for column, name in _SELECTED.items() if column in self.columns}
        return {
            "me": _DTYPES["f64"],
            **selected,
            **({"amp2": np.dtype((float, (tables.channels,)))} if self.amp2 else {}),
        }

    def row_bytes(self, tables: Tables) -> dict[str, int]:
        """Of each buffer on the device."""
        components = 4 * tables.layout.legs
        evaluators = (tables.resolved if self.selects else []) + (
            tables.diagrams if self.squares_diagrams else []
        )
        sizes = {
            "me": 8,
            "strong_squared": 8,
            "family": 4,
            "lists": 4 * len(tables.summed),
            **dict.fromkeys(_SELECTED.values(), 4),
        }
        sizes["shares"] = 8 * max((evaluator.outputs for evaluator in evaluators), default=0)
        if self.narrow or not self.resident:
            sizes["momenta"] = 8 * components
        if not self.resident:
            sizes |= {name: 4 if name in INDEX_COLUMNS else 8 for name in sorted(self.columns)}
            sizes |= {"narrow_momenta": 4 * components * self.narrow}
        if self.unweight:
            sizes |= {"rank": 4, "accepted_rows": 4, "group_counts": 1, "group_sums": 1, "group_offsets": 1}
        if self.resident == self.unweight:  # the others go to the host, or straight into the caller's result
            sizes |= {name: dtype.itemsize for name, dtype in self.results(tables).items()}
        return {name: size for name, size in sizes.items() if size}


class Lane:
    """A stream with memory of its own. One launch uses it at a time, and it grows to the largest."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.stream = backend, backend.stream()
        self.device: Array = backend.empty(0)
        self.host = backend.host_buffer(0)

    def reserve(self, device_bytes: int, host_bytes: int) -> None:
        if device_bytes > len(self.device):
            self.device = self.backend.empty(0)  # the old memory goes back before the new is taken
            self.device = self.backend.to_device(self.backend.empty(1 << (device_bytes - 1).bit_length()))
        if host_bytes > len(self.host):
            self.host = self.backend.host_buffer(1 << (host_bytes - 1).bit_length())

    @property
    def identity(self) -> tuple[int, ...]:
        return id(self), address(self.device), len(self.device), address(self.host), len(self.host)


class Lanes:
    """All bridges of a device share its lanes, so memory grows with the concurrent calls only."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._idle: list[Lane] = []

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Lane]:
        with self._lock:
            lane = self._idle.pop() if self._idle else Lane(self._backend)
        try:
            yield lane
        except BaseException:
            lane.stream.wait()  # queued work may still name the caller's arrays
            raise
        finally:
            self._idle.append(lane)


lanes_of = functools.cache(Lanes)


def _offsets(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = itertools.accumulate((-size // 256 * -256 for size in sizes.values()), initial=0)
    return dict(zip(sizes, starts, strict=True)), total


class _Call(NamedTuple):
    kernel: Kernel
    count_word: int  # a word of the control block
    bound: int
    renamed: Mapping[str, str | int]  # buffers that take another's address, or a given one


class Launch:
    """Valid until its lane grows.

    The control block holds the header, the segments, two counts for each family, and each group's segment.
    """

    def __init__(self, tables: Tables, shape: Shape, lane: Lane) -> None:
        self.shape, self.stream, self.uses = shape, lane.stream, 0
        operations = shape.capacity * max(evaluator.operations for evaluator in tables.summed)
        self.takes_turns = operations / lane.backend.operations_per_second > _FILLS_DEVICE
        self._replay: Callable[[], None] | None = None
        self._counts = segment_word(MOST_SEGMENTS if shape.merged else 1, 0)
        self.groups = self._counts + 2 * len(tables.summed)
        words = self.groups + shape.merged * shape.capacity // GROUP
        results = shape.results(tables)
        rows = {name: size * shape.capacity for name, size in shape.row_bytes(tables).items()}
        on_device, device_bytes = _offsets({"control": 8 * words, **rows})
        staged = (
            {}
            if shape.resident
            else {name: dtype.itemsize * shape.capacity for name, dtype in results.items()}
        )
        on_host, host_bytes = _offsets({"control": 8 * words, "report": 8 * self._counts, **staged})
        lane.reserve(device_bytes, host_bytes)
        self.identity = lane.identity

        self.addresses = tables.addresses | {
            name: address(lane.device) + start for name, start in on_device.items()
        }
        self._host = {name: address(lane.host) + start for name, start in on_host.items()}
        self._on_host, self._on_device, self._results, self._words = on_host, on_device, results, words
        self.addresses["control_reals"] = self.addresses["control"]
        self.addresses["stride"] = self._word(Header.STRIDE)
        if shape.merged:
            self.addresses["segment_of_group"] = self._word(self.groups)
        if shape.unweight:
            self.addresses |= {name: self._host[name] for name in staged}

        self.blank = np.zeros(words, np.int64)
        self.blank[[Header.STRIDE, Header.SUBPROCESSES, Header.CHANNELS]] = (
            shape.capacity,
            len(tables.masses),
            tables.channels,
        )
        self.blank.view(float)[Header.TOLERANCE] = TOLERANCES["float32" if shape.narrow else "float64"]
        self.blank.view(float)[Header.STRONG_SQUARED] = tables.strong_squared
        self.blank[segment_word(0, Segment.FAULT) : self._counts : len(Segment)] = NO_FAULT
        self._phases = [(name, calls) for name, calls in self._plan(tables) if calls or name == "copy_out"]
        self.phase_names = ["copy_in", *(name for name, _ in self._phases)]

    def _word(self, number: int) -> int:
        return self.addresses["control"] + 8 * number

    def control(self, lane: Lane) -> np.ndarray:
        return lane.host[: 8 * self._words].view(np.int64)

    def report(self, lane: Lane) -> np.ndarray:
        return lane.host[self._on_host["report"] :][: 8 * self._counts].view(np.int64)

    def result(self, lane: Lane, name: str, start: int, stop: int) -> Array:
        """A view, valid while the lane is held."""
        memory, offsets = (
            (lane.device, self._on_device) if self.shape.resident else (lane.host, self._on_host)
        )
        dtype = self._results[name]
        view = memory[offsets[name] + start * dtype.itemsize : offsets[name] + stop * dtype.itemsize].view(
            dtype.base
        )
        return view.reshape(-1, *dtype.shape) if dtype.shape else view

    def _plan(self, tables: Tables) -> list[tuple[str, list[_Call]]]:
        shape, capacity, families = self.shape, self.shape.capacity, len(tables.summed)

        def glue(
            name: str, count: int = Header.ROWS, bound: int = capacity, **renamed: str | int
        ) -> list[_Call]:
            return [_Call(tables.glue(name), count, bound, renamed)]

        def evaluate(
            evaluators: list[Evaluator], out: str, counts: int | None, count: int, rows: str | int
        ) -> list[_Call]:
            """Each family takes its own list, or else the only family takes `rows`."""
            lists = self.addresses["lists"]
            return [
                _Call(kernel, count, capacity, {**own, "out": out, "rows": rows})
                if counts is None
                else _Call(
                    kernel,
                    counts + n,
                    capacity,
                    {**own, "out": out, "rows": lists + 4 * capacity * n},
                )
                for n, (kernel, own, _, _) in enumerate(evaluators)
            ]

        counts = self._counts if len(tables.masses) > 1 or shape.merged or "weight" in shape.columns else None
        layout = glue("widen", Header.COMPONENTS, 4 * tables.layout.legs * capacity) * shape.narrow
        layout += glue("prepare", Header.PADDED_ROWS)
        if counts is not None and not shape.is_evaluated:
            layout += glue("enlist", counts=self._word(counts))
        diagrams = evaluate(tables.diagrams, "shares", counts, Header.ROWS, 0) + glue("enhance")
        diagrams *= shape.squares_diagrams
        summed = evaluate(tables.summed, "me", counts, Header.ROWS, 0) * (not shape.is_evaluated)
        if not shape.unweight:
            resolved = evaluate(tables.resolved, "shares", counts, Header.ROWS, 0) + glue(
                "choose", summed="me"
            )
            return [
                ("layout", layout),
                ("sigma_kin", (resolved if shape.selects else summed) + diagrams),
                ("copy_out", []),
            ]

        segments = (MOST_SEGMENTS if shape.merged else 1) * GROUP
        accept = glue("accept", Header.PADDED_ROWS) + glue("summarize", Header.SEGMENT_INDICES, segments)
        counts = self._counts + families if families > 1 else None
        select = (
            []
            if counts is None
            else glue("enlist", Header.ACCEPTED, counts=self._word(counts), chosen="accepted_rows")
        )
        select += evaluate(tables.resolved, "shares", counts, Header.ACCEPTED, "accepted_rows")
        return [
            ("layout", layout),
            ("sigma_kin", summed + diagrams),
            ("unweight", accept * (1 + shape.finds_bound) + glue("compact", chosen="accepted_rows")),
            ("select", select + glue("choose", Header.ACCEPTED, chosen="accepted_rows")),
            ("copy_out", glue("deliver", Header.ACCEPTED, chosen="accepted_rows")),
        ]

    def queue(self, given: Mapping[str, int], downloads: list[tuple[str, int]]) -> None:
        """After the inputs' copies. `given` replaces buffers; `downloads` are results, with their bytes."""
        self.uses += 1
        if self.takes_turns:
            self.stream.mark(COPIED)
        with self.stream.in_turn() if self.takes_turns else contextlib.nullcontext():
            if given or self.uses == 1:
                self._queue({**self.addresses, **given})
            else:
                self._replay = self._replay or self.stream.record(
                    functools.partial(self._queue, self.addresses)
                )
                self._replay()
        for name, size in downloads:
            self.stream.copy(self._host[name], self.addresses[name], size)
        if downloads:
            self.stream.mark(len(self.phase_names))

    def _queue(self, addresses: Mapping[str, int]) -> None:
        stream = self.stream
        stream.copy(addresses["control"], self._host["control"], 8 * self._words)
        for number, (phase, calls) in enumerate(self._phases, start=1):
            stream.mark(number, phase)
            for kernel, count, bound, renamed in calls:
                own = {
                    name: addresses[source] if isinstance(source, str) else source
                    for name, source in renamed.items()
                }
                stream.launch(kernel, self._word(count), bound, {**addresses, **own})
        stream.copy(self._host["report"], addresses["control"], 8 * self._counts)
        stream.mark(len(self.phase_names))
