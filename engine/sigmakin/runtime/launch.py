"""A pipeline that is prepared for one workspace: it queues copies and kernels, and reads what comes back."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sigmakin.api.arrays import Array
from sigmakin.backends.interface import Kernel, address
from sigmakin.kernel.ir import GROUP
from sigmakin.runtime.batch import Piece
from sigmakin.runtime.control_block import ControlBlock, padded
from sigmakin.runtime.kernels.control import Header, Report
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Step, Stripe, Table, Tally
from sigmakin.runtime.workspace import Workspace

_FILLS_DEVICE = 5e-4  # seconds: a longer launch gains nothing from running beside another
_COPIED = -1  # the mark between the copies and the wait for a turn; the other marks count the phases


class LaunchSize(NamedTuple):
    capacity: int  # rows
    merged: bool  # whether it serves several batches
    resident: bool


class _Call(NamedTuple):
    kernel: Kernel
    count_address: int  # of the number of indices
    most: int  # the largest that this number can be
    addresses: list[int]
    bindings: tuple[Binding, ...]


def row_bytes(pipeline: Pipeline, resident: bool) -> dict[str, float]:
    """What one row takes of each buffer that lies in the workspace's device memory.

    A resident batch brings its inputs and results. Accepted rows for the host are written straight to host
    memory, so that nobody has to wait for their number.
    """
    roles = (Role.ACCEPTED,) if resident else (Role.INPUT, Role.RESULT)
    buffers = pipeline.with_role(Role.WORK, Role.GROUP_WORK, *roles)
    return {
        name: buffer.dtype.itemsize / (GROUP if buffer.role is Role.GROUP_WORK else 1)
        for name, buffer in buffers.items()
    }


def _offsets(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = itertools.accumulate(map(padded, sizes.values()), initial=0)
    return dict(zip(sizes, starts, strict=True)), total


class Launch:
    """Valid until its workspace grows. It does not keep its pipeline alive."""

    def __init__(self, pipeline: Pipeline, size: LaunchSize, workspace: Workspace) -> None:
        backend, (capacity, merged, resident) = workspace.backend, size
        self.accepts, self.resident, self._stream = pipeline.accepts, resident, workspace.stream
        self._crosses_bus = backend.has_bus and not resident
        self._takes_turns = capacity * pipeline.operations / backend.operations_per_second > _FILLS_DEVICE
        self._reads_marks_early = self.accepts and self._crosses_bus and not merged
        self._has_run = False
        self._replay: Callable[[], None] | None = None

        self._control = control = ControlBlock(pipeline, capacity, merged)
        returned = pipeline.with_role(Role.RESULT, Role.ACCEPTED)
        staged = {} if resident else {name: each.dtype.itemsize * capacity for name, each in returned.items()}
        sizes = {name: int(size * capacity) for name, size in row_bytes(pipeline, resident).items()}
        on_device, device_bytes = _offsets({"control": control.nbytes, **sizes})
        on_host, host_bytes = _offsets({"control": control.nbytes, "report": control.report_bytes, **staged})
        workspace.reserve(device_bytes, host_bytes)
        control.place(workspace.host[on_host["control"] :], workspace.host[on_host["report"] :])

        self._host = {name: address(workspace.host) + start for name, start in on_host.items()}
        self._addresses = {name: address(workspace.device) + start for name, start in on_device.items()}
        self._addresses |= control.buffers(self._addresses["control"])
        self._addresses |= {name: self._host[name] for name in staged if self.accepts}
        self._phases = {
            phase: [self._call(step, pipeline, capacity) for step in steps]
            for phase, steps in pipeline.phases.items()
        }
        self._buffer_of = {each.column: name for name, each in pipeline.with_role(Role.INPUT).items()}
        self._results_in_place = {
            each.column: name for name, each in pipeline.with_role(Role.RESULT).items() if resident
        }
        self._staged_bytes = {name: returned[name].dtype.itemsize for name in staged}
        memory, starts = (workspace.device, on_device) if resident else (workspace.host, on_host)
        self.results: dict[str, Array] = {  # views of the workspace, by the caller's names
            column: memory[starts[name] :][: capacity * dtype.itemsize]
            .view(dtype.base)
            .reshape(capacity, *dtype.shape)
            for name, (dtype, _, column) in returned.items()
            if name in starts
        }

    def _call(self, step: Step, pipeline: Pipeline, capacity: int) -> _Call:
        def locate(binding: Binding | Header) -> int:
            if isinstance(binding, Header | Tally):
                return self._addresses["control"] + self._control.offset(binding)
            if isinstance(binding, Table):
                return address(binding.array)
            if isinstance(binding, Stripe):
                part_bytes = pipeline.buffers[binding.buffer].dtype.base.itemsize * capacity
                return self._addresses[binding.buffer] + binding.part * part_bytes
            # An array of a resident batch gets its address when the batch is submitted.
            return 0 if binding is None else self._addresses.get(binding, 0)

        addresses = list(map(locate, step.bindings))
        return _Call(
            step.kernel, locate(step.indices), self._control.most(step.indices), addresses, step.bindings
        )

    def submit(self, pieces: Sequence[Piece], rows: int) -> int:
        """Queue everything, without waiting. Returns the bytes sent to the device."""
        stream = self._stream
        if self.resident:
            stream.follow_caller()
        stream.mark(0, "copy_in")
        sent = 0 if self.resident else self._copy_in(pieces)
        self._control.describe(pieces, rows)
        in_place = self._in_place(pieces[0])
        if self._takes_turns:
            stream.mark(_COPIED)
            with stream.in_turn():
                self._run(in_place)
        else:
            self._run(in_place)
        if not self.accepts and not self.resident:
            for name, size in self._staged_bytes.items():
                stream.copy(self._host[name], self._addresses[name], size * rows)
            stream.mark(len(self._phases) + 1)
        return sent + self._control.nbytes

    def _copy_in(self, pieces: Sequence[Piece]) -> int:
        sent = 0
        for batch, start, stop, offset in pieces:
            for column, array in batch.inputs.items():
                size = array.nbytes // batch.rows
                place = self._addresses[self._buffer_of[column]] + offset * size
                self._stream.copy(place, address(array) + start * size, (stop - start) * size)
                sent += (stop - start) * size
        return sent

    def _in_place(self, piece: Piece) -> dict[Binding, int]:
        """Where the piece starts in each of the batch's own device arrays. Such a batch is never merged."""
        batch = piece.batch
        arrays = dict(batch.kept)
        if self.resident:
            arrays |= {self._buffer_of[column]: array for column, array in batch.inputs.items()}
            arrays |= {name: batch.results[column] for column, name in self._results_in_place.items()}
        return {name: address(own) + piece.start * (own.nbytes // batch.rows) for name, own in arrays.items()}

    def _run(self, in_place: Mapping[Binding, int]) -> None:
        """A launch that is used again at the same addresses is recorded, and from then on replayed."""
        if in_place or not self._has_run:
            self._queue(in_place)
            self._has_run = True
        else:
            self._replay = self._replay or self._stream.record(lambda: self._queue({}))
            self._replay()

    def _queue(self, in_place: Mapping[Binding, int]) -> None:
        stream, control = self._stream, self._addresses["control"]
        stream.copy(control, self._host["control"], self._control.nbytes)
        for number, (phase, calls) in enumerate(self._phases.items(), start=1):
            stream.mark(number, phase)
            for kernel, count, most, addresses, bindings in calls:
                if in_place:
                    addresses = [
                        in_place.get(name, usual) if isinstance(name, str) else usual
                        for name, usual in zip(bindings, addresses, strict=True)
                    ]
                stream.launch(kernel, count, most, addresses)
        stream.copy(self._host["report"], control, self._control.report_bytes)
        stream.mark(len(self._phases) + 1)

    def reports(self, segments: int) -> list[Report]:
        """After `finish`."""
        return self._control.reports(segments)

    def received(self, rows: int) -> int:
        """The bytes that came to the host with so many rows of results."""
        return self._control.report_bytes + rows * sum(self._staged_bytes.values())

    def finish(self) -> dict[str, float]:
        """Wait, and return the seconds of each phase."""
        stream, names = self._stream, ("copy_in", *self._phases)
        # The first phases can be read while the device runs the last two, which shortens a small call.
        early, seconds = len(names) - 2 if self._reads_marks_early else 0, stream.seconds
        if early:
            stream.wait(early)
        phases = {name: seconds(number, number + 1) for number, name in enumerate(names[:early])}
        stream.wait()
        phases |= {name: seconds(number, number + 1) for number, name in enumerate(names[early:], early)}
        if self._takes_turns:
            phases["queue"] = seconds(_COPIED, 1)
            phases["copy_in"] = seconds(0, _COPIED)
        if not self._crosses_bus:  # nothing was copied, so these moments go to a neighbour of lesser interest
            first, last = names[1], names[-2] if self.accepts else names[1]
            phases[first] += phases.pop("copy_in")
            phases[last] += phases.pop("copy_out", 0.0)
        return phases
