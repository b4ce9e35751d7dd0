"""Compiles IR for a GPU architecture, and deals a schedule's tasks out to warps. Needs NVRTC but no GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.backends.cuda.records import Deal, deal, records
from sigmakin.backends.cuda.source import LINE_BYTES, WARP, render
from sigmakin.backends.interface import Binary, Table, Target
from sigmakin.errors import CompilerError, ComplexityError, DeviceError, InputError
from sigmakin.kernel.ir import Module, Type
from sigmakin.kernel.memory import allocate, choose_banks, in_place, peak
from sigmakin.kernel.schedule import Machine, Schedule

# The shared memory that one block can have, in KiB (CUDA C++ Programming Guide, "Compute Capabilities").
_SHARED_KIB = {
    70: 95,
    75: 63,
    80: 163,
    86: 99,
    87: 163,
    89: 99,
    90: 227,
    100: 227,
    103: 227,
    110: 227,
    120: 99,
    121: 99,
}
_REGISTER_FILE, _RESERVED_BYTES = 65536, 1024
_JUMP_TABLES = (12, 4)  # the first NVRTC that can dispatch a switch in one branch
_BYTES = {"f32": 4, "f64": 8}
_NEIGHBOURS = 4  # lanes among which shared memory serves two equal addresses for the price of one


@dataclass(frozen=True)
class CudaTarget(Target):
    """The defaults are the best of a sweep on an H100."""

    capability: int
    nvrtc_version: tuple[int, ...]
    registers: tuple[int, int] = (128, 96)  # in double and in single precision
    accumulators: int = 16
    straight_line: int = 2400
    events: int = 0
    tabled: int = 500
    not_rare: int = 64
    overflow_share: float = 2.2
    event_share: float = (
        0.33  # of the shared memory, which leaves room for other blocks to cover a block's barriers
    )
    most_share: float = 0.95
    parallel_reals: int = 64
    code_budget: int = 2400
    warps: int = 0

    @property
    def shared_bytes(self) -> int:
        return _SHARED_KIB.get(self.capability, 47) << 10

    def machine(self, real: Type) -> Machine:
        reals = self.shared_bytes // _BYTES[real]
        return Machine(
            accumulators=self.accumulators,
            straight_line=self.straight_line,
            preferred_reals=int(self.event_share * reals),
            scratch_reals=int(self.most_share * reals),
            scratch_bytes=self.shared_bytes,
            overflow_reals=int(self.overflow_share * reals),
            tabled_colors=self.tabled,
            not_rare=self.not_rare,
            cell=2,
            parallel_reals=self.parallel_reals,
            code_budget=self.code_budget,
            neighbour_axes=2,
        )

    def source(self, module: Module) -> str:
        return render(
            module, self.registers[module.real == "f32"], module.largest_scratch <= self.shared_bytes
        )

    def compile(self, module: Module) -> Binary:
        nvrtc = _nvrtc()
        program = nvrtc.createProgram(self.source(module), "sigmakin.cu", [], [])
        try:
            # Only the IR's own multiply-adds are fused, so that glue kernels round as they do on a CPU.
            options = [f"-arch=sm_{self.capability}", "-fmad=false", "-std=c++17", "-w"]
            nvrtc.compileProgram(program, options + ["-jtd=0"] * (self.nvrtc_version >= _JUMP_TABLES))
            return Binary.of(module, nvrtc.getCUBIN(program))
        except nvrtc.NVRTCError as error:
            raise CompilerError(
                f"NVRTC refused the generated code: {nvrtc.getProgramLog(program)[:2000]}"
            ) from error
        finally:
            nvrtc.destroyProgram(program)

    def encode(self, schedule: Schedule, real: Type) -> Table:
        cell_bytes, cells = 2 * _BYTES[real], (schedule.widths + 1) // 2
        events, warps, dealt = self._block(schedule, cell_bytes * peak(in_place(schedule)[0], cells), real)
        schedule, names = in_place(
            Schedule([[bundle for _, bundle in stage] for stage in dealt], schedule.widths)
        )
        columns = LINE_BYTES // cell_bytes
        abreast = min(events, columns)  # events whose cells share a line
        banks = choose_banks(schedule, cells, columns // abreast, _NEIGHBOURS // events)
        places, lines = allocate(schedule, cells, banks)
        if lines * columns > 1 << 16:
            raise ComplexityError(
                f"one helicity of the process needs {lines * LINE_BYTES >> 10} KiB of currents"
            )
        (task, event), area = np.divmod(np.arange(WARP), events), lines * LINE_BYTES
        lanes = np.column_stack([event, task, event // abreast * area + event % abreast * cell_bytes])
        words = records(dealt, (places * columns + banks * abreast)[names], warps, lanes)
        return Table(words, area * events // abreast, events, warps * WARP)

    def _block(self, schedule: Schedule, event_bytes: int, real: Type) -> tuple[int, int, Deal]:
        """The events and warps of a block.

        More events fill the warps better; more blocks cover each other's barriers.
        """
        options: list[tuple[float, int, int, Deal]] = []
        for events in (1, 2, 4, 8, 16, 32):
            size = 1.03 * events * event_bytes + _RESERVED_BYTES  # the allocator leaves a few holes
            most_warps = _REGISTER_FILE // (self.registers[real == "f32"] * WARP * 4) * 4
            resident = min(int((self.shared_bytes + _RESERVED_BYTES) // size), most_warps // 2)
            if self.events in (0, events) and (resident > 1 or not options):
                warps = self.warps or most_warps // max(resident, 1)
                dealt, length = deal(schedule, WARP // events, warps)
                options.append((length / (events * max(resident, 1)), events, warps, dealt))
        return min(options)[1:]


def _nvrtc() -> Any:
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # a missing library surfaces as one of several types
        raise DeviceError(
            f"NVRTC cannot be loaded ({error}); install sigmakin's extra cuda12 or cuda13"
        ) from error
    return nvrtc


def cuda_target(architecture: str) -> CudaTarget:
    nvrtc = _nvrtc()
    known = [f"sm_{number}" for number in nvrtc.getSupportedArchs() if number >= 70]
    if architecture not in known:
        raise InputError(
            f"unknown GPU architecture {architecture!r}; this NVRTC compiles for {', '.join(known)}"
        )
    return CudaTarget(int(architecture.removeprefix("sm_")), tuple(nvrtc.getVersion()))
