"""Compiles IR for a GPU architecture, and turns schedules into task tables. Needs NVRTC but no GPU."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sigmakin.backends.cuda.matrix import OLDEST_WITH_MATRIX_UNITS
from sigmakin.backends.cuda.records import NEIGHBOURS, Assignment, assign_warps, records
from sigmakin.backends.cuda.source import LINE_BYTES, WARP, line_cells, render
from sigmakin.backends.interface import Binary, Target, TaskTable
from sigmakin.errors import CompilerError, ComplexityError, DeviceError, InputError
from sigmakin.kernel.ir import REAL_BYTES, Module, Type
from sigmakin.kernel.memory import allocate, allocate_parked, choose_banks, in_place, peak
from sigmakin.kernel.schedule import MATRIX_TASKS, Machine, Schedule

# The shared memory that one block can have, in KiB (CUDA C++ Programming Guide, "Compute Capabilities").
# It serves to compile ahead of time; a device that is at hand is asked instead.
_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163}
_SHARED_KIB |= dict.fromkeys((86, 88, 89, 120, 121), 99) | dict.fromkeys((90, 100, 101, 103, 107, 110), 227)
_OLDEST_ARCHITECTURE = 70  # the first with __match_any_sync
_OLDEST_NVRTC = 12, 4  # the first with __maxnreg__, and with jump tables for a switch
_REGISTER_FILE = 65536  # the registers of one multiprocessor
_SCHEDULERS = 4  # of one multiprocessor, each with an equal part of the registers
_RESERVED_BYTES = 1024  # of shared memory, which CUDA takes for each block
_ALLOCATION_OVERHEAD = 1.03  # the allocator leaves a few holes
_MOST_CELLS = 1 << 16  # of one event's scratch, since a record gives an address in 16 bits

# These, and the figures in `machine`, are the best of sweeps on an H100. With more registers a thread
# spills less, but fewer warps are resident.
_REGISTERS = {"f32": 96, "f64": 128}
# With routines of so many instructions in all, each further resident block adds this share to the time.
_LONG_CODE, _FETCHING_PER_BLOCK = 5000, 0.12
_FULLEST = 0.95  # of the shared memory, for a single block of several events


class _Block(NamedTuple):
    """One way to run a schedule in a block of threads."""

    duration: float  # for one event, in instructions of the critical path
    events: int
    warps: int
    assigned: Assignment


@dataclass(frozen=True)
class CudaTarget(Target):
    """A GPU architecture, by its compute capability, such as 90 for an H100."""

    capability: int
    nvrtc_version: tuple[int, ...]
    shared_bytes: int  # the most that one block can have

    def machine(self, real: Type) -> Machine:
        reals = self.shared_bytes // REAL_BYTES[real]
        return Machine(
            accumulators=16,  # larger tiles save loads, but spill registers
            straight_line=2400,  # a longer kernel needs no barriers, but spills registers
            preferred_reals=reals // 3,  # three blocks cover each other's barriers
            scratch_reals=int(0.95 * reals),  # leaves room for momenta, couplings and partial sums
            scratch_bytes=self.shared_bytes,
            tabled_colors=500,  # weights in the code need no loads, but crowd the instruction cache
            cell=2,  # a complex number
            parallel_reals=64,  # a lower figure gives more tasks for the threads, but smaller tiles
            code_budget=2400,  # warps run different routines at once, through one instruction cache
            common_tasks=64,
            neighbour_axes=2,  # two legs of two states tell the NEIGHBOURS apart
            most_unmerged_code=7000,  # merged routines are slower, unless they spare misses of the cache
            has_slow_memory=True,
            matrix_units=real == "f64" and self.capability >= OLDEST_WITH_MATRIX_UNITS,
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
            # Only the IR's own multiply-adds are fused, so that kernels round as they do on a CPU.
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
        table = self._encoded(schedule, real, overflows, self._block(schedule, real))
        # If the allocator's holes push out the second of two blocks, half of the warps would be missing.
        is_alone = 2 * (table.scratch_bytes + _RESERVED_BYTES) > self.shared_bytes + _RESERVED_BYTES
        if is_alone and not overflows and table.events > 1 and table.threads < _most_warps(real) * WARP:
            return self._encoded(schedule, real, overflows, self._block(schedule, real, table.events // 2))
        return table

    def _encoded(self, schedule: Schedule, real: Type, overflows: bool, block: _Block) -> TaskTable:
        cell_bytes = 2 * REAL_BYTES[real]
        cells = _cells(schedule)
        _, events, warps, assigned = block
        as_run = replace(schedule, stages=[[bundle for _, bundle in stage] for stage in assigned])
        schedule, names = in_place(as_run)

        # Scratch is a stack of lines of `columns` cells. A few events lie side by side in each bank of a
        # line, and further events get an area of their own.
        columns = line_cells(real, overflows)
        abreast = min(events, columns)
        banks = choose_banks(schedule, cells, columns // abreast, NEIGHBOURS // events)
        places, lines = allocate(schedule, cells, banks)
        area = lines * columns * cell_bytes
        if lines * columns > _MOST_CELLS:
            raise ComplexityError(f"one helicity of the process needs {area >> 10} KiB of currents")
        parked_places, parked_cells = allocate_parked(schedule)
        parked_bytes = -(-parked_cells * events * cell_bytes // LINE_BYTES) * LINE_BYTES
        is_parked = schedule.is_parked
        addresses = np.where(is_parked, parked_places * events, places * columns + banks * abreast)[names]

        task, event = np.divmod(np.arange(WARP), events)
        origin = event // abreast * area + event % abreast * cell_bytes + overflows * parked_bytes
        words = records(assigned, addresses, is_parked, warps, np.column_stack([event, task, origin]))
        return TaskTable(words, area * events // abreast, events, warps * WARP, parked_bytes)

    def _block(self, schedule: Schedule, real: Type, most_events: int = WARP) -> _Block:
        """Choose the number of events in a block, by the estimated time for each event.

        More events in a block fill its warps better, and more resident blocks cover each other's barriers.
        But each block fetches the instructions for itself, which counts where the code is long.
        """
        renumbered, _ = in_place(schedule)
        event_bytes = 2 * REAL_BYTES[real] * peak(renumbered, _cells(schedule))
        most_warps = _most_warps(real)
        options: list[_Block] = []
        groups = [group for stage in schedule.stages for group in stage]
        has_matrices = any(group.is_matrix for group in groups)
        is_long = (
            sum({group.routine: group.cost for group in groups if not group.is_matrix}.values()) > _LONG_CODE
        )
        most_events = min(most_events, MATRIX_TASKS if has_matrices else WARP)
        for events in (n for n in (1, 2, 4, 8, 16, 32) if n <= most_events):
            size = _ALLOCATION_OVERHEAD * events * event_bytes + _RESERVED_BYTES
            resident = int(np.clip((self.shared_bytes + _RESERVED_BYTES) // size, 1, most_warps // 2))
            if resident > 1 or not options or (is_long and size <= _FULLEST * self.shared_bytes):
                warps = most_warps // resident
                assigned, length = assign_warps(schedule, WARP // events, warps)
                slowdown = 1 + is_long * _FETCHING_PER_BLOCK * (resident - 1)
                options.append(_Block(slowdown * length / (events * resident), events, warps, assigned))
        return min(options)


def _most_warps(real: Type) -> int:
    """Those that the registers of one multiprocessor hold."""
    return _REGISTER_FILE // (_REGISTERS[real] * WARP * _SCHEDULERS) * _SCHEDULERS


def _cells(schedule: Schedule) -> np.ndarray:
    """The cells of scratch that each value takes."""
    return np.where(schedule.is_parked, 0, (schedule.lengths + 1) // 2)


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
