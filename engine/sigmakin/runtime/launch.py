"""One launch, prepared for a shape of batch and a workspace: queues its copies and kernels, and reads what comes
back.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sigmakin.backends.interface import address
from sigmakin.kernel.ir import GROUP
from sigmakin.results import Array
from sigmakin.runtime.batch import Piece
from sigmakin.runtime.kernels.control import (
    HEADER_FORMAT,
    NO_FAULT,
    REPORT_FORMAT,
    SEGMENT_FORMAT,
    Header,
    Report,
    Segment,
    segment_word,
)
from sigmakin.runtime.kernels.validation import TOLERANCES
from sigmakin.runtime.shape import Shape, Steps
from sigmakin.runtime.tables import Tables
from sigmakin.runtime.workspace import Workspace

_FILLS_DEVICE = 5e-4  # seconds: a longer launch gains nothing from running beside another
_COPIED = -1  # the mark between the copies and the wait for a turn; the others count the phases


def padded(rows: int) -> int:
    return -rows // GROUP * -GROUP


def _offsets(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = itertools.accumulate(map(padded, sizes.values()), initial=0)
    return dict(zip(sizes, starts, strict=True)), total


class Launch:
    """Valid until its workspace grows. A merged launch's control block ends with the segment of each group."""

    def __init__(
        self, tables: Tables, shape: Shape, capacity: int, merged: bool, workspace: Workspace
    ) -> None:
        backend, steps = workspace.backend, Steps(tables, shape, capacity, merged)
        self.shape, self._stream, self._components = shape, workspace.stream, 4 * tables.layout.legs
        self._crosses_bus = not shape.resident and backend.arrays is not np
        self._takes_turns = capacity * tables.operations / backend.operations_per_second > _FILLS_DEVICE
        self._waits_alone, self._has_run = self._crosses_bus and not merged, False
        self._replay: Callable[[], None] | None = None

        words, results = steps.end_of_counts + merged * capacity // GROUP, shape.results(tables)
        sizes = {name: size * capacity for name, size in shape.row_bytes(tables).items()}
        on_device, device_bytes = _offsets({"control": 8 * words, **sizes})
        staged = {name: dtype.itemsize * capacity for name, dtype in results.items() if not shape.resident}
        on_host, host_bytes = _offsets({"control": 8 * words, "report": 8 * steps.first_count, **staged})
        workspace.reserve(device_bytes, host_bytes)

        self._host = {name: address(workspace.host) + start for name, start in on_host.items()}
        addresses = tables.addresses | {
            name: address(workspace.device) + start for name, start in on_device.items()
        }
        addresses |= {
            "control_reals": addresses["control"],
            "stride": addresses["control"] + 8 * Header.STRIDE,
        }
        addresses |= {"segment_of_group": addresses["control"] + 8 * steps.end_of_counts} if merged else {}
        self._addresses = addresses | ({name: self._host[name] for name in staged} if shape.unweight else {})
        self._phases = steps.phases(self._addresses)

        self._control = workspace.host[: 8 * words].view(np.int64)
        self._groups = self._control[steps.end_of_counts :]
        self._report = workspace.host[on_host["report"] :][: 8 * steps.first_count]
        memory, starts = (workspace.device, on_device) if shape.resident else (workspace.host, on_host)
        self.results: dict[str, Array] = {  # views of the workspace
            name.removeprefix("sample_"): memory[starts[name] :][: capacity * dtype.itemsize]
            .view(dtype.base)
            .reshape(-1, *dtype.shape)
            for name, dtype in results.items()
            if shape.unweight or not shape.resident
        }
        self._result_bytes = {name: dtype.itemsize for name, dtype in results.items()}
        self._blank = blank = np.zeros(words, np.int64)
        blank[[Header.STRIDE, Header.SUBPROCESSES, Header.CHANNELS]] = (
            capacity,
            len(tables.masses),
            tables.channels,
        )
        blank.view(float)[Header.TOLERANCE] = TOLERANCES["float32" if shape.narrow else "float64"]
        blank.view(float)[Header.STRONG_SQUARED] = tables.strong_squared
        blank[segment_word(0, Segment.FAULT) : steps.first_count : len(Segment)] = NO_FAULT

    def submit(self, pieces: Sequence[Piece], rows: int) -> int:
        """Queue everything, without waiting. Returns the bytes sent to the device."""
        stream, shape = self._stream, self.shape
        if shape.resident:
            stream.follow_caller()
        stream.mark(0, "copy_in")
        given, sent = self._place(pieces)
        self._describe(pieces, rows)
        if (kept := pieces[0].batch.kept_me) is not None:
            given["me"] = address(kept) + 8 * pieces[0].start
        if self._takes_turns:
            stream.mark(_COPIED)
            with stream.in_turn():
                self._run(given)
        else:
            self._run(given)
        if not shape.unweight and not shape.resident:
            for name, size in self._result_bytes.items():
                stream.copy(self._host[name], self._addresses[name], size * rows)
            stream.mark(len(self._phases) + 1)
        return sent

    def _place(self, pieces: Sequence[Piece]) -> tuple[dict[str, int], int]:
        """Copy the inputs, or note where they are. Returns the buffers to replace, and the bytes sent."""
        given, sent, resident = {}, self._blank.nbytes, self.shape.resident
        for batch, start, stop, offset in pieces:
            for name, array in (batch.arrays | batch.outputs if resident else batch.arrays).items():
                buffer = "narrow_momenta" if self.shape.narrow and name == "momenta" else name
                size = array.nbytes // batch.rows
                source = address(array) + start * size
                if resident:
                    given[buffer] = source
                else:
                    self._stream.copy(self._addresses[buffer] + offset * size, source, (stop - start) * size)
                    sent += (stop - start) * size
        return given, sent

    def _describe(self, pieces: Sequence[Piece], rows: int) -> None:
        control = self._control
        control[:] = self._blank
        HEADER_FORMAT.pack_into(
            control.data, 0, rows, padded(rows), self._components * rows, GROUP * len(pieces)
        )
        for number, (batch, start, stop, offset) in enumerate(pieces):
            first_event, bound = int(batch.request.first_event) + start, batch.max_weight
            fields = offset, stop - start, start, first_event, batch.seed, -1.0 if bound is None else bound
            SEGMENT_FORMAT.pack_into(control.data, 8 * segment_word(number, 0), *fields)
            if number:
                self._groups[offset // GROUP :] = number

    def _run(self, given: Mapping[str, int]) -> None:
        if given or not self._has_run:
            self._queue({**self._addresses, **given})
            self._has_run = True
        else:
            self._replay = self._replay or self._stream.record(
                functools.partial(self._queue, self._addresses)
            )
            self._replay()

    def _queue(self, addresses: Mapping[str, int]) -> None:
        stream, control = self._stream, addresses["control"]
        stream.copy(control, self._host["control"], self._blank.nbytes)
        for number, (phase, calls) in enumerate(self._phases.items(), start=1):
            stream.mark(number, phase)
            for kernel, count_word, bound, renamed in calls:
                own = {name: addresses[to] if isinstance(to, str) else to for name, to in renamed.items()}
                stream.launch(kernel, control + 8 * count_word, bound, {**addresses, **own})
        stream.copy(self._host["report"], control, self._report.nbytes)
        stream.mark(len(self._phases) + 1)

    def reports(self, segments: int) -> list[Report]:
        """After `finish`."""
        starts = (8 * segment_word(number, Segment.FAULT) for number in range(segments))
        return [Report(*REPORT_FORMAT.unpack_from(self._report.data, start)) for start in starts]

    def received(self, rows: int) -> int:
        """The bytes that came to the host with so many rows of results."""
        return self._report.nbytes + (0 if self.shape.resident else rows * sum(self._result_bytes.values()))

    def finish(self) -> dict[str, float]:
        """Wait, and return the seconds of each phase.

        The early ones are read while the device runs the late ones.
        """
        stream, names = self._stream, ("copy_in", *self._phases)
        early, seconds = len(names) - 2 if self.shape.unweight and self._waits_alone else 0, stream.seconds
        if early:
            stream.wait(early)
        phases = {name: seconds(number, number + 1) for number, name in enumerate(names[:early])}
        stream.wait()
        phases |= {name: seconds(number, number + 1) for number, name in enumerate(names[early:], early)}
        if self._takes_turns:
            phases["queue"] = seconds(_COPIED, 1)
            phases["copy_in"] = seconds(0, _COPIED)
        if not self._crosses_bus:
            phases["layout"] += phases.pop("copy_in")
            phases["select" if self.shape.unweight else "layout"] += phases.pop("copy_out")
        return phases
