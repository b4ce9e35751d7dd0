"""A pipeline lists the steps of a launch and declares every buffer that they use.

Kernels take raw addresses, so each binding is checked here, where a mistake can still be named.
"""

import copy
from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend, Kernel
from sigmakin.errors import CompilerError
from sigmakin.kernel.ir import BufferSpec, storage_of
from sigmakin.runtime.kernels.control import CONTROL_BUFFERS, Header


class Role(Enum):
    INPUT = auto()  # one of the caller's columns
    WORK = auto()  # lasts for one launch
    GROUP_WORK = auto()  # likewise, with one element for each GROUP of rows
    RESULT = auto()  # goes back to the caller, with a row for each row of the batch
    ACCEPTED = auto()  # goes back to the caller, with a row for each accepted row


class RowBuffer(NamedTuple):
    """Memory that grows with the rows of a launch."""

    dtype: np.dtype  # of one row
    role: Role
    column: str  # what the caller calls it


class Table(NamedTuple):
    """An array on the device that kernels only read."""

    array: Array

    @classmethod
    def upload(cls, array: np.ndarray, backend: Backend, counters: Counters | None = None) -> "Table":
        if counters and backend.has_bus:
            counters.add_transfers(to_device=array.nbytes)
        return cls(backend.to_device(array))


class Stripe(NamedTuple):
    """One part of a buffer that kernels lay out as [part][row]."""

    buffer: str
    part: int


class Tally(NamedTuple):
    """A count in the control block, which starts each launch at 0 and which kernels may raise."""

    number: int


Binding = str | Table | Stripe | Tally | None  # text names a buffer; None leaves an optional one out
IndexCount = Header | Tally  # where the device finds the number of indices that a step runs


class Step(NamedTuple):
    kernel: Kernel
    indices: IndexCount
    bindings: tuple[Binding, ...]  # in the order of the kernel's parameters


class Pipeline:
    """The steps of one phase must be added one after another, since each phase is timed as one stretch."""

    def __init__(self, components: int = 0) -> None:
        self.components = components  # the numbers in one event's momenta
        self.operations = 0  # for one row, roughly; it sets the size of a launch
        self.buffers: dict[str, RowBuffer] = {}
        self.phases: dict[str, list[Step]] = {}
        self.header: dict[Header, int | float] = {}  # fields that are the same in every launch
        self.tallies = 0
        self.accepts = False  # whether only accepted rows come back
        self._shared: dict[str, Binding] = {name: name for name in CONTROL_BUFFERS}

    def copy(self) -> "Pipeline":
        """One that can be extended while this one is in use. It has only the phases that have steps."""
        twin = copy.copy(self)
        twin.buffers, twin.header, twin._shared = dict(self.buffers), dict(self.header), dict(self._shared)
        twin.phases = {name: list(steps) for name, steps in self.phases.items() if steps}
        return twin

    def declare(self, name: str, dtype: DTypeLike, role: Role = Role.WORK, column: str | None = None) -> None:
        """Every later step that takes a buffer of this name gets this one."""
        if name in self.buffers:
            raise CompilerError(f"the buffer {name} is declared twice")
        self.buffers[name], self._shared[name] = RowBuffer(np.dtype(dtype), role, column or name), name
        self.accepts |= role is Role.ACCEPTED

    def share(self, bindings: Mapping[str, Binding]) -> None:
        """Bind these names in every later step that takes them."""
        self._shared |= bindings

    def new_tallies(self, count: int) -> list[Tally]:
        self.tallies += count
        return [Tally(number) for number in range(self.tallies - count, self.tallies)]

    def add(
        self,
        phase: str,
        kernel: Kernel,
        count: IndexCount = Header.ROWS,
        own: Mapping[str, Binding] = MappingProxyType({}),
    ) -> None:
        """`own` binds names for this step alone."""
        if phase in list(self.phases)[:-1]:
            raise CompilerError(f"the phase {phase} is interrupted by another")
        known = {**self._shared, **own}
        for name, spec in kernel.parameters.items():
            fault = self._fault(known[name], spec) if name in known else "is not declared"
            if fault:
                raise CompilerError(f"the buffer {name} of the kernel {kernel.name} {fault}")
        bindings = tuple(known[name] for name in kernel.parameters)
        self.phases.setdefault(phase, []).append(Step(kernel, count, bindings))

    def with_role(self, *roles: Role) -> dict[str, RowBuffer]:
        return {name: buffer for name, buffer in self.buffers.items() if buffer.role in roles}

    def _fault(self, binding: Binding, spec: BufferSpec) -> str | None:
        if binding is None:
            return None if spec.optional else "is left out, but is not optional"
        if isinstance(binding, Tally):
            storage, is_writable = "i64", True
        elif isinstance(binding, Table):
            storage, is_writable = storage_of(binding.array.dtype), False
        elif (name := binding if isinstance(binding, str) else binding.buffer) in CONTROL_BUFFERS:
            storage, is_writable = CONTROL_BUFFERS[name], True
        elif name in self.buffers:
            buffer = self.buffers[name]
            storage, is_writable = storage_of(buffer.dtype), buffer.role is not Role.INPUT
        else:
            return f"is bound to {name}, which is not declared"
        if storage != spec.storage:
            return f"holds {spec.storage}, but is bound to {storage}"
        return (
            "is written, but is bound to an input or a table" if spec.writable and not is_writable else None
        )
