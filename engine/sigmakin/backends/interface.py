"""What every back end offers. Back ends run IR and know no physics.

A `Target` turns a module of IR into a `Binary`, and a schedule into a `TaskTable`. A `Backend` loads the
binary on a device as a `Library` of kernels, owns the device's memory, and gives the streams that launch
kernels.
"""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.kernel.ir import STAGED, BufferSpec, Module, Type
from sigmakin.kernel.schedule import Machine, Schedule

TYPICAL_OPERATIONS = 100  # for one index of a kernel whose work nobody has counted
SMALL_COPY_BYTES = 512 << 10  # past this, a copy engine that runs beside the kernels is worth its start

Returned = TypeVar("Returned")


@dataclass(frozen=True, eq=False)
class Binary:
    """The machine code of a module, with what a launch must know of its kernels."""

    code: bytes
    parameters: dict[str, dict[str, BufferSpec]]  # each kernel's buffers, in the order it takes them
    serial: frozenset[str]  # the kernels that use `claim`, which a CPU runs on one thread
    largest_scratch: int  # this and `overflows` are the module's
    overflows: bool

    @classmethod
    def of(cls, module: Module, code: bytes) -> "Binary":
        parameters = {kernel.name: kernel.parameters for kernel in module.kernels}
        if module.routines:
            parameters[STAGED] = module.routine_parameters
        serial = frozenset(kernel.name for kernel in module.kernels if kernel.uses("claim"))
        return cls(code, parameters, serial, module.largest_scratch, module.overflows)


@dataclass(frozen=True)
class TaskTable:
    """A schedule in the form that the staged kernel reads."""

    data: np.ndarray
    scratch_bytes: int  # for the events that are evaluated together
    events: int  # that are evaluated together
    threads: int  # that work on those events
    parked_bytes: int = 0  # of slow memory, for the values that those events set aside


class Target(ABC):
    """A kind of device. Compiling for it does not need one. Its `repr` is part of cache keys."""

    @abstractmethod
    def machine(self, real: Type) -> Machine:
        """The sizes and limits for which to lower a program of that precision."""

    def variations(self, machine: Machine) -> list[Machine]:
        """Other settings that are worth trying on a schedule, to keep the one of the least `duration`."""
        return []

    def duration(self, schedule: Schedule, real: Type) -> float:
        """An estimate of the time for one event, in any unit. It serves to compare `variations`."""
        return 0.0

    @abstractmethod
    def source(self, module: Module) -> str:
        """The text that `compile` hands to the vendor's compiler."""

    @abstractmethod
    def compile(self, module: Module) -> Binary: ...

    @abstractmethod
    def encode(self, schedule: Schedule, real: Type, overflows: bool) -> TaskTable:
        """Give the schedule's values their places in scratch memory, and write its task table.

        `overflows` says that the scratch lies in slower memory. All tables of a module must agree on that.
        """


class Kernel(ABC):
    """A kernel that is loaded on a device."""

    name: str
    parameters: Mapping[str, BufferSpec]  # the buffers, in the order in which it takes them

    def resources(self) -> dict[str, int]:
        """Registers, spills and the like, for benchmarks."""
        return {}


class Library(ABC):
    """A loaded binary."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self.names = tuple(binary.parameters)

    @abstractmethod
    def kernel(
        self, name: str, operations: int = TYPICAL_OPERATIONS, table: TaskTable | None = None
    ) -> Kernel:
        """The kernel of that name. The staged kernel needs the `table` of the program that it is to run.

        `operations` estimates the work for one index, by which a CPU divides a launch among its threads.
        """


class Stream(ABC):
    """An ordered queue of work for one thread at a time. Memory is named by address."""

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None: ...

    def small_copy(self, destination: int, source: int, size: int) -> None:
        """Up to SMALL_COPY_BYTES, in whole 8-byte words, between the device and a `host_buffer`.

        It is sooner done than `copy` when kernels come before or after it, and it counts as one for `stamp`.
        """
        self.copy(destination, source, size)

    @abstractmethod
    def stamp(self, destination: int, opens: str = "") -> None:
        """Have the next kernel write the time at which it starts, in nanoseconds, as a 64-bit integer.

        `opens` names the phase that starts with it, for profilers.
        """

    @abstractmethod
    def launch(self, kernel: Kernel, count: int, bound: int, addresses: Sequence[int]) -> None:
        """Run as many indices as the 64-bit integer at address `count` says, which is at most `bound`.

        The count is read on the device, so an earlier kernel may set it. `addresses` has one entry for each
        of the kernel's parameters, with 0 for a buffer that is not present.
        """

    @abstractmethod
    def mark(self, number: int) -> None:
        """Note the time at which the work queued so far is finished. Does not wait, and is not recorded."""

    @abstractmethod
    def seconds(self, first_mark: int, second_mark: int) -> float:
        """The time between two marks. Call `wait` first."""

    @abstractmethod
    def wait(self, mark: int | None = None) -> None:
        """Wait for all the work queued so far, or only for that before a mark."""

    @abstractmethod
    def in_turn(self) -> AbstractContextManager[object]:
        """Work that is queued inside starts only when that of earlier turns, on any stream, has ended.

        It then has the device to itself, so that its time can be measured.
        """

    def follow_caller(self) -> None:  # noqa: B027
        """Start only after the work that the calling thread has queued on its own arrays."""

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that queues the same `work` again, at the same addresses, as cheaply as possible."""
        return work


class Backend(ABC):
    """One device: its memory, its streams and the code that is loaded on it."""

    name: str
    device: int = 0
    target: Target
    arrays: ModuleType  # NumPy or CuPy: the arrays that kernels can read in place
    operations_per_second: float  # a rough figure, for cutting work into pieces of bounded duration
    workspace_bytes: int  # the most that one launch should take
    startup_seconds: float = 0.0

    @abstractmethod
    def load(self, binary: Binary) -> Library: ...

    @abstractmethod
    def stream(self) -> Stream: ...

    @abstractmethod
    def empty(self, size: int) -> Array:
        """Bytes on the device, aligned to at least 64."""

    @abstractmethod
    def host_buffer(self, size: int) -> np.ndarray:
        """Bytes on the host that the device reaches without a further copy."""

    @abstractmethod
    def to_device(self, array: Array) -> Array:
        """The array on the device, contiguous and ready for any stream."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def properties(self) -> dict[str, Any]: ...

    def is_pinned(self, array: np.ndarray) -> bool:
        """Whether the array lies in memory like that of `host_buffer`, on a device that has a bus."""
        return False

    @functools.cached_property
    def has_bus(self) -> bool:
        """Whether the device's memory is apart from the host's."""
        return self.arrays is not np

    def call(self, work: Callable[..., Returned], /, *arguments: Any, **keywords: Any) -> Returned:
        """Run `work` so that the arrays it makes lie on this device, and its device errors are ours."""
        return work(*arguments, **keywords)

    def status(self) -> dict[str, int]:
        return {}

    def describe(self) -> dict[str, Any]:
        return {"backend": self.name, **self.properties(), "clock": _host_clock()}


def address(array: Array) -> int:
    return array.__array_interface__["data"][0] if isinstance(array, np.ndarray) else array.data.ptr


def _host_clock() -> dict[str, Any]:
    """A clock that needs a system call distorts every host phase, so operators should see its cost."""
    try:
        with open("/sys/devices/system/clocksource/clocksource0/current_clocksource") as file:
            source = file.read().strip()
    except OSError:
        source = time.get_clock_info("perf_counter").implementation
    readings = [time.perf_counter_ns() for _ in range(1001)]
    return {"source": source, "nanoseconds_per_reading": float(np.median(np.diff(readings)))}
