"""Runs compiled kernels on a GPU, through CuPy."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import cupy
import numpy as np
from cupy.cuda import driver, nvtx, runtime

from sigmakin.api.arrays import Array
from sigmakin.backends.cuda.driver import copy_briefly, primary_context
from sigmakin.backends.cuda.target import CudaTarget, cuda_target
from sigmakin.backends.interface import (
    SMALL_COPY_BYTES,
    TYPICAL_OPERATIONS,
    Backend,
    Binary,
    Kernel,
    Library,
    Returned,
    Stream,
    TaskTable,
    address,
)
from sigmakin.backends.library import load_module
from sigmakin.errors import DeviceError, DeviceMemoryError
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer

Method = TypeVar("Method", bound=Callable[..., Any])
_OUT_OF_MEMORY = 2  # in the runtime and the driver alike
_BRIEF_COPY_BYTES = 256 << 10  # a larger copy may take long to queue, so other threads get the GIL meanwhile
# A grid has at most this many times the blocks that the GPU holds at once. More even out the end of a launch,
# and fewer cost less when there is little to do.
_BLOCKS_PER_RESIDENT = 4
_PEAK_OVER_TYPICAL = 3  # a rough ratio of the peak rate to a kernel's, for cutting work into pieces
# One launch takes at most this part of the GPU's memory, and this many bytes. Larger launches have less
# overhead, but leave less to other bridges and to the caller.
_WORKSPACE_DIVISOR = 32
_MOST_WORKSPACE_BYTES = 1 << 30


def _on_device(method: Method) -> Method:
    """Select the object's device for the call, and translate CUDA's errors."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            context = primary_context(self.device)
            if (current := driver.ctxGetCurrent()) == context:
                return method(self, *arguments, **keywords)
            # Going back with the runtime's setDevice would open a context on GPU 0 where there was none.
            driver.ctxSetCurrent(context)
            try:
                return method(self, *arguments, **keywords)
            finally:
                driver.ctxSetCurrent(current)
        except (cupy.cuda.memory.OutOfMemoryError, runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            if getattr(error, "status", _OUT_OF_MEMORY) == _OUT_OF_MEMORY:
                raise DeviceMemoryError(f"GPU {self.device} is out of memory: {error}") from error
            raise DeviceError(f"GPU {self.device} failed: {error}") from error

    return cast(Method, call)


class _CudaKernel(Kernel):
    """A loaded kernel, with the size of its blocks and the most blocks that a launch should have."""

    def __init__(
        self, backend: "CudaBackend", binary: Binary, module: Any, name: str, table: TaskTable | None
    ) -> None:
        self.name, self.table = name, table
        self.function = module.get_function(f"{name}_kernel")
        self.parameters = binary.parameters[name]
        self.shared = self.overflow = 0  # a block's bytes of scratch, in shared and in global memory
        if table is None:
            self.threads = self.indices = self._attribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        else:
            self.threads, self.indices = table.threads, table.events
            self.table_data = backend.to_device(table.data)
            if binary.overflows:
                self.overflow = table.scratch_bytes
            else:
                self.shared = table.scratch_bytes
                limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.funcSetAttribute(self.function.ptr, limit, binary.largest_scratch)
            self.overflow += table.parked_bytes
        self.resident = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self.function.ptr, self.threads, self.shared
        )
        self.most_blocks = (
            backend.multiprocessors * self.resident * (1 if self.overflow else _BLOCKS_PER_RESIDENT)
        )

    def _attribute(self, which: int) -> int:
        return driver.funcGetAttribute(which, self.function.ptr)

    def resources(self) -> dict[str, int]:
        return {
            "registers": self._attribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS),
            "spill_bytes": self._attribute(driver.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
            "scratch_bytes": self.shared or self.overflow,
            "threads": self.threads,
            "events_per_block": self.indices,
            "resident_blocks": self.resident,
        }


class _CudaLibrary(Library):
    def __init__(self, backend: "CudaBackend", binary: Binary) -> None:
        super().__init__(binary)
        self.device = backend.device
        self._backend = backend
        self._module = cupy.cuda.function.Module()
        self._module.load(binary.code)

    @_on_device
    def kernel(
        self, name: str, operations: int = TYPICAL_OPERATIONS, table: TaskTable | None = None
    ) -> Kernel:
        return _CudaKernel(self._backend, self._binary, self._module, name, table)


class _CudaStream(Stream):
    def __init__(self, backend: "CudaBackend") -> None:
        self.device = backend.device
        self._backend = backend
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._events: dict[int | None, Any] = {}
        self._caller_done, self._turn_done = (cupy.cuda.Event(disable_timing=True) for _ in range(2))
        self._overflow: list[Array] = []  # a graph may still name an outgrown buffer
        self._stamp = 0  # where the next kernel is to write the time
        self._in_range = False

    @_on_device
    def copy(self, destination: int, source: int, size: int) -> None:
        if size <= _BRIEF_COPY_BYTES:
            copy_briefly(destination, source, size, self._stream.ptr)
        else:
            runtime.memcpyAsync(destination, source, size, runtime.memcpyDefault, self._stream.ptr)

    @_on_device
    def launch(self, kernel: Kernel, count: int, bound: int, addresses: Sequence[int]) -> None:
        assert isinstance(kernel, _CudaKernel)
        # A Python int is passed as 64 bits, which is what a pointer takes.
        arguments: list[Any] = [count, self._stamp]
        self._stamp = 0
        if kernel.table:
            needed = kernel.overflow * kernel.most_blocks
            available = self._overflow[-1].size if self._overflow else 0
            if needed > available:
                self._overflow.append(self._backend.empty(1 << needed.bit_length()))
            overflow = self._overflow[-1].data.ptr if needed else 0
            arguments += [
                kernel.table_data.data.ptr,
                np.int32(kernel.indices),
                np.int32(kernel.overflow),
                overflow,
            ]
        arguments += addresses
        blocks = max(min(math.ceil(bound / kernel.indices), kernel.most_blocks), 1)
        kernel.function(
            (blocks,), (kernel.threads,), tuple(arguments), shared_mem=kernel.shared, stream=self._stream
        )

    def small_copy(self, destination: int, source: int, size: int) -> None:
        """A kernel does the copy, since a change to the copy engine and back takes several microseconds."""
        kernel, counts = self._backend.copier
        self.launch(kernel, counts.data.ptr + size, size // 8, (source, destination))

    def stamp(self, destination: int, opens: str = "") -> None:
        self._stamp = destination
        self._close_range()
        if opens:
            nvtx.RangePush(opens)
            self._in_range = True

    @_on_device
    def mark(self, number: int) -> None:
        if number not in self._events:
            self._events[number] = cupy.cuda.Event()
        self._events[number].record(self._stream)

    def _close_range(self) -> None:
        if self._in_range:
            nvtx.RangePop()
            self._in_range = False

    def seconds(self, first_mark: int, second_mark: int) -> float:
        return runtime.eventElapsedTime(self._events[first_mark].ptr, self._events[second_mark].ptr) * 1e-3

    @_on_device
    def wait(self, mark: int | None = None) -> None:
        self._events.get(mark, self._stream).synchronize()

    @contextlib.contextmanager
    def in_turn(self) -> Iterator[None]:
        with self._backend.turn:
            self._follow(self._backend.last_turn)
            yield
            self._backend.last_turn = self._end_turn()

    @_on_device
    def _follow(self, event: Any) -> None:
        if event is not None:
            self._stream.wait_event(event)

    @_on_device
    def _end_turn(self) -> Any:
        return self._stream.record(self._turn_done)

    @_on_device
    def follow_caller(self) -> None:
        self._caller_done.record()
        self._stream.wait_event(self._caller_done)

    @_on_device
    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        self._stream.begin_capture(runtime.streamCaptureModeRelaxed)
        try:
            work()
        finally:
            graph = self._stream.end_capture()
        return functools.partial(self._replay, graph)

    @_on_device
    def _replay(self, graph: Any) -> None:
        graph.launch(self._stream)


def _trace_copy() -> Module:
    tracer = Tracer()
    word = tracer.buffer("source", "i64")[tracer.index]
    tracer.buffer("destination", "i64", writable=True)[tracer.index] = word
    return Module([tracer.finish("copy")])


class CudaBackend(Backend):
    name = "cuda"
    arrays = cupy
    target: CudaTarget

    def __init__(self, device: int) -> None:
        self.device = device
        self.turn = threading.Lock()
        self.last_turn: Any = None
        self._start()

    @_on_device
    def _start(self) -> None:
        self._properties = properties = runtime.getDeviceProperties(self.device)
        self.target = cuda_target(
            f"sm_{properties['major']}{properties['minor']}", properties["sharedMemPerBlockOptin"]
        )
        self.multiprocessors = properties["multiProcessorCount"]
        attributes = cupy.cuda.Device(self.device).attributes
        self._clock_hz = attributes["ClockRate"] * 1e3
        single_units = 64 if self.target.capability <= 80 else 128  # in one multiprocessor
        double_units = single_units / attributes["SingleToDoublePrecisionPerfRatio"]
        self._peak = self.multiprocessors * double_units * self._clock_hz
        self.operations_per_second = self._peak / _PEAK_OVER_TYPICAL
        self.workspace_bytes = min(runtime.memGetInfo()[1] // _WORKSPACE_DIVISOR, _MOST_WORKSPACE_BYTES)
        # A kernel reads its count from device memory, so all that a small copy can have are kept there.
        counts = self.to_device(np.arange(SMALL_COPY_BYTES // 8 + 1))
        self.copier = load_module(self, _trace_copy).kernel("copy"), counts

    @_on_device
    def load(self, binary: Binary) -> Library:
        return _CudaLibrary(self, binary)

    @_on_device
    def stream(self) -> Stream:
        return _CudaStream(self)

    @_on_device
    def empty(self, size: int) -> Array:
        return cupy.empty(size, np.uint8)

    @_on_device
    def host_buffer(self, size: int) -> np.ndarray:
        """Not from CuPy's pinned pool, which never gives memory back."""
        memory = cupy.cuda.PinnedMemory(max(size, 1), runtime.hostAllocPortable)
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, size)

    def is_pinned(self, array: np.ndarray) -> bool:
        return runtime.pointerGetAttributes(address(array)).type == runtime.memoryTypeHost

    @_on_device
    def to_device(self, array: Array) -> Array:
        result = cupy.ascontiguousarray(cupy.asarray(array))
        cupy.cuda.get_current_stream().synchronize()
        return result

    @_on_device
    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    @_on_device
    def call(self, work: Callable[..., Returned], /, *arguments: Any, **keywords: Any) -> Returned:
        return work(*arguments, **keywords)

    def properties(self) -> dict[str, Any]:
        return {
            "name": self._properties["name"].decode(),
            "device": self.device,
            "architecture": f"sm_{self.target.capability}",
            "multiprocessors": self.multiprocessors,
            "clock_hz": self._clock_hz,
            "peak_multiply_adds_per_second": self._peak,
            "memory_bytes": self._properties["totalGlobalMem"],
            "shared_memory_bytes": self._properties["sharedMemPerBlockOptin"],
            "driver_version": runtime.driverGetVersion(),
            "nvrtc_version": ".".join(map(str, self.target.nvrtc_version)),
        }

    @_on_device
    def status(self) -> dict[str, int]:
        free, total = runtime.memGetInfo()
        return {"memory_used_bytes": total - free, "memory_total_bytes": total}
