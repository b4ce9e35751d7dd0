"""Turns recorded pipelines into the structures of `native/library.h`."""

import itertools
from collections.abc import Iterable

import numpy as np

from sigmakin.errors import CompilerError, InputError
from sigmakin.runtime.control_block import ControlBlock
from sigmakin.runtime.kernels.control import CONTROL_BUFFERS, Header
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Step, Stripe, Table, Tally
from sigmakin_service.export.c_data import CData, string_literal
from sigmakin_service.export.interface import Interface, column_sets
from sigmakin_service.export.point_tables import PointTables
from sigmakin_service.export.recording import RecordedKernel, Recording, sequence_recipe

WORD = 8  # bytes: a field of the control block, a real, and the alignment of every buffer
Address = tuple[str, int, int]  # the fields of a `Binding` in C: its place, offset and row offset


def _whole_words(size: int) -> int:
    return size + -size % WORD


class StepTables:
    """Writes pipelines, and notes the kernels and the memory that they need.

    A row of the workspace starts with room for each column and result. A pipeline's own buffers follow.
    """

    def __init__(self, data: CData, interface: Interface, point: PointTables) -> None:
        self._data, self._interface, self._point = data, interface, point
        arrays = [*interface.columns, *interface.results]
        sizes = (_whole_words(each.dtype.itemsize) for each in arrays)
        *self.row_offsets, self._first_work = itertools.accumulate(sizes, initial=0)
        self._places = {each.name: f"FIRST_COLUMN + {n}" for n, each in enumerate(arrays)}
        self._places["momenta"] = "MOMENTA"
        self._bits = {each.name: 1 << n for n, each in enumerate(interface.results)}
        self.objects: dict[str, bytes] = {}  # by their tags
        self._declared: set[str] = set()
        self.row_bytes, self.scratch_bytes, self.control_bytes, self.most_buffers = self._first_work, 0, 0, 0

    def mask(self, results: Iterable[str]) -> int:
        return sum(self._bits.get(name, 0) for name in set(results))

    def pipelines(self, recording: Recording) -> str:
        """The name of an array with a pipeline for each set of columns and each observable."""
        self._point.add(recording)
        found = []
        sets = column_sets(self._interface.further_columns)
        for columns, outputs in itertools.product(sets, self._interface.observables):
            try:
                fields = self._pipeline(recording.pipeline(sequence_recipe(columns, outputs)))
            except InputError as error:
                fields = (string_literal(str(error)),)
            found.append(self._data.array("Pipeline", [fields]))
        return self._data.array("const Pipeline *", found)

    def _pipeline(self, pipeline: Pipeline) -> tuple[object, ...]:
        control = ControlBlock(pipeline, capacity=0, merged=False)
        blank = np.zeros(control.nbytes, np.uint8)
        control.place(blank, blank)
        control.describe([], rows=0)
        blank.view(np.float64)[Header.STRONG_SQUARED] = 0  # it comes from the parameter file
        self.control_bytes = max(self.control_bytes, control.nbytes)

        buffers: dict[str, Address] = {
            name: ("CONTROL", start - 1, 0) if start else ("NOWHERE", 0, 0)
            for name, start in control.buffers(1).items()  # with a start of 1, only an absent buffer has 0
        }
        row_offset = self._first_work
        for name, (dtype, role, column) in pipeline.buffers.items():
            if role in (Role.INPUT, Role.RESULT) and column in self._places:
                buffers[name] = self._places[column], 0, 0
            else:
                buffers[name] = "WORK", 0, row_offset
                row_offset += _whole_words(dtype.itemsize)
        self.row_bytes = max(self.row_bytes, row_offset)

        def locate(binding: Binding) -> Address:
            if isinstance(binding, Tally):
                return "CONTROL", control.offset(binding), 0
            if isinstance(binding, Table):
                if (start := self._point.start_of(binding)) is None:
                    return "DATA", self._data.offset(binding.array), 0
                return "POINT", WORD * start, 0
            if isinstance(binding, Stripe):
                place, _, first = buffers[binding.buffer]
                return place, 0, first + binding.part * pipeline.buffers[binding.buffer].dtype.base.itemsize
            return ("NOWHERE", 0, 0) if binding is None else buffers[binding]

        steps = list(itertools.chain(*pipeline.phases.values()))
        written = [
            self._step(step, control, serves, list(map(locate, step.bindings)))
            for step, serves in zip(steps, self._served(pipeline, steps), strict=True)
        ]
        gives = self.mask(buffer.column for buffer in pipeline.with_role(Role.RESULT).values())
        in_order = self._data.array("const Step *", written)
        return "NULL", gives, self._data.offset(blank), control.nbytes, len(written), in_order

    def _served(self, pipeline: Pipeline, steps: list[Step]) -> list[int]:
        """For each step, the results that depend on it through the buffers that it writes."""
        results = pipeline.with_role(Role.RESULT)
        needed_for = {name: self.mask([buffer.column]) for name, buffer in results.items()}
        served = []
        for step in reversed(steps):
            names = [each.buffer if isinstance(each, Stripe) else each for each in step.bindings]
            pairs = zip(names, step.kernel.parameters.values(), strict=True)
            used = [(name, spec.writable) for name, spec in pairs if isinstance(name, str)]
            serves = 0
            for name, is_written in used:
                # What writes to the control block may report a fault, which concerns every result.
                own = self.mask(self._bits) if name in CONTROL_BUFFERS else needed_for.get(name, 0)
                serves |= own * is_written
            needed_for |= {name: needed_for.get(name, 0) | serves for name, _ in used}
            served.append(serves)
        return served[::-1]

    def _step(self, step: Step, control: ControlBlock, serves: int, bindings: list[Address]) -> str:
        kernel = step.kernel
        assert isinstance(kernel, RecordedKernel)
        if not isinstance(step.indices, Tally) and step.indices not in (Header.ROWS, Header.PADDED_ROWS):
            raise CompilerError(f"a library cannot count the indices of the kernel {kernel.name}")
        self.objects[kernel.binary.tag] = kernel.binary.code
        if (symbol := kernel.binary.symbol(kernel.name)) not in self._declared:
            self._declared.add(symbol)
            self._data.add(f"Kernel {symbol};")
        self.scratch_bytes = max(self.scratch_bytes, kernel.table.scratch_bytes if kernel.table else 0)
        self.most_buffers = max(self.most_buffers, len(bindings))
        table = self._data.offset(kernel.table.data) if kernel.table else 0
        count = control.offset(step.indices) // WORD
        fields = symbol, table, count, serves, len(bindings), self._data.array("Binding", bindings)
        return self._data.array("Step", [fields])
