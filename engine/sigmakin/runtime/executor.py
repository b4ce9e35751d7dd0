"""Cuts large batches into launches, merges small ones, and keeps two launches in flight."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend
from sigmakin.kernel.ir import GROUP
from sigmakin.runtime.batch import Batch, Piece, RowFault
from sigmakin.runtime.clock import PhaseClock
from sigmakin.runtime.control_block import MOST_SEGMENTS, padded
from sigmakin.runtime.host_copy import copy_rows
from sigmakin.runtime.kernels.control import FAULTS_PER_ROW, NO_FAULT
from sigmakin.runtime.launch import Launch
from sigmakin.runtime.launch_memory import LaunchSize, row_bytes
from sigmakin.runtime.pipeline import Pipeline, Role
from sigmakin.runtime.workspace import Workspace, workspaces_of

_MOST_ROWS, _MOST_COPIED_ROWS = 1 << 22, 1 << 17  # copies come in smaller pieces, to overlap with the kernels
_LONGEST_LAUNCH = 0.03  # seconds: a light process never waits much longer than this for a heavy one
_FEWEST_ROWS_BY_TIME = 4 * GROUP  # fewer would leave much of a GPU idle, however heavy the process

Accepted = dict[Batch, list[dict[str, Array]]]  # each launch's accepted rows, by column


class _Flight(NamedTuple):
    workspace: Workspace
    launch: Launch
    pieces: list[Piece]


class Executor:
    clock_type = PhaseClock  # the benchmark of the timers puts in one that times nothing

    def __init__(self, backend: Backend, counters: Counters) -> None:
        self._backend, self._counters = backend, counters
        self._workspaces, self._has_bus = workspaces_of(backend), backend.has_bus
        self._limits: WeakKeyDictionary[Pipeline, tuple[int, int]] = WeakKeyDictionary()

    def run(self, batches: Sequence[Batch]) -> None:
        """Fill in each batch's results, reports, phases and fault."""
        accepted: Accepted = defaultdict(list)
        for batch in batches:
            if not batch.pipeline.accepts:
                batch.results = self._empty_results(batch, batch.rows)
        self._execute(batches, accepted)
        for batch in batches:
            if batch.pipeline.accepts:
                batch.results = self._joined(batch, accepted[batch])

    def most_rows(self, pipeline: Pipeline, resident: bool) -> int:
        """Of one launch. It is a power of two, so that few sizes of launch are ever prepared."""
        if (limits := self._limits.get(pipeline)) is None:
            limits = self._limits[pipeline] = self._limit(pipeline, False), self._limit(pipeline, True)
        return limits[resident]

    def _limit(self, pipeline: Pipeline, resident: bool) -> int:
        operations = _LONGEST_LAUNCH * self._backend.operations_per_second
        by_time = max(operations / max(pipeline.operations, 1), _FEWEST_ROWS_BY_TIME)
        by_memory = self._backend.workspace_bytes / max(sum(row_bytes(pipeline, resident).values()), 1)
        rows = min(_MOST_ROWS if resident else _MOST_COPIED_ROWS, by_memory, by_time)
        return max(1 << int(math.log2(rows)), GROUP)

    def _empty_results(self, batch: Batch, rows: int) -> dict[str, Array]:
        arrays = self._backend.arrays if batch.resident else np
        return {
            column: arrays.empty((rows, *dtype.shape), dtype.base)
            for dtype, _, column in batch.pipeline.with_role(Role.RESULT, Role.ACCEPTED).values()
        }

    def _joined(self, batch: Batch, parts: list[dict[str, Array]]) -> dict[str, Array]:
        """Column by column, so that the parts and the whole are never all in memory at once."""
        if len(parts) == 1:
            return parts[0]
        arrays = self._backend.arrays if batch.resident else np
        return {
            name: arrays.concatenate([empty, *(part.pop(name) for part in parts)])
            for name, empty in self._empty_results(batch, 0).items()
        }

    def _cut(self, batches: Sequence[Batch]) -> Iterator[tuple[list[Piece], bool]]:
        """The pieces of each launch, and whether it uses their arrays in place."""
        merging: dict[Pipeline, list[Piece]] = {}
        for batch in batches:
            pipeline = batch.pipeline
            if batch.may_merge and 0 < batch.rows <= (room := self.most_rows(pipeline, False)):
                pieces = merging.setdefault(pipeline, [])
                offset = pieces[-1].offset + padded(pieces[-1].stop) if pieces else 0
                if len(pieces) == MOST_SEGMENTS or offset + batch.rows > room:
                    yield pieces, False
                    merging[pipeline], offset = [], 0
                merging[pipeline].append(Piece(batch, 0, batch.rows, offset))
                continue
            for start in range(0, batch.rows, limit := self.most_rows(pipeline, batch.resident)):
                if batch.fault is None:
                    yield [Piece(batch, start, min(start + limit, batch.rows))], batch.resident
        yield from ((pieces, False) for pieces in merging.values())

    def _execute(self, batches: Sequence[Batch], accepted: Accepted) -> None:
        """A second workspace lets one launch's copies overlap with another's kernels."""
        flying: deque[_Flight] = deque()
        held: list[Workspace] = []
        try:
            for pieces, resident in self._cut(batches):
                if len(flying) >= (2 if self._has_bus and not resident else 1):
                    workspace = flying[0].workspace
                    self._collect(flying.popleft(), accepted)
                else:
                    held.append(workspace := self._workspaces.take())
                flying.append(self._submit(workspace, pieces, resident))
            while flying:
                self._collect(flying.popleft(), accepted)
        except BaseException:
            for workspace in held:
                workspace.stream.wait()  # queued work may still name the caller's arrays
            raise
        finally:
            for workspace in held:
                self._workspaces.give_back(workspace)

    def _submit(self, workspace: Workspace, pieces: list[Piece], resident: bool) -> _Flight:
        pipeline, rows = pieces[0].batch.pipeline, pieces[-1].offset + pieces[-1].stop - pieces[-1].start
        momenta = None if resident else pieces[0].batch.inputs.get("momenta")
        pinned = momenta is not None and self._backend.is_pinned(momenta)
        size = LaunchSize(max(1 << (rows - 1).bit_length(), GROUP), len(pieces) > 1, resident, pinned)
        if (launch := workspace.prepared.get(pipeline, {}).get(size)) is None:
            launch = Launch(pipeline, size, workspace, self.clock_type)
            workspace.prepared.setdefault(pipeline, {})[size] = launch
        sent = launch.submit(pieces, rows)
        if self._has_bus:
            self._counters.add_transfers(to_device=sent)
        return _Flight(workspace, launch, pieces)

    def _collect(self, flight: _Flight, accepted: Accepted) -> None:
        workspace, launch, pieces = flight
        events, delivered, evaluated = sum(piece.stop - piece.start for piece in pieces), 0, 0
        phases = launch.finish()
        for (batch, start, stop, offset), report in zip(pieces, launch.reports(len(pieces)), strict=True):
            share, before = (stop - start) / events, batch.phases
            if share == 1 and not before:
                batch.phases = phases
            else:
                batch.phases = before | {
                    name: before.get(name, 0) + own * share for name, own in phases.items()
                }
            batch.reports.append(report)
            if report.fault != NO_FAULT and batch.fault is None:
                batch.fault = RowFault(*divmod(start * FAULTS_PER_ROW + report.fault, FAULTS_PER_ROW))
            if launch.accepts:
                evaluated += report.evaluated
                own = slice(delivered, delivered := delivered + report.accepted)
                accepted[batch].append({name: view[own].copy() for name, view in launch.results.items()})
            elif not launch.resident:
                delivered = offset + stop - start
                for name, view in launch.results.items():
                    copy_rows(batch.results[name][start:stop], view[offset:delivered])
        if launch.accepts and launch.resident:  # the next user must not overwrite what is being copied
            workspace.stream.follow_caller()
            workspace.stream.wait()
        fewer = {"sigma_kin": evaluated if launch.accepts else events, "select": delivered, "queue": 0}
        self._counters.add(phases, events, fewer)
        if self._has_bus:
            self._counters.add_transfers(to_host=launch.received(delivered))
