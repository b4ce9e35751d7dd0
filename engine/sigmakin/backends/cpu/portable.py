"""Compiles IR to object files that can be linked into a shared library and run on other machines.

The code assumes only the features of a named instruction set, whatever the compiling machine has.
"""

import hashlib
import platform
from dataclasses import dataclass
from typing import NamedTuple

import llvmlite.binding as llvm

from sigmakin.backends.cpu.target import CpuTarget
from sigmakin.backends.interface import Binary
from sigmakin.errors import InputError
from sigmakin.kernel.ir import Module


class InstructionSet(NamedTuple):
    name: str
    processor: str  # LLVM's name for the oldest processor of the architecture
    features: tuple[str, ...]  # beyond that processor's; GCC and Clang know them by the same names
    simd_bits: int


_AVX2 = ("avx", "avx2", "fma")
# For each architecture, from the set that every processor has up to the newest.
_INSTRUCTION_SETS = {
    "x86_64": (
        InstructionSet("sse2", "x86-64", (), 128),
        InstructionSet("avx2", "x86-64", _AVX2, 256),
        InstructionSet("avx512", "x86-64", (*_AVX2, "avx512f", "avx512dq", "avx512vl", "avx512bw"), 512),
    ),
    "aarch64": (InstructionSet("neon", "generic", (), 128),),
}


def instruction_sets() -> tuple[InstructionSet, ...]:
    """Those of this machine's architecture, whether or not its own processor has them."""
    if platform.system() != "Linux" or platform.machine() not in _INSTRUCTION_SETS:
        raise InputError(
            f"libraries are built on Linux for {' or '.join(_INSTRUCTION_SETS)}, "
            f"and this is {platform.system()} on {platform.machine()}"
        )
    return _INSTRUCTION_SETS[platform.machine()]


@dataclass(frozen=True, eq=False)
class LinkableBinary(Binary):
    """An object file whose symbols differ from those of any other module, and are hidden from programs."""

    tag: str

    def symbol(self, kernel: str) -> str:
        return f"{kernel}_{self.tag}"


@dataclass(frozen=True)
class PortableTarget(CpuTarget):
    @classmethod
    def of(
        cls, instruction_set: InstructionSet, simd_bits: int | None = None, spin_lanes: bool = False
    ) -> "PortableTarget":
        # The oldest set has no further features, and LLVM knows it by its own name.
        features = ",".join(f"+{feature}" for feature in instruction_set.features or [instruction_set.name])
        bits, version = simd_bits or instruction_set.simd_bits, tuple(llvm.llvm_version_info)
        return cls(instruction_set.processor, features, bits, version, spin_lanes)

    def target_machine(self) -> llvm.TargetMachine:
        return self._target_machine(reloc="pic", codemodel="small")

    def compile(self, module: Module) -> LinkableBinary:
        source = self.source(module)
        tag = hashlib.sha256(f"{self!r}{source}".encode()).hexdigest()[:16]

        def rename(parsed: llvm.ModuleRef) -> None:
            for function in parsed.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.name, function.visibility = f"{function.name}_{tag}", "hidden"

        binary = Binary.of(module, self._object_file(module, source, rename))
        return LinkableBinary(**vars(binary), tag=tag)
