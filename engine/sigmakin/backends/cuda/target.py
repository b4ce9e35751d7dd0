"""Compiles IR for a GPU architecture, and deals a schedule's tasks out to warps. Needs NVRTC but no GPU."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sigmakin.backends.cuda.records import NEIGHBOURS, Assignment, assign_warps, records
from sigmakin.backends.cuda.source import WARP, line_cells, render
from sigmakin.backends.interface import Binary, Target, TaskTable
from sigmakin.errors import CompilerError, ComplexityError, DeviceError, InputError
from sigmakin.kernel.ir import REAL_BYTES, Module, Type
from sigmakin.kernel.memory import allocate, choose_banks, in_place, peak
from sigmakin.kernel.schedule import Machine, Schedule

# The shared memory that one block can have, in KiB (CUDA C++ Programming Guide, "Compute Capabilities").
# It serves to compile ahead of time; a device that is at hand is asked instead.
_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163}
_SHARED_KIB |= dict.fromkeys((86, 88, 89, 120, 121), 99) | dict.fromkeys((90, 100, 101, 103, 107, 110), 227)
_OLDEST_ARCHITECTURE = 70  # the first with __match_any_sync
_OLDEST_NVRTC = 12, 4  # the first with __maxnreg__, and with jump tables for a switch
_REGISTER_FILE, _RESERVED_BYTES = 65536, 1024

# These, and the figures in `machine`, are the best of sweeps on an H100.
_REGISTERS = {"f32": 96, "f64": 128}


class _Block(NamedTuple):
    duration: float  # for one event, in instructions of the critical path
    events: int
    warps: int
    assigned: Assignment


@dataclass(frozen=True)
class CudaTarget(Target):
    capability: int
    nvrtc_version: tuple[int, ...]
    shared_bytes: int  # the most that one block can have

    def machine(self, real: Type) -> Machine:
        reals = self.shared_bytes // REAL_BYTES[real]
        return Machine(
            accumulators=16,
            straight_line=2400,
            preferred_reals=reals // 3,  # three blocks cover each other's barriers
            scratch_reals=int(0.95 * reals),
            scratch_bytes=self.shared_bytes,
            tabled_colors=500,
            cell=2,
            parallel_reals=64,
            code_budget=2400,
            not_rare=64,
            neighbour_axes=2,
        )

    def variations(self, machine: Machine) -> list[Machine]:
        """Smaller tiles, or more passes for more events at once, may divide better among the warps."""
        return [
            machine._replace(accumulators=machine.accumulators // 2),
            machine._replace(preferred_reals=machine.preferred_reals // 12),
        ]

    def duration(self, schedule: Schedule, real: Type) -> float:
        return self._block(schedule, real).duration

    def source(self, module: Module) -> str:
        return render(module, _REGISTERS[module.real])

    def compile(self, module: Module) -> Binary:
        nvrtc = _nvrtc()
        program = nvrtc.createProgram(self.source(module), "sigmakin.cu", [], [])
        try:
            # Only the IR's own multiply-adds are fused, so that the kernels around the matrix element round as they do on a CPU.
            options = [f"-arch=sm_{self.capability}", "-fmad=false", "-jtd=0", "-std=c++17", "-w"]
            nvrtc.compileProgram(program, options)
            return Binary.of(module, nvrtc.getCUBIN(program))
        except nvrtc.NVRTCError as error:
            raise CompilerError(
                f"NVRTC refused the generated code: {nvrtc.getProgramLog(program)[:2000]}"
            ) from error
        finally:
            nvrtc.destroyProgram(program)

    def encode(self, schedule: Schedule, real: Type, overflows: bool) -> TaskTable:
        cell_bytes, cells = 2 * REAL_BYTES[real], (schedule.lengths + 1) // 2
        _, events, warps, assigned = self._block(schedule, real)
        schedule, names = in_place(
            Schedule([[bundle for _, bundle in stage] for stage in assigned], schedule.lengths)
        )
        columns = line_cells(real, overflows)
        abreast = min(events, columns)  # events whose cells share a line
        banks = choose_banks(schedule, cells, columns // abreast, NEIGHBOURS // events)
        places, lines = allocate(schedule, cells, banks)
        if lines * columns > 1 << 16:
            raise ComplexityError(
                f"one helicity of the process needs {lines * columns * cell_bytes >> 10} KiB of currents"
            )
        (task, event), area = np.divmod(np.arange(WARP), events), lines * columns * cell_bytes
        lanes = np.column_stack([event, task, event // abreast * area + event % abreast * cell_bytes])
        words = records(assigned, (places * columns + banks * abreast)[names], warps, lanes)
        return TaskTable(words, area * events // abreast, events, warps * WARP)

    def _block(self, schedule: Schedule, real: Type) -> _Block:
        """More events in a block fill its warps better; more blocks cover each other's barriers."""
        event_bytes = 2 * REAL_BYTES[real] * peak(in_place(schedule)[0], (schedule.lengths + 1) // 2)
        most_warps = _REGISTER_FILE // (_REGISTERS[real] * WARP * 4) * 4
        options: list[_Block] = []
        for events in (1, 2, 4, 8, 16, 32):
            size = 1.03 * events * event_bytes + _RESERVED_BYTES  # the allocator leaves a few holes
            resident = int(np.clip((self.shared_bytes + _RESERVED_BYTES) // size, 1, most_warps // 2))
            if resident > 1 or not options:
                assigned, length = assign_warps(schedule, WARP // events, warps := most_warps // resident)
                options.append(_Block(length / (events * resident), events, warps, assigned))
        return min(options)


def _nvrtc() -> Any:
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # a missing library surfaces as one of several types
        raise DeviceError(
            f"NVRTC cannot be loaded ({error}); install sigmakin's extra cuda12 or cuda13"
        ) from error
    return nvrtc


def cuda_target(architecture: str, shared_bytes: int | None = None) -> CudaTarget:
    """`shared_bytes` is what a device reports; without it, the architecture's published figure counts."""
    nvrtc = _nvrtc()
    version = tuple(nvrtc.getVersion())
    name = f"NVRTC {'.'.join(map(str, version))}"
    if version < _OLDEST_NVRTC:
        raise DeviceError(f"{name} is too old; install sigmakin's extra cuda12, which brings 12.4 or later")
    known = {f"sm_{n}": n for n in nvrtc.getSupportedArchs() if n >= _OLDEST_ARCHITECTURE}
    if architecture not in known:
        if architecture in ("sm_70", "sm_72"):
            raise DeviceError(
                f"{name} no longer compiles for {architecture}; install sigmakin's extra cuda12 in place of "
                "cuda13, which also works with a CUDA 13 driver"
            )
        raise InputError(f"unknown GPU architecture {architecture!r}; {name} compiles for {', '.join(known)}")
    capability = known[architecture]
    if shared_bytes is None and capability not in _SHARED_KIB:
        raise InputError(
            f"the shared memory of {architecture} is not known; compile on a machine that has one"
        )
    return CudaTarget(capability, version, shared_bytes or _SHARED_KIB[capability] << 10)
