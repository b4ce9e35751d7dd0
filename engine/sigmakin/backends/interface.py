"""What every back end offers. Back ends run IR and know no physics."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from sigmakin.kernel.ir import STAGED, BufferSpec, Module, Type
from sigmakin.kernel.schedule import Machine, Schedule
from sigmakin.results import Array

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Binary:
    code: bytes
    parameters: dict[str, dict[str, BufferSpec]]  # each kernel's buffers, in the order it takes them
    serial: frozenset[str]  # kernels that `claim`
    largest_scratch: int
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
    events: int
    threads: int


class Target(ABC):
    """A kind of device. Compiling for it does not need one. Its `repr` is part of cache keys."""

    @abstractmethod
    def machine(self, real: Type) -> Machine: ...

    def variations(self, machine: Machine) -> list[Machine]:
        """Other settings that are worth trying on a schedule, to keep the one of the least `duration`."""
        return []

    def duration(self, schedule: Schedule, real: Type) -> float:
        return 0.0

    @abstractmethod
    def source(self, module: Module) -> str:
        """The text that `compile` hands to the vendor's compiler."""

    @abstractmethod
    def compile(self, module: Module) -> Binary: ...

    @abstractmethod
    def encode(self, schedule: Schedule, real: Type, overflows: bool) -> TaskTable:
        """All tables of a module must agree on whether their scratch overflows into slower memory."""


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
        self._binary, self.names = binary, tuple(binary.parameters)

    @abstractmethod
    def kernel(self, name: str, operations: int = 100, table: TaskTable | None = None) -> Kernel:
        """`operations` estimates the work for one index. The staged kernel takes a table."""


class Stream(ABC):
    """An ordered queue of work for one thread at a time. Memory is named by address."""

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None: ...

    @abstractmethod
    def launch(self, kernel: Kernel, count: int, bound: int, addresses: Sequence[int]) -> None:
        """Run as many indices as the 64-bit integer at address `count` says, which is at most `bound`.

        The count is read on the device, so an earlier kernel may set it. `addresses` has one entry for each of
        the kernel's parameters, with 0 for a buffer that is not present.
        """

    @abstractmethod
    def mark(self, number: int, opens: str = "") -> None:
        """Note the time at which the work queued so far is finished. Does not wait.

        `opens` names the phase that follows, for profilers.
        """

    @abstractmethod
    def seconds(self, first_mark: int, second_mark: int) -> float:
        """Only after `wait`."""

    @abstractmethod
    def wait(self, mark: int | None = None) -> None:
        """For all the work queued, or only up to a mark."""

    @abstractmethod
    def in_turn(self) -> AbstractContextManager[object]:
        """Work queued inside starts when that of earlier turns, on any stream, has ended, and so is timed
        alone.
        """

    def follow_caller(self) -> None:  # noqa: B027
        """Start only after the work that the calling thread has queued on its own arrays."""

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """A function that queues the same `work` again, at the same addresses, as cheaply as possible."""
        return work


class Backend(ABC):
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
        """A contiguous array that is ready for any stream."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def properties(self) -> dict[str, Any]: ...

    @property
    def has_bus(self) -> bool:
        """Whether the device's memory is apart from the host's."""
        return self.arrays is not np

    def call(self, work: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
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
