"""Hashes of generated kernels. A change that only moves or renames code leaves all of them as they are."""

import hashlib
from collections.abc import Sequence

from sigmakin.backends.cpu.target import CpuTarget
from sigmakin.backends.cuda.target import CudaTarget
from sigmakin.backends.interface import Target
from sigmakin.compiler.programs import Program
from sigmakin.kernel.ir import Module

# Fixed targets, which need neither their hardware nor NVRTC, since only the source is generated.
TARGETS: dict[str, Target] = {
    "cpu": CpuTarget("x86-64-v4", "+avx512vl,+fma", simd_bits=512, llvm_version=()),
    "cuda": CudaTarget(90, nvrtc_version=(), shared_bytes=227 << 10),
}


def fingerprint(target: Target, module: Module, programs: Sequence[Program]) -> str:
    """Covers the source text, and each program's task table and numbers."""
    digest = hashlib.sha256(target.source(module).encode())
    for program in programs:
        digest.update((program.table.data.tobytes() if program.table else b"") + program.numbers.tobytes())
    return digest.hexdigest()[:16]
