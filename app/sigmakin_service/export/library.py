"""Builds a library, with its header, its Fortran module, its parameter file and its tables."""

import json
import platform
import re
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from sigmakin.backends.cpu.portable import InstructionSet, PortableTarget, instruction_sets
from sigmakin.backends.cpu.target import SCALAR_BITS
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.lowering.spin_lanes import may_be_in_lanes
from sigmakin.process.structure import ProcessStructure
from sigmakin_service.export.c_data import DATA_FILE
from sigmakin_service.export.declarations import NATIVE, Declarations, check_name
from sigmakin_service.export.interface import Interface, needed
from sigmakin_service.export.recording import Recording
from sigmakin_service.export.tables import LibraryTables, Variant
from sigmakin_service.link.bridges import refuse_veto
from sigmakin_service.link.library import compile_c

SUFFIXES = {
    ".so": "the library",
    ".h": "its C header",
    ".f90": "its Fortran module",
    ".parameters": "the parameters, which a program opens",
    ".json": "the tables that the results' entries refer to",
}
SIGNATURE = "sigmakin export"  # each of those files holds these words
_PREFIX = "exported"  # of the public names in `native/`
_SOURCES = ("parameters.c", "sequence.c", "subprocesses.c")
# A compiler's own default may be newer than the oldest processor, and so may the flags in CC.
_OLDEST_PROCESSOR = {
    "x86_64": "-march=x86-64 -mno-sse3 -mno-popcnt -mno-lzcnt -mno-bmi -mno-bmi2 -mno-movbe",
    "aarch64": "-march=armv8-a",
}
_FLAGS = (
    "-std=gnu11",
    "-I.",
    "-fno-fast-math",
    "-Wl,-z,noexecstack",
    "-Wl,--no-undefined",
    "-Wl,--exclude-libs,ALL",
    "-lm",
)


class Exported(NamedTuple):
    files: dict[str, bytes]  # by their suffixes
    interface: Interface


def export(
    resolved: Resolved, name: str, only: Collection[str] | None, simd_bits: int, report: Callable[[str], None]
) -> Exported:
    """The library's functions start with `name`, and its widest vectors have at most `simd_bits`.

    `report` is given the name of each instruction set, before the long work for that.
    """
    check_name(name)
    refuse_veto(resolved.process)
    compile_c(["--version"])  # so that a missing compiler is reported at once
    oldest, *newer = instruction_sets()
    report(oldest.name)
    plain = Recording(resolved, PortableTarget.of(oldest, SCALAR_BITS))
    interface = Interface.of(plain, only)
    parts = needed(interface.further_columns, interface.observables)

    def record(target: PortableTarget) -> Recording:
        recording = Recording(resolved, target)
        recording.load(parts)
        return recording

    # Few processors still lack the second set, so batches get no kernels of their own for the first.
    variants = [Variant(oldest, plain, plain if newer else record(PortableTarget.of(oldest)))]
    single: Recording | None = None
    for own in (each for each in newer if each.simd_bits <= simd_bits):
        report(own.name)
        single = single or record(_for_one_event(own, plain.code.structure))  # later sets can run it too
        variants.append(Variant(own, single, record(PortableTarget.of(own))))

    tables = LibraryTables(resolved, interface, variants)
    declarations = Declarations(interface, plain, resolved.process)
    files = {
        ".so": _linked(tables, declarations, name),
        ".h": declarations.header(name).encode(),
        ".f90": declarations.fortran_module(name).encode(),
        ".parameters": tables.description.parameter_file(resolved),
        ".json": json.dumps(_index_tables(resolved, plain)).encode() + b"\n",
    }
    return Exported(files, interface)


def _for_one_event(instruction_set: InstructionSet, structure: ProcessStructure) -> PortableTarget:
    """Without a leg to fill the lanes with, scalars are faster than vectors, since they take less memory."""
    if any(may_be_in_lanes(leg) for family in structure.families for leg in family.legs):
        return PortableTarget.of(instruction_set, spin_lanes=True)
    return PortableTarget.of(instruction_set, SCALAR_BITS)


def _linked(tables: LibraryTables, declarations: Declarations, name: str) -> bytes:
    header = declarations.header(_PREFIX)
    public = re.findall(rf"\b{_PREFIX}_(\w+)\(", header + (NATIVE / "library.h").read_text(encoding="utf-8"))
    macros = tables.macros | {f"{_PREFIX}_{each}": f"{name}_{each}" for each in public if name != _PREFIX}
    objects = {f"{tag}.o": code for tag, code in tables.objects.items()}
    files = {
        "interface.h": header.encode(),
        "process.h": "".join(f"#define {key} {value}\n" for key, value in macros.items()).encode(),
        "data.c": tables.data.source.encode(),
        DATA_FILE: bytes(tables.data.block),
        **objects,
    }
    with tempfile.TemporaryDirectory(prefix="sigmakin-") as folder:
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        inputs = [*(str(NATIVE / each) for each in _SOURCES), "data.c", *objects]
        flags = [*_OLDEST_PROCESSOR[platform.machine()].split(), f"-I{NATIVE}", *_FLAGS]
        compile_c(["-o", "library.so", *inputs, *flags], Path(folder))
        return Path(folder, "library.so").read_bytes()


def _index_tables(resolved: Resolved, recording: Recording) -> dict[str, Any]:
    """What the entries of the results refer to. The masses belong to a parameter file."""
    subprocesses = []
    for subprocess, tables in zip(recording.subprocesses, recording.code.numberings, strict=True):
        own = {key: value for key, value in vars(subprocess).items() if key != "masses"}
        if not recording.code.missing([CHANNEL_LISTS]):
            own["channels"] = [channel.describe() for channel in tables.channels]
        subprocesses.append(own)
    return {
        "written_by": SIGNATURE,
        "process": resolved.process,
        "squared_orders": recording.squared_orders,
        "subprocesses": subprocesses,
    }
