"""Writes all the data and the sizes that `native/library.h` declares."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.backends.cpu import source as frame
from sigmakin.backends.cpu.portable import InstructionSet
from sigmakin.compiler.resolution import Resolved
from sigmakin.runtime.kernels import validation
from sigmakin.runtime.kernels.control import FAULTS_PER_ROW, Header, Segment, segment_field
from sigmakin_service.export import parameter_file
from sigmakin_service.export.c_data import CData, braces, string_literal
from sigmakin_service.export.interface import PLAIN_COLUMNS, Interface, Status
from sigmakin_service.export.parameter_file import Description
from sigmakin_service.export.point_tables import PointTables
from sigmakin_service.export.recording import Recording
from sigmakin_service.export.steps import StepTables

_CACHE_LINE = 64
_FRAME_FIELDS = ("NEXT", "STRETCH", "COUNT", "TABLE", "BUFFERS")
# More rows in a launch fill the vectors of more families, until the buffers fall out of the cache.
_LAUNCH_BYTES, _FEWEST_ROWS, _MOST_ROWS = 1 << 20, 16, 4096


class Variant(NamedTuple):
    """The kernels for one instruction set."""

    instruction_set: InstructionSet
    single: Recording  # for one event at a time
    batch: Recording

    @property
    def few(self) -> int:
        """The most events that are sooner evaluated one by one than in one vector."""
        return max(self.batch.code.operations // self.single.code.operations, 1)


class LibraryTables:
    """`data` and `macros` are for the C compiler, and `objects` for the linker."""

    def __init__(self, resolved: Resolved, interface: Interface, variants: Sequence[Variant]) -> None:
        self.data, self._interface = CData(), interface
        first = variants[0].single
        point = PointTables(first)
        self._steps = steps = StepTables(self.data, interface, point)
        self._define("InstructionSet", "instruction_sets", list(map(self._instruction_set, variants)))
        point.verify(resolved)
        self.objects = steps.objects
        self.description = Description.of(resolved, point.values)
        self.data.offset(self.description.encode())
        self._define_arrays()
        self._define_subprocesses(first)
        self._define_couplings(first.squared_orders)
        faults = _faults(first.code.structure.legs, len(first.subprocesses))
        causes = [(f"EXPORTED_{status.name}", string_literal(text)) for status, text in faults]
        self._define("Fault", "faults", causes)
        rows = min(max(_LAUNCH_BYTES // steps.row_bytes, _FEWEST_ROWS), _MOST_ROWS)
        self.macros = {
            "FILE_FORMAT": f'"{parameter_file.FORMAT}"',
            "LIBRARY_ID": f'"{self.description.id}"',
            "VALUES": len(point.values.quantities),
            "POINT_NUMBERS": len(point.sources),
            "POINT_SOURCES": self.data.offset(np.array(point.sources, np.int32)),
            "POINT_MASSES": point.masses,
            "POINT_STRONG_SQUARED": point.strong_squared,
            "FAMILIES": len(first.code.structure.families),
            "INSTRUCTION_SETS": len(variants),
            "COLUMNS": len(interface.columns),
            "PLAIN_COLUMNS": len(PLAIN_COLUMNS),
            "SUBPROCESS_COLUMN": PLAIN_COLUMNS.index("subprocess"),
            "RESULTS": len(interface.results),
            "OBSERVABLES": len(interface.observables),
            "FAULTS": len(faults),
            "FAULTS_PER_ROW": FAULTS_PER_ROW,
            "SCRATCH_BYTES": steps.scratch_bytes + -steps.scratch_bytes % _CACHE_LINE,
            "CONTROL_BYTES": steps.control_bytes,
            "ROW_BYTES": steps.row_bytes,
            "LAUNCH_ROWS": rows - rows % _FEWEST_ROWS,
            "MOST_BUFFERS": steps.most_buffers,
            **{f"FRAME_{name}": getattr(frame, name) for name in _FRAME_FIELDS},
            **{f"FIELD_{field.name}": field.value for field in Header},
            "FIELD_SEGMENT_ROWS": segment_field(0, Segment.ROWS),
            "FIELD_FAULT": segment_field(0, Segment.FAULT),
        }

    def _define(self, type: str, name: str, items: Sequence[object]) -> None:
        self.data.add(f"const {type} {name}[] = {braces(items)};")

    def _instruction_set(self, variant: Variant) -> tuple[object, ...]:
        name, _, features, simd_bits = variant.instruction_set
        check = f"has_{name}" if features else "NULL"
        if features:
            tests = " && ".join(f'__builtin_cpu_supports("{feature}")' for feature in features)
            self.data.add(f"static bool {check}(void) {{ __builtin_cpu_init(); return {tests}; }}")
        single, batch = self._steps.pipelines(variant.single), self._steps.pipelines(variant.batch)
        return string_literal(name), simd_bits, check, variant.few, single, batch

    def _define_arrays(self) -> None:
        interface, steps = self._interface, self._steps
        arrays = [
            (string_literal(each.name), int(each.is_index), each.dtype.itemsize, row_offset)
            for each, row_offset in zip(
                [*interface.columns, *interface.results], steps.row_offsets, strict=True
            )
        ]
        self._define("Array", "column_arrays", arrays[: len(interface.columns)])
        self._define("Array", "result_arrays", arrays[len(interface.columns) :])
        everything = [each.name for each in interface.results]
        self._define("Mask", "outputs_of", [steps.mask(own or everything) for own in interface.observables])

    def _define_subprocesses(self, recording: Recording) -> None:
        rows = []
        families = (each.family for each in recording.code.structure.subprocesses)
        for each, family in zip(recording.subprocesses, families, strict=True):
            tables = [np.array(table, np.int32) for table in (each.helicities, each.color_flows)]
            particles = tuple(each.pdg_ids), tuple(each.colors)
            rows.append((*particles, family, *map(len, tables), *map(self.data.offset, tables)))
        self._define("Subprocess", "subprocesses", rows)

    def _define_couplings(self, orders: Sequence[Mapping[str, int]]) -> None:
        names = dict.fromkeys(name for order in orders for name in order)
        rows = [(string_literal(name), tuple(order[name] for order in orders)) for name in names]
        self._define("Coupling", "couplings", [*rows, ("NULL",)])


def _faults(legs: int, subprocesses: int) -> list[tuple[Status, str]]:
    """For each code of the validation kernel."""
    tolerance = f"{validation.TOLERANCES['float64']:g} of the incoming energy"
    faults = {
        validation.COLUMN_FAULTS[name]: (
            Status.BAD_INDEX if column.is_index else Status.BAD_VALUE,
            f"{name} is not valid; give {column.accepted.format(last_subprocess=subprocesses - 1)}",
        )
        for name, column in COLUMNS.items()
    }
    faults[validation.NOT_FINITE] = Status.BAD_VALUE, "a momentum is not finite"
    faults[validation.NOT_CONSERVED] = Status.NOT_CONSERVED, f"momentum is not conserved to {tolerance}"
    for leg in range(legs):
        faults[validation.OFF_SHELL + leg] = (
            Status.OFF_SHELL,
            f"particle {leg + 1} of {legs} is off shell; give (E, px, py, pz) with E > 0 and the mass of the "
            f"parameter file, to {tolerance} and {validation.VECTOR_MASS_TOLERANCE:.0%} of a vector's mass",
        )
    other = Status.BAD_VALUE, "it is not valid"  # for the codes of kernels that a library does not have
    return [faults.get(code, other) for code in range(max(faults) + 1)]
