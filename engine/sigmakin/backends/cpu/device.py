"""Runs compiled kernels on the host's cores."""

import ctypes
import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.backends.cpu.target import CpuTarget, llvm_lock
from sigmakin.backends.interface import (
    TYPICAL_OPERATIONS,
    Backend,
    Binary,
    Kernel,
    Library,
    Stream,
    TaskTable,
    address,
)
from sigmakin.errors import CompilerError, InputError
from sigmakin.kernel.ir import GROUP, BufferSpec

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)  # a call releases the GIL
_OPERATIONS_PER_THREAD = 2_000_000  # less work than this does not pay for waking a thread
# The work that a thread claims at a time. Less lets the threads finish together, but takes more atomics.
_OPERATIONS_PER_CLAIM = 200_000
_OPERATIONS_PER_LANE_SECOND = 2e9  # about one in each clock cycle
_ALIGNMENT = 64  # bytes: a cache line, and the widest SIMD vector


@dataclass
class _CpuKernel(Kernel):
    library: "_CpuLibrary"  # the code lives only as long as its engine
    entry: Callable[[Any, int], None]
    name: str
    parameters: Mapping[str, BufferSpec]
    serial: bool
    operations: int
    table: TaskTable | None

    def resources(self) -> dict[str, int]:
        return {"scratch_bytes": self.table.scratch_bytes} if self.table else {}


class _CpuLibrary(Library):
    def __init__(self, target: CpuTarget, binary: Binary) -> None:
        super().__init__(binary)
        with llvm_lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.target_machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(binary.code))
            self._engine.finalize_object()
            self._entries = {name: self._engine.get_function_address(name) for name in binary.parameters}
        if not all(self._entries.values()):
            raise CompilerError("a kernel is missing from its object file")

    def kernel(
        self, name: str, operations: int = TYPICAL_OPERATIONS, table: TaskTable | None = None
    ) -> Kernel:
        parameters = self._binary.parameters[name]
        serial = name in self._binary.serial
        entry = _ENTRY(self._entries[name])
        return _CpuKernel(self, entry, name, parameters, serial, max(operations, 1), table)


class _CpuStream(Stream):
    """Does each piece of work at once."""

    def __init__(self, backend: "CpuBackend") -> None:
        self._backend = backend
        self._marks: dict[int, float] = {}

    def copy(self, destination: int, source: int, size: int) -> None:
        ctypes.memmove(destination, source, size)

    def launch(self, kernel: Kernel, count: int, bound: int, addresses: Sequence[int]) -> None:
        assert isinstance(kernel, _CpuKernel)
        if indices := ctypes.c_int64.from_address(count).value:
            self._backend.run(kernel, indices, addresses)

    def stamp(self, destination: int, opens: str = "") -> None:
        ctypes.c_int64.from_address(destination).value = time.perf_counter_ns()

    def mark(self, number: int) -> None:
        self._marks[number] = time.perf_counter()

    def seconds(self, first_mark: int, second_mark: int) -> float:
        return self._marks[second_mark] - self._marks[first_mark]

    def in_turn(self) -> AbstractContextManager[object]:
        return self._backend.turn

    def wait(self, mark: int | None = None) -> None:
        return


class CpuBackend(Backend):
    name = "cpu"
    arrays = np
    workspace_bytes = 32 << 20  # larger launches have less overhead, but their columns fall out of the cache
    target: CpuTarget

    def __init__(self, target: CpuTarget, threads: int | None) -> None:
        chosen = str(
            threads if threads is not None else os.environ.get("SIGMAKIN_THREADS") or _available_cores()
        )
        if not chosen.isdecimal() or int(chosen) < 1:
            raise InputError(f"the number of threads is {chosen}; give a whole number from 1 up")
        self.target = target
        self.threads = int(chosen)
        self.operations_per_second = _OPERATIONS_PER_LANE_SECOND * target.lanes("f64") * self.threads
        self._start_pool()
        os.register_at_fork(after_in_child=self._start_pool)

    def _start_pool(self) -> None:
        self._pool = ThreadPoolExecutor(max(self.threads - 1, 1), thread_name_prefix="sigmakin-kernel")
        self._local, self.turn = threading.local(), threading.Lock()

    def run(self, kernel: _CpuKernel, count: int, addresses: Sequence[int]) -> None:
        """Run a kernel for `count` indices, on the calling thread and as many others as pay."""
        unit = kernel.table.events if kernel.table else GROUP
        stretch = unit * math.ceil(_OPERATIONS_PER_CLAIM / (unit * kernel.operations))
        table = address(kernel.table.data) if kernel.table else 0
        fields = [0, stretch, count, table, *addresses]  # the frame; see `cpu.source`
        frame = (ctypes.c_int64 * len(fields))(*fields)
        useful = min(math.ceil(count / stretch), count * kernel.operations // _OPERATIONS_PER_THREAD)
        threads = 1 if kernel.serial else min(self.threads, useful)
        workers = [self._pool.submit(self._work, kernel, frame) for _ in range(threads - 1)]
        try:
            self._work(kernel, frame)
        finally:  # even an interrupt may not free the buffers under a running thread
            for worker in [worker for worker in workers if not worker.cancel()]:
                worker.result()

    def _work(self, kernel: _CpuKernel, frame: Any) -> None:
        local = self._local
        needed = kernel.table.scratch_bytes if kernel.table else 0
        if getattr(local, "size", -1) < needed:
            local.scratch = self.empty(needed)
            local.address = address(local.scratch)
            local.size = needed
        kernel.entry(frame, local.address)

    def load(self, binary: Binary) -> Library:
        return _CpuLibrary(self.target, binary)

    def stream(self) -> Stream:
        return _CpuStream(self)

    def empty(self, size: int) -> np.ndarray:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        start = -address(memory) % _ALIGNMENT
        return memory[start : start + size]

    def host_buffer(self, size: int) -> np.ndarray:
        return self.empty(size)

    def to_device(self, array: Array) -> np.ndarray:
        return np.ascontiguousarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def properties(self) -> dict[str, Any]:
        return {"name": self.target.processor, "simd_bits": self.target.simd_bits, "threads": self.threads}


def _available_cores() -> int:
    """A container's CPU quota counts as well as the affinity mask: more threads would be throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores
