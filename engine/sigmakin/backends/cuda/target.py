"""Compiles IR for a GPU architecture, and deals a schedule's tasks out to warps. Needs NVRTC but no GPU."""

import heapq
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.backends.cuda.source import CHUNK_WORDS, HEADER_WORDS, IDLE, LAST_RECORD, LINE_BYTES, render
from sigmakin.backends.interface import Binary, Table, Target
from sigmakin.errors import CompilerError, ComplexityError, DeviceError, InputError
from sigmakin.kernel.ir import Module, Type
from sigmakin.kernel.memory import allocate, choose_banks, peak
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
_REGISTER_FILE, _RESERVED_BYTES, _WARP = 65536, 1024, 32
_BYTES = {"f32": 4, "f64": 8}
_RECORD_COST = 40  # the instructions that fetching and dispatching a record is worth


@dataclass(frozen=True)
class CudaTarget(Target):
    """The defaults are the best of a sweep on an H100."""

    capability: int
    nvrtc_version: tuple[int, ...]
    registers: int = 128
    accumulators: int = 16
    straight_line: int = 5000
    blocks: int = 3  # that should fit a multiprocessor, so that one computes while another waits at a barrier
    event_share: float = 0.4  # of the shared memory that one event may take before it is split into passes
    parallel_reals: int = 64

    @property
    def shared_bytes(self) -> int:
        return _SHARED_KIB.get(self.capability, 47) << 10

    def machine(self, real: Type) -> Machine:
        scratch_reals = int(self.event_share * self.shared_bytes / _BYTES[real])
        return Machine(self.accumulators, self.straight_line, scratch_reals, 2, self.parallel_reals)

    def source(self, module: Module) -> str:
        return render(module, self.registers, module.largest_scratch <= self.shared_bytes)

    def compile(self, module: Module) -> Binary:
        nvrtc = _nvrtc()
        program = nvrtc.createProgram(self.source(module), "sigmakin.cu", [], [])
        try:
            # Only the IR's own multiply-adds are fused, so that glue kernels round as they do on a CPU.
            nvrtc.compileProgram(program, [f"-arch=sm_{self.capability}", "-fmad=false", "-std=c++17", "-w"])
            return Binary.of(module, nvrtc.getCUBIN(program))
        except nvrtc.NVRTCError as error:
            raise CompilerError(
                f"NVRTC refused the generated code: {nvrtc.getProgramLog(program)[:2000]}"
            ) from error
        finally:
            nvrtc.destroyProgram(program)

    def encode(self, schedule: Schedule, real: Type) -> Table:
        cell_bytes, cells = 2 * _BYTES[real], (schedule.widths + 1) // 2
        columns = LINE_BYTES // cell_bytes
        room = ((self.shared_bytes + _RESERVED_BYTES) // self.blocks - _RESERVED_BYTES) / (
            1.05 * cell_bytes * peak(schedule, cells)
        )
        events = min(1 << max(int(math.log2(room)), 0), _WARP)
        side_by_side = min(events, columns)
        banks = choose_banks(schedule, cells, columns // side_by_side)
        places, lines = allocate(schedule, cells, banks)
        if lines * columns > 1 << 16:
            raise ComplexityError(
                f"one helicity of the process needs {lines * LINE_BYTES >> 10} KiB of currents"
            )
        size = lines * LINE_BYTES * (events // side_by_side)
        resident = max((self.shared_bytes + _RESERVED_BYTES) // (size + _RESERVED_BYTES), 1)
        warps = max(_REGISTER_FILE // (self.registers * _WARP * 4) * 4 // resident, 2)
        words = _records(schedule, places * columns + banks * side_by_side, _WARP // events, warps)
        return Table(words, size, events, warps * _WARP)


def _records(schedule: Schedule, addresses: np.ndarray, tasks: int, warps: int) -> np.ndarray:
    """Where each warp's records start, then the records. In each stage the longest go first, to the idlest warp."""
    streams: list[list[np.ndarray]] = [[] for _ in range(warps)]
    barriers = [0] * warps

    def append(warp: int, record: np.ndarray) -> None:
        while barriers[warp] > 255:
            streams[warp].append(_bare(IDLE, 255, tasks))
            barriers[warp] -= 255
        record[0, :, 1] |= barriers[warp]
        streams[warp].append(record)
        barriers[warp] = 0

    for stage in schedule.stages:
        loads = [(0, warp) for warp in range(warps)]
        for step in sorted(stage, key=lambda step: -step.cost):
            rows = np.hstack([addresses[step.ports], step.words])
            chunks = math.ceil((HEADER_WORDS + rows.shape[1]) / CHUNK_WORDS)
            if chunks > 255 or rows.max() > 0xFFFF:
                raise ComplexityError("a current of the process has too many terms")
            padded = np.zeros((math.ceil(len(rows) / tasks) * tasks, chunks * CHUNK_WORDS), np.uint16)
            padded[:, :HEADER_WORDS] = step.routine, chunks << 8
            padded[len(rows) :, 0] = IDLE
            padded[: len(rows), HEADER_WORDS : HEADER_WORDS + rows.shape[1]] = rows
            for record in padded.reshape(-1, tasks, chunks, CHUNK_WORDS).transpose(0, 2, 1, 3):
                load, warp = loads[0]
                heapq.heapreplace(loads, (load + step.cost + _RECORD_COST, warp))
                append(warp, record)
        barriers = [count + 1 for count in barriers]
    for warp in range(warps):
        append(warp, _bare(LAST_RECORD, 0, tasks, chunks=0))
    flat = [np.concatenate([record.ravel() for record in stream]) for stream in streams]
    starts = np.cumsum([_WARP * 2, *map(len, flat)])[:-1] // CHUNK_WORDS
    return np.concatenate([np.resize(starts, _WARP).astype(np.uint32).view(np.uint16), *flat])


def _bare(routine: int, barriers: int, tasks: int, chunks: int = 1) -> np.ndarray:
    record = np.zeros((1, tasks, CHUNK_WORDS), np.uint16)
    record[0, :, :HEADER_WORDS] = routine, chunks << 8 | barriers
    return record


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
