"""A pipeline that is prepared for one workspace: it queues copies and kernels, and reads what comes back."""

import ctypes
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sigmakin.backends.interface import Kernel, address
from sigmakin.runtime.batch import Piece
from sigmakin.runtime.clock import Mark, PhaseClock
from sigmakin.runtime.kernels.control import Header, Report
from sigmakin.runtime.launch_memory import LaunchMemory, LaunchSize
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Step, Stripe, Table, Tally
from sigmakin.runtime.workspace import Workspace

_FILLS_DEVICE = 5e-4  # seconds: a longer launch gains nothing from running beside another

# Unlike `ctypes.memmove` it keeps the GIL, which a busy service takes far longer to get back than to copy.
_copy_on_host = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("memmove", ctypes.PyDLL(None))
)


class _Call(NamedTuple):
    kernel: Kernel
    count_address: int  # of the number of indices
    most: int  # the largest that this number can be
    addresses: list[int]
    places: Mapping[str, list[int]]  # of the pipeline's buffers among the addresses


class Launch:
    """Valid until its workspace grows. It does not keep its pipeline alive."""

    def __init__(
        self, pipeline: Pipeline, size: LaunchSize, workspace: Workspace, clock_type: type[PhaseClock]
    ) -> None:
        backend, self._stream = workspace.backend, workspace.stream
        self._memory = memory = LaunchMemory(pipeline, size, workspace)
        self.accepts, self.resident, self.results = pipeline.accepts, size.resident, memory.results
        self._crosses_bus = backend.has_bus and not size.resident
        self._copies_inputs = not size.resident and not memory.stages_inputs
        self._copies_results = bool(memory.result_transfers) and not memory.stages_results
        self._takes_turns = (
            size.capacity * pipeline.operations / backend.operations_per_second > _FILLS_DEVICE
        )
        # A lone caller has nothing else to do while the kernels run, whereas a service has other threads.
        self._reads_marks_early = self._crosses_bus and not size.merged
        self._has_run, self._staging_seconds = False, 0.0
        self._replay: Callable[[], None] | None = None

        phases = {name: steps for name, steps in pipeline.phases.items() if steps}
        self._calls = [[self._call(step, pipeline, size.capacity) for step in own] for own in phases.values()]
        names = ["copy_in", *phases, *["copy_out"] * memory.stages_results]
        self._clock = clock_type(
            self._stream, names, memory.device["stamps"], memory.stamps, memory.end_stamp
        )
        # Where nothing crosses a bus, the moments of `copy_in` and `copy_out` go to minor phases.
        self._heirs = {"copy_in": names[1], "copy_out": names[-2] if self.accepts else names[1]}
        self._buffer_of = {each.column: name for name, each in pipeline.with_role(Role.INPUT).items()}
        self._result_buffer_of = {each.column: name for name, each in pipeline.with_role(Role.RESULT).items()}

    def _call(self, step: Step, pipeline: Pipeline, capacity: int) -> _Call:
        device, control = self._memory.device, self._memory.control

        def locate(binding: Binding | Header) -> int:
            if isinstance(binding, Header | Tally):
                return device["control"] + control.offset(binding)
            if isinstance(binding, Table):
                return address(binding.array)
            if isinstance(binding, Stripe):
                part_bytes = pipeline.buffers[binding.buffer].dtype.base.itemsize * capacity
                return device[binding.buffer] + binding.part * part_bytes
            # An array of a resident batch gets its address when the batch is submitted.
            return 0 if binding is None else device.get(binding, 0)

        addresses = list(map(locate, step.bindings))
        names = [binding if isinstance(binding, str) else None for binding in step.bindings]
        places = {name: [n for n, own in enumerate(names) if own == name] for name in names if name}
        return _Call(step.kernel, locate(step.indices), control.most(step.indices), addresses, places)

    def submit(self, pieces: Sequence[Piece], rows: int) -> int:
        """Queue everything, without waiting. Returns the bytes sent to the device."""
        stream, clock, memory, sent = self._stream, self._clock, self._memory, 0
        if self.resident:
            stream.follow_caller()
        elif memory.stages_inputs:
            start = time.perf_counter()
            sent = self._copy_inputs(pieces, _copy_on_host, memory.host)
            self._staging_seconds = time.perf_counter() - start
        else:
            clock.mark(Mark.BEFORE_INPUTS)
            sent = self._copy_inputs(pieces, stream.copy, memory.device)
        if self._copies_inputs or self._takes_turns:
            clock.mark(Mark.AFTER_INPUTS)
        memory.control.describe(pieces, rows)
        if self._takes_turns:
            with stream.in_turn():
                clock.mark(Mark.IN_TURN)
                self._run(pieces[0])
        else:
            self._run(pieces[0])
        if self._copies_results:
            clock.mark(Mark.BEFORE_RESULTS)
            for destination, source, row_bytes in memory.result_transfers:
                stream.copy(destination, source, row_bytes * rows)
            clock.mark(Mark.AFTER_RESULTS)
        return sent + memory.control.nbytes

    def _copy_inputs(
        self, pieces: Sequence[Piece], copy: Callable[[int, int, int], object], places: Mapping[str, int]
    ) -> int:
        sent = 0
        for batch, start, stop, offset in pieces:
            for column, array in batch.inputs.items():
                size = array.nbytes // batch.rows
                place = places[self._buffer_of[column]] + offset * size
                copy(place, address(array) + start * size, (stop - start) * size)
                sent += (stop - start) * size
        return sent

    def _in_place(self, piece: Piece) -> dict[str, int]:
        """Where the piece starts in each of the batch's own device arrays. Such a batch is never merged."""
        batch = piece.batch
        arrays = dict(batch.kept)
        if self.resident:
            arrays |= {self._buffer_of[column]: array for column, array in batch.inputs.items()}
            arrays |= {name: batch.results[column] for column, name in self._result_buffer_of.items()}
        return {name: address(own) + piece.start * (own.nbytes // batch.rows) for name, own in arrays.items()}

    def _run(self, piece: Piece) -> None:
        """A launch that is used again at the same addresses is recorded, and from then on replayed."""
        in_place = self._in_place(piece) if self.resident or piece.batch.kept else {}
        if in_place or not self._has_run:
            self._queue(in_place)
            self._has_run = True
        else:
            self._replay = self._replay or self._stream.record(lambda: self._queue({}))
            self._replay()

    def _queue(self, in_place: Mapping[str, int]) -> None:
        stream, clock, memory = self._stream, self._clock, self._memory
        clock.open_phase(0)
        stream.small_copy(*memory.opening)
        for number, calls in enumerate(self._calls, start=1):
            clock.open_phase(number)
            for kernel, count, most, addresses, places in calls:
                if in_place:
                    addresses = addresses.copy()
                    for name in in_place.keys() & places:
                        for place in places[name]:
                            addresses[place] = in_place[name]
                stream.launch(kernel, count, most, addresses)
        if memory.stages_results:
            clock.open_phase(len(self._calls) + 1)
            stream.small_copy(*memory.all_results)
        clock.close()
        stream.small_copy(*memory.closing)

    def reports(self, segments: int) -> list[Report]:
        """After `finish`."""
        return self._memory.control.reports(segments)

    def received(self, rows: int) -> int:
        """The bytes that came to the host with so many rows of results."""
        return self._memory.control.report_bytes + rows * self._memory.returned_row_bytes

    def finish(self) -> dict[str, float]:
        """Wait, and return the seconds of each phase."""
        clock, copy_in = self._clock, self._staging_seconds
        if self._copies_inputs and self._reads_marks_early:
            copy_in = clock.seconds_until(Mark.AFTER_INPUTS, early=True)
        self._stream.wait()
        if self._copies_inputs and not self._reads_marks_early:
            copy_in = clock.seconds_until(Mark.AFTER_INPUTS)
        if not (phases := clock.phase_seconds()):
            return phases
        phases["copy_in"] += copy_in
        if self._takes_turns:
            phases["queue"] = clock.seconds_until(Mark.IN_TURN)
        if self._copies_results:
            phases["copy_out"] = clock.seconds_until(Mark.AFTER_RESULTS)
        if not self._crosses_bus:
            for name, heir in self._heirs.items():
                phases[heir] += phases.pop(name, 0.0)
        return phases
