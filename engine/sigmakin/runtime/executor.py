"""Cuts large batches into launches, merges small ones, and keeps two launches in flight."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sigmakin.counters import Counters
from sigmakin.errors import BatchError
from sigmakin.kernel.ir import GROUP
from sigmakin.results import Array, Evaluation, Sample, Summary
from sigmakin.runtime.batch import Batch, Part, Piece
from sigmakin.runtime.kernels import validation
from sigmakin.runtime.kernels.control import FAULTS_PER_ROW, NO_FAULT, Report
from sigmakin.runtime.launch import Launch, padded
from sigmakin.runtime.shape import MOST_SEGMENTS, Shape
from sigmakin.runtime.tables import Tables
from sigmakin.runtime.workspace import Workspace, workspaces_of

_MOST_ROWS, _MOST_COPIED_ROWS = 1 << 22, 1 << 17  # copies come in smaller pieces, to overlap with the kernels
_MERGED_ROWS = 1 << 13  # a larger batch keeps the device busy by itself
_LONGEST_LAUNCH = 0.03  # seconds: a light process never waits much longer than this for a heavy one
_MOST_PREPARED = 64  # launches for one bridge and workspace


class Executor:
    def __init__(self, tables: Tables, counters: Counters) -> None:
        self._tables, self._counters, self._backend = tables, counters, tables.backend
        self._workspaces, self._has_bus = workspaces_of(tables.backend), tables.backend.arrays is not np
        self._limits: dict[Shape, int] = {}

    def run(self, batches: Sequence[Batch]) -> list[Evaluation | Sample | BatchError]:
        for batch in batches:
            if not batch.shape.unweight:
                batch.outputs = self._empty_results(batch, batch.rows)
            elif batch.shape.finds_bound and batch.rows > self._limit(batch.shape):
                self._find_bound(batch)
        self._execute(self._launches(batches))
        return [batch.error or self._result(batch) for batch in batches]

    def _empty_results(self, batch: Batch, rows: int) -> dict[str, Array]:
        arrays, results = (
            self._backend.arrays if batch.shape.resident else np,
            batch.shape.results(self._tables),
        )
        return {
            name.removeprefix("sample_"): arrays.empty((rows, *t.shape), t.base)
            for name, t in results.items()
        }

    def _find_bound(self, batch: Batch) -> None:
        """The largest weight of several launches takes a round of its own, whose `me` stays on the device."""
        batch.kept_me = self._backend.to_device(self._backend.empty(8 * batch.rows))
        batch.max_weight = math.inf
        batch.shape = batch.shape._replace(finds_bound=False)
        self._execute(self._launches([batch]))
        batch.max_weight = max(part.report.largest for part in batch.parts)
        batch.parts, batch.shape = [], batch.shape._replace(is_evaluated=True)

    def _limit(self, shape: Shape) -> int:
        """The rows of the largest launch: a power of two, so that few sizes of launch are ever prepared."""
        if shape not in self._limits:
            operations = _LONGEST_LAUNCH * self._backend.operations_per_second
            by_time = max(operations / self._tables.operations, 4 * GROUP)
            by_memory = self._backend.workspace_bytes / sum(shape.row_bytes(self._tables).values())
            rows = min(_MOST_ROWS if shape.resident else _MOST_COPIED_ROWS, by_memory, by_time)
            self._limits[shape] = max(1 << int(math.log2(rows)), GROUP)
        return self._limits[shape]

    def _launches(self, batches: Sequence[Batch]) -> Iterator[tuple[Shape, list[Piece]]]:
        merging: dict[Shape, list[Piece]] = {}
        for batch in batches:
            shape = batch.shape
            if len(batches) > 1 and batch.kept_me is None and not (shape.resident and self._has_bus):
                copied = shape._replace(resident=False) if shape.resident else shape
                if 0 < batch.rows <= min(_MERGED_ROWS, room := self._limit(copied)):
                    pieces = merging.setdefault(copied, [])
                    offset = pieces[-1].offset + padded(pieces[-1].stop) if pieces else 0
                    if len(pieces) == MOST_SEGMENTS or offset + batch.rows > room:
                        yield copied, pieces
                        merging[copied], offset = [], 0
                    merging[copied].append(Piece(batch, 0, batch.rows, offset))
                    continue
            for start in range(0, batch.rows, limit := self._limit(shape)):
                if batch.error is None:
                    yield shape, [Piece(batch, start, min(start + limit, batch.rows))]
        yield from merging.items()

    def _execute(self, launches: Iterable[tuple[Shape, list[Piece]]]) -> None:
        """A second workspace lets one launch's copies overlap with another's kernels."""
        flying: deque[tuple[Workspace, Launch, list[Piece]]] = deque()
        held: list[Workspace] = []
        try:
            for shape, pieces in launches:
                if len(flying) >= (2 if self._has_bus and not shape.resident else 1):
                    workspace = flying[0][0]
                    self._collect(*flying.popleft())
                else:
                    held.append(workspace := self._workspaces.take())
                flying.append((workspace, self._submit(workspace, shape, pieces), pieces))
            while flying:
                self._collect(*flying.popleft())
        except BaseException:
            for workspace in held:
                workspace.stream.wait()  # queued work may still name the caller's arrays
            raise
        finally:
            for workspace in held:
                self._workspaces.give_back(workspace)

    def _submit(self, workspace: Workspace, shape: Shape, pieces: list[Piece]) -> Launch:
        tables, rows = self._tables, pieces[-1].offset + pieces[-1].stop - pieces[-1].start
        size = max(1 << (rows - 1).bit_length(), GROUP), len(pieces) > 1
        if (launch := workspace.prepared.get(tables, {}).get(key := (shape, size, tables.channels))) is None:
            launch = Launch(tables, shape, *size, workspace)
            if len(prepared := workspace.prepared.setdefault(tables, {})) >= _MOST_PREPARED:
                prepared.clear()
            prepared[key] = launch
        sent = launch.submit(pieces, rows)
        if self._has_bus:
            self._counters.add_transfers(to_device=sent)
        return launch

    def _collect(self, workspace: Workspace, launch: Launch, pieces: list[Piece]) -> None:
        shape, events, delivered = launch.shape, sum(piece.stop - piece.start for piece in pieces), 0
        phases = launch.finish()
        for (batch, start, stop, offset), report in zip(pieces, launch.reports(len(pieces)), strict=True):
            share, before = (stop - start) / events, batch.phases
            batch.phases = before | {
                name: before.get(name, 0) + seconds * share for name, seconds in phases.items()
            }
            if report.fault != NO_FAULT and batch.error is None:
                batch.error = self._explain(
                    batch, *divmod(start * FAULTS_PER_ROW + report.fault, FAULTS_PER_ROW)
                )
            if shape.unweight:
                span = slice(delivered, delivered + report.accepted)
                batch.parts.append(
                    Part(report, {name: view[span].copy() for name, view in launch.results.items()})
                )
                delivered = span.stop
            elif not shape.resident:
                delivered = offset + stop - start
                for name, view in launch.results.items():
                    batch.outputs[name][start:stop] = view[offset:delivered]
        if (
            shape.unweight and shape.resident
        ):  # the workspace's next user must not overwrite what is being copied
            workspace.stream.follow_caller()
            workspace.stream.wait()
        self._counters.add(phases, events, {"select": delivered, "queue": 0})
        if self._has_bus:
            self._counters.add_transfers(to_host=launch.received(delivered))

    def _explain(self, batch: Batch, row: int, fault: int) -> BatchError:
        values = {
            name: self._backend.to_host(array[row : row + 1])[0] for name, array in batch.arrays.items()
        }
        momenta = values.pop("momenta")
        return validation.explain(
            fault, row, momenta, values, self._tables.masses, self._tables.layout.incoming
        )

    def _result(self, batch: Batch) -> Evaluation | Sample:
        if not batch.shape.unweight:
            return Evaluation(**batch.outputs, phases=batch.phases)
        report, columns = batch.parts[0] if len(batch.parts) == 1 else self._joined(batch)
        _, accepted, overweight, abnormal, total, squares, largest = report
        bound = batch.max_weight or largest
        summary = Summary(
            batch.rows, accepted, overweight, abnormal, total, squares, bound, largest, batch.seed
        )
        momenta = None
        if batch.request.returns_momenta:
            momenta = batch.arrays["momenta"].take(columns["index"], axis=0).astype(np.float64, copy=False)
        return Sample(momenta=momenta, **columns, summary=summary, phases=batch.phases)

    def _joined(self, batch: Batch) -> Part:
        """Column by column, so that the parts and the whole are never all in memory at once."""
        arrays, columns = self._backend.arrays if batch.shape.resident else np, self._empty_results(batch, 0)
        for name, empty in columns.items():
            columns[name] = arrays.concatenate([empty, *(part.columns.pop(name) for part in batch.parts)])
        _, *sums, largest = zip(
            Report(NO_FAULT, 0, 0, 0, 0.0, 0.0, 0.0), *(part.report for part in batch.parts), strict=True
        )
        return Part(Report._make([NO_FAULT, *map(sum, sums), max(largest)]), columns)
