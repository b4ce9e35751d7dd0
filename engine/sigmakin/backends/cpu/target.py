"""Compiles IR to an object file for this machine's processor."""

import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from sigmakin.backends.cpu.source import render
from sigmakin.backends.interface import Binary, Target, TaskTable
from sigmakin.errors import CompilerError, InputError
from sigmakin.kernel.ir import REAL_BYTES, Module, Type
from sigmakin.kernel.memory import allocate, in_place
from sigmakin.kernel.schedule import Machine, Schedule

SCALAR_BITS = 64
llvm_lock = threading.Lock()  # LLVM's global context is not thread-safe


@dataclass(frozen=True)
class CpuTarget(Target):
    """A processor, by LLVM's names for it and its features, and the size of the SIMD vectors to use."""

    processor: str
    features: str
    simd_bits: int
    llvm_version: tuple[int, ...]
    spin_lanes: bool = False  # the lanes hold spin states of one event, in place of several events

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or self.has("neon")

    def lanes(self, real: Type) -> int:
        """The number of reals in one SIMD vector."""
        return 1 if self.simd_bits == SCALAR_BITS else self.simd_bits // 8 // REAL_BYTES[real]

    def machine(self, real: Type) -> Machine:
        many_registers = self.has("avx512vl") or self.has("neon")
        reals_per_kib = 1024 / (self.lanes(real) * REAL_BYTES[real])
        return Machine(
            accumulators=16 if many_registers else 8,  # half of the vector registers; operands need the rest
            straight_line=4000,  # longer functions spare the task table, but are slow to compile
            preferred_reals=int(400 * reals_per_kib),  # within a core's L2 cache
            scratch_reals=int(1000 * reals_per_kib),  # more passes recompute currents; fewer miss the cache
            scratch_bytes=1 << 30,  # no real limit, since the scratch is ordinary memory
            tabled_colors=4000,  # weights in the code need no table, but make the code long
            cell=1,
            parallel_reals=0,
            code_budget=8000,  # larger tiles save loads, until their code outgrows the instruction cache
            common_tasks=32,
            neighbour_axes=0,
            most_unmerged_code=0,
            has_slow_memory=False,
            matrix_units=False,
            spin_lanes=self.lanes(real) if self.spin_lanes else 1,
        )

    def target_machine(self) -> llvm.TargetMachine:
        # The loader may put code and constants more than 2 GB apart, which a smaller model cannot reach.
        return self._target_machine(reloc="static", codemodel="large")

    def _target_machine(self, reloc: str, codemodel: str) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        host = llvm.Target.from_default_triple()
        return host.create_target_machine(
            self.processor, self.features, opt=2, reloc=reloc, codemodel=codemodel
        )

    def source(self, module: Module) -> str:
        return render(module, self.lanes(module.real), self.has_fma, self.spin_lanes)

    def compile(self, module: Module) -> Binary:
        return Binary.of(module, self._object_file(module, self.source(module)))

    def _object_file(
        self, module: Module, source: str, adjust: Callable[[llvm.ModuleRef], None] | None = None
    ) -> bytes:
        with llvm_lock:
            machine = self.target_machine()
            try:
                parsed = llvm.parse_assembly(source)
                parsed.verify()
            except RuntimeError as error:
                raise CompilerError(f"LLVM refused the generated code: {error}") from error
            if adjust:
                adjust(parsed)
            parsed.triple = machine.triple
            parsed.data_layout = str(machine.target_data)
            # Tracing has already done what LLVM's slower passes would, to all but code with variables.
            if not module.routines and not all(kernel.lanes for kernel in module.kernels):
                builder = llvm.create_pass_builder(
                    machine, llvm.create_pipeline_tuning_options(speed_level=2)
                )
                builder.getModulePassManager().run(parsed, builder)
            return machine.emit_object(parsed)

    def encode(self, schedule: Schedule, real: Type, overflows: bool) -> TaskTable:
        """One thread runs all tasks in order. The table is 32-bit words, as `cpu.source` reads them."""
        vector_bytes = self.lanes(real) * REAL_BYTES[real]
        schedule, _ = in_place(schedule)
        places, size = allocate(schedule, schedule.lengths, np.zeros_like(schedule.lengths))
        words: list[np.ndarray] = []
        for stage in schedule.stages:
            for group in stage:
                rows = np.hstack([places[group.ports] * vector_bytes, group.immediates])
                words += [np.array([group.routine, len(rows)]), rows.ravel()]
        words.append(np.array([-1, 0]))  # no routine has this number, so it ends the table
        events = 1 if self.spin_lanes else self.lanes(real)
        return TaskTable(np.concatenate(words).astype(np.int32), size * vector_bytes, events, 1)


@functools.cache
def cpu_target(simd_bits: int | None = None) -> CpuTarget:
    """This machine's processor.

    It uses the widest vectors, unless `simd_bits` or SIGMAKIN_SIMD_BITS says otherwise.
    """
    with llvm_lock:
        processor = llvm.get_host_cpu_name()
        features = llvm.get_host_cpu_features()
    offered = {512: features.get("avx512f"), 256: features.get("avx"), 128: True}
    widest = max(bits for bits, is_offered in offered.items() if is_offered)
    choices = [str(bits) for bits in (SCALAR_BITS, 128, 256, 512) if bits <= widest]
    chosen = str(simd_bits or os.environ.get("SIGMAKIN_SIMD_BITS") or widest)
    if chosen not in choices:
        raise InputError(
            f"this processor has no SIMD width {chosen}; choose {', '.join(choices)} (64 is scalar)"
        )
    return CpuTarget(processor, features.flatten(), int(chosen), tuple(llvm.llvm_version_info))
