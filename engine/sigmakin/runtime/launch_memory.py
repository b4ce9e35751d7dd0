"""Where a launch's buffers lie in a workspace."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from sigmakin.api.arrays import Array
from sigmakin.backends.interface import SMALL_COPY_BYTES, address
from sigmakin.kernel.ir import GROUP
from sigmakin.runtime.clock import STAMP_BYTES
from sigmakin.runtime.control_block import ControlBlock, padded
from sigmakin.runtime.pipeline import Pipeline, Role
from sigmakin.runtime.workspace import Workspace


class LaunchSize(NamedTuple):
    capacity: int  # rows
    merged: bool  # whether it serves several batches
    resident: bool
    pinned: bool = False  # the inputs lie in host memory that the device reaches


class Transfer(NamedTuple):
    destination: int
    source: int
    size: int


def row_bytes(pipeline: Pipeline, resident: bool) -> dict[str, float]:
    """What one row takes of each buffer that lies in the workspace's device memory, the inputs first.

    A resident batch brings its inputs and results. Accepted rows for the host are written straight to host
    memory, so that nobody has to wait for their number.
    """
    outer = (Role.ACCEPTED,) if resident else (Role.INPUT, Role.RESULT)
    return {
        name: buffer.dtype.itemsize / (GROUP if role is Role.GROUP_WORK else 1)
        for role in (*outer, Role.WORK, Role.GROUP_WORK)
        for name, buffer in pipeline.with_role(role).items()
    }


def _offsets(sizes: Mapping[str, int]) -> tuple[dict[str, int], int]:
    *starts, total = itertools.accumulate(map(padded, sizes.values()), initial=0)
    return dict(zip(sizes, starts, strict=True)), total


def _clear(returned: Transfer, workspace: Workspace) -> None:
    """A copy to the host also reads the gaps between what the kernels write, so those need a value."""
    workspace.host[returned.destination - address(workspace.host) :][: returned.size] = 0
    workspace.stream.copy(returned.source, returned.destination, returned.size)


class LaunchMemory:
    """Buffers that cross the bus together lie side by side, in the same order on the host and on the device.

    Small inputs then go along with the control block, and small results come back in one copy.
    """

    def __init__(self, pipeline: Pipeline, size: LaunchSize, workspace: Workspace) -> None:
        capacity, merged, resident, pinned = size
        self.control = control = ControlBlock(pipeline, capacity, merged)

        def sizes_of(role: Role) -> dict[str, int]:
            buffers = {} if resident else pipeline.with_role(role)
            return {name: buffer.dtype.itemsize * capacity for name, buffer in buffers.items()}

        inputs, results, accepted = map(sizes_of, (Role.INPUT, Role.RESULT, Role.ACCEPTED))
        _, input_bytes = _offsets({"control": control.nbytes, **inputs})
        _, result_bytes = _offsets(results)
        has_bus = workspace.backend.has_bus
        # The driver would copy pageable inputs to memory of its own anyway, and more slowly.
        self.stages_inputs = has_bus and not pinned and input_bytes <= SMALL_COPY_BYTES
        self.stages_results = has_bus and 0 < result_bytes <= SMALL_COPY_BYTES
        sent = {"control": control.nbytes, **(inputs if self.stages_inputs else {})}
        own = {name: int(each * capacity) for name, each in row_bytes(pipeline, resident).items()}
        on_device, device_bytes = _offsets({"stamps": STAMP_BYTES, "control": control.nbytes, **own})
        returned = {"stamps": STAMP_BYTES, "report": control.report_bytes, "end": 8}
        on_host, host_bytes = _offsets({**sent, **returned, **results, **accepted})
        workspace.reserve(device_bytes, host_bytes)
        control.place(workspace.host[on_host["control"] :], workspace.host[on_host["report"] :])
        self.stamps, self.end_stamp = (workspace.host[on_host[name] :] for name in ("stamps", "end"))

        self.host = host = {name: address(workspace.host) + start for name, start in on_host.items()}
        self.device = device = {name: address(workspace.device) + start for name, start in on_device.items()}
        device |= control.buffers(device["control"]) | {name: host[name] for name in accepted}
        self.opening = Transfer(device["control"], host["control"], _offsets(sent)[1])
        self.closing = Transfer(host["stamps"], device["stamps"], STAMP_BYTES + control.report_bytes)
        self.result_transfers = [
            Transfer(host[name], device[name], size // capacity) for name, size in results.items()
        ]
        _clear(self.closing, workspace)
        if self.stages_results:
            self.all_results = self.result_transfers[0]._replace(size=result_bytes)
            _clear(self.all_results, workspace)
        self.returned_row_bytes = sum((results | accepted).values()) // capacity

        memory, starts = (workspace.device, on_device) if resident else (workspace.host, on_host)
        self.results: dict[str, Array] = {  # views of the workspace, by the caller's names
            column: memory[starts[name] :][: capacity * dtype.itemsize]
            .view(dtype.base)
            .reshape(capacity, *dtype.shape)
            for name, (dtype, _, column) in pipeline.with_role(Role.RESULT, Role.ACCEPTED).items()
            if name in starts
        }
