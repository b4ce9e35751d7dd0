"""Cuts large batches into launches, merges small ones, and keeps two launches in flight."""

import contextlib
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import address
from sigmakin.counters import Counters
from sigmakin.errors import BatchError
from sigmakin.kernel.ir import GROUP
from sigmakin.results import Array, Evaluation, Sample, Summary
from sigmakin.runtime import validation
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.control import FAULTS_PER_ROW, NO_FAULT, Header, Segment, segment_word
from sigmakin.runtime.launch import COPIED, MOST_SEGMENTS, Lane, Launch, Shape, lanes_of
from sigmakin.runtime.tables import Tables
from sigmakin.runtime.unweighting import SAMPLE_COLUMNS

_MOST_ROWS, _MOST_COPIED_ROWS = 1 << 22, 1 << 17  # copies come in smaller pieces, to overlap with the kernels
_MERGED_ROWS = 1 << 13  # a larger batch keeps the device busy by itself
_LONGEST_LAUNCH = 0.03  # seconds: a light process never waits longer than this for a heavy one
_MOST_LAUNCHES = 128  # prepared, for one bridge
_RECORD_BYTES = sum(int(storage[1:]) // 8 for storage in SAMPLE_COLUMNS.values())


class _Piece(NamedTuple):
    batch: Batch
    start: int
    stop: int
    offset: int = 0  # of its segment within the launch


class _Part(NamedTuple):
    """What one piece of an unweighting returned."""

    integers: list[int]  # its segment of the control block
    reals: list[float]
    columns: dict[str, Array]


def _padded(rows: int) -> int:
    return -rows // GROUP * -GROUP


class Executor:
    def __init__(self, tables: Tables, counters: Counters) -> None:
        self._tables, self._counters, self._backend = tables, counters, tables.backend
        self._lanes, self._has_bus = lanes_of(tables.backend), tables.backend.arrays is not np
        self._limits: dict[Shape, int] = {}

    def run(self, batches: Sequence[Batch]) -> list[Evaluation | Sample | BatchError]:
        for batch in batches:
            shape = self._shape(batch)
            if not shape.unweight:
                arrays = self._backend.arrays if batch.resident else np
                results = shape.results(self._tables).items()
                batch.outputs = {
                    name: arrays.empty((batch.rows, *dtype.shape), dtype.base) for name, dtype in results
                }
            elif shape.finds_bound and batch.rows > self._limit(shape):
                self._find_bound(batch)
        self._execute(self._launches(batches))
        return [batch.error or self._result(batch) for batch in batches]

    def _find_bound(self, batch: Batch) -> None:
        """The largest weight of several launches takes a round of its own, whose matrix elements stay on
        the device.
        """
        batch.kept_me, batch.max_weight = self._backend.empty(8 * batch.rows), math.inf
        self._execute(self._launches([batch]))
        batch.max_weight = max((part.reals[Segment.LARGEST] for part in batch.pieces), default=0.0)
        batch.pieces, batch.is_evaluated = [], True

    @staticmethod
    def _shape(batch: Batch) -> Shape:
        request, narrow = batch.request, batch.arrays["momenta"].itemsize == 4
        unweight = request.verb == "unweight"
        finds_bound = unweight and batch.max_weight is None
        return Shape(
            unweight,
            frozenset(request.columns),
            narrow,
            request.amp2,
            finds_bound,
            batch.is_evaluated,
            batch.resident,
        )

    def _limit(self, shape: Shape) -> int:
        """The rows of the largest launch: a power of two, so that few sizes of launch are ever prepared."""
        if shape not in self._limits:
            backend, operations = (
                self._backend,
                max(evaluator.operations for evaluator in self._tables.summed),
            )
            by_memory = backend.workspace_bytes / sum(shape.row_bytes(self._tables).values())
            by_time = max(_LONGEST_LAUNCH * backend.operations_per_second / operations, 4 * GROUP)
            rows = min(_MOST_ROWS if shape.resident else _MOST_COPIED_ROWS, by_memory, by_time)
            self._limits[shape] = max(1 << int(math.log2(rows)), GROUP)
        return self._limits[shape]

    def _launches(self, batches: Sequence[Batch]) -> Iterator[tuple[Shape, list[_Piece]]]:
        small: dict[Shape, list[list[_Piece]]] = defaultdict(lambda: [[]])
        for batch in batches:
            shape = self._shape(batch)
            can_merge = len(batches) > 1 and batch.kept_me is None and not (batch.resident and self._has_bus)
            copied = shape._replace(resident=False)
            if can_merge and 0 < batch.rows <= min(_MERGED_ROWS, room := self._limit(copied)):
                pieces = small[copied][-1]
                offset = pieces[-1].offset + _padded(pieces[-1].stop) if pieces else 0
                if len(pieces) == MOST_SEGMENTS or offset + batch.rows > room:
                    small[copied].append(pieces := [])
                pieces.append(_Piece(batch, 0, batch.rows, offset if pieces else 0))
                continue
            limit = self._limit(shape)
            for start in itertools.takewhile(lambda _: batch.error is None, range(0, batch.rows, limit)):  # noqa: B023
                yield shape, [_Piece(batch, start, min(start + limit, batch.rows))]
        for shape, launches in small.items():
            yield from ((shape._replace(merged=len(pieces) > 1), pieces) for pieces in launches)

    def _execute(self, launches: Iterator[tuple[Shape, list[_Piece]]]) -> None:
        """Only copies gain from a second lane; two kernels at once would spoil each other's timing."""
        flying: deque[tuple[Lane, Launch, list[_Piece]]] = deque()
        with contextlib.ExitStack() as held:
            for shape, pieces in launches:
                if len(flying) >= (2 if self._has_bus and not shape.resident else 1):
                    lane = flying[0][0]
                    self._collect(*flying.popleft())
                else:
                    lane = held.enter_context(self._lanes.borrow())
                flying.append((lane, self._submit(lane, shape, pieces), pieces))
            while flying:
                self._collect(*flying.popleft())

    def _submit(self, lane: Lane, shape: Shape, pieces: list[_Piece]) -> Launch:
        rows = pieces[-1].offset + pieces[-1].stop - pieces[-1].start
        shape, prepared = (
            shape._replace(capacity=max(1 << (rows - 1).bit_length(), GROUP)),
            self._tables.launches,
        )
        key = id(lane), shape, self._tables.channels
        if (launch := prepared.get(key)) is None or launch.identity != lane.identity:
            if len(prepared) >= _MOST_LAUNCHES:
                prepared.clear()
            launch = prepared[key] = Launch(self._tables, shape, lane)
        self._describe(launch, launch.control(lane), pieces, rows)

        stream, given, uploaded = lane.stream, {}, 0
        if shape.resident:
            stream.follow_caller()
        stream.mark(0, "copy_in")
        for batch, start, stop, offset in pieces:
            for name, array in itertools.chain(
                batch.arrays.items(), batch.outputs.items() if shape.resident else ()
            ):
                size = array.nbytes // len(array)
                name = "narrow_momenta" if name == "momenta" and shape.narrow else name
                if shape.resident:
                    given[name] = address(array) + start * size
                else:
                    stream.copy(
                        launch.addresses[name] + offset * size,
                        address(array) + start * size,
                        (stop - start) * size,
                    )
                    uploaded += (stop - start) * size
            if batch.kept_me is not None:
                given["me"] = address(batch.kept_me) + 8 * start
        staged = () if shape.resident else pieces[0].batch.outputs.items()
        downloads = [(name, array.nbytes // len(array) * rows) for name, array in staged]
        launch.queue(given, downloads)
        if self._has_bus:
            self._counters.add_transfers(uploaded + launch.blank.nbytes, sum(size for _, size in downloads))
        return launch

    def _describe(self, launch: Launch, control: np.ndarray, pieces: list[_Piece], rows: int) -> None:
        control[:] = launch.blank
        control[: Header.STRIDE] = (
            rows,
            _padded(rows),
            4 * self._tables.layout.legs * rows,
            GROUP * len(pieces),
        )
        for number, (batch, start, stop, offset) in enumerate(pieces):
            first = segment_word(number, 0)
            fields = offset, stop - start, start, int(batch.request.first_event) + start, batch.seed
            control.view(np.uint64)[first : first + Segment.MAX_WEIGHT] = fields
            control.view(float)[first + Segment.MAX_WEIGHT] = (
                -1.0 if batch.max_weight is None else batch.max_weight
            )
            if number:
                control[launch.groups + offset // GROUP :] = number

    def _collect(self, lane: Lane, launch: Launch, pieces: list[_Piece]) -> None:
        stream, shape = lane.stream, launch.shape
        stream.wait()
        phases = {name: stream.seconds(number, number + 1) for number, name in enumerate(launch.phase_names)}
        if launch.takes_turns:
            phases |= {"copy_in": stream.seconds(0, COPIED), "queue": stream.seconds(COPIED, 1)}
        if shape.resident or not self._has_bus:  # nothing crossed a bus but the control block
            phases["layout"] += phases.pop("copy_in")
            phases["select" if shape.unweight else "layout"] += phases.pop("copy_out")
        report = launch.report(lane)
        words = report[: segment_word(len(pieces), 0)]
        all_integers, all_reals = words.tolist(), words.view(float).tolist()
        events, delivered = sum(piece.stop - piece.start for piece in pieces), 0
        for number, (batch, start, stop, offset) in enumerate(pieces):
            own = slice(segment_word(number, 0), segment_word(number + 1, 0))
            integers = all_integers[own]
            for name, seconds in phases.items():
                batch.phases[name] = batch.phases.get(name, 0) + seconds * (stop - start) / events
            if integers[Segment.FAULT] != NO_FAULT and batch.error is None:
                row, fault = divmod(integers[Segment.FAULT], FAULTS_PER_ROW)
                batch.error = self._explain(batch, start + row, fault)
            if shape.unweight:
                span = delivered, delivered + integers[Segment.ACCEPTED]
                delivered = span[1]
                columns = {
                    name: launch.result(lane, f"sample_{name}", *span).copy() for name in SAMPLE_COLUMNS
                }
                batch.pieces.append(_Part(integers, all_reals[own], columns))
            elif not shape.resident:
                for name, array in batch.outputs.items():
                    array[start:stop] = launch.result(lane, name, offset, offset + stop - start)
        if shape.unweight and shape.resident:
            stream.follow_caller()  # the lane's next user must not overwrite what is still being copied
            if self._has_bus:
                stream.wait()
        selected = {"select": phases.pop("select")} if shape.unweight else {}
        self._counters.add(phases, events)
        self._counters.add(selected, delivered)
        if self._has_bus:
            self._counters.add_transfers(
                to_host=report.nbytes + delivered * _RECORD_BYTES * (not shape.resident)
            )

    def _explain(self, batch: Batch, row: int, fault: int) -> BatchError:
        values = {
            name: self._backend.to_host(array[row : row + 1])[0] for name, array in batch.arrays.items()
        }
        return validation.explain(
            fault, row, values.pop("momenta"), values, self._tables.masses, self._tables.layout.incoming
        )

    def _result(self, batch: Batch) -> Evaluation | Sample:
        if batch.request.verb == "sequence":
            return Evaluation(**batch.outputs, phases=batch.phases)
        arrays, parts = self._backend.arrays if batch.resident else np, batch.pieces
        if len(parts) == 1:
            columns = parts[0].columns
        else:
            empty = {
                name: arrays.empty(0, dtype)
                for name, dtype in self._shape(batch).results(self._tables).items()
            }
            columns = {
                n: arrays.concatenate([empty[f"sample_{n}"], *(p.columns[n] for p in parts)])
                for n in SAMPLE_COLUMNS
            }
        counts = (
            sum(part.integers[field] for part in parts)
            for field in (Segment.ACCEPTED, Segment.OVERWEIGHT, Segment.ABNORMAL)
        )
        sums = (
            sum((part.reals[field] for part in parts), 0.0) for field in (Segment.SUM, Segment.SUM_OF_SQUARES)
        )
        largest = max((part.reals[Segment.LARGEST] for part in parts), default=0.0)
        summary = Summary(batch.rows, *counts, *sums, batch.max_weight or largest, largest, batch.seed)  # type: ignore[call-arg]
        momenta = batch.arrays["momenta"].take(columns["index"], axis=0).astype(np.float64, copy=False)
        return Sample(momenta=momenta, **columns, summary=summary, phases=batch.phases)
