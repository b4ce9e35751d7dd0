"""The steps of the pipelines of `polynomial`, `gradient` and `scan`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sigmakin.amplitude.derived_symbols import SymbolValues
from sigmakin.backends.library import load_module
from sigmakin.errors import ComplexityError
from sigmakin.model.model import ParameterPoint
from sigmakin.parameters.expansion import Expansion
from sigmakin.runtime.code import LoadedCode, LoadedProgram
from sigmakin.runtime.kernels.combination import Sums, combination, encode, event_settings
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.pipeline import Role, Stripe, Table
from sigmakin.runtime.point import LoadedPoint, constant_tables, symbol_values
from sigmakin.runtime.recipes import Recipe, validated

COUPLING_COLUMNS = frozenset({"alpha_s", "gs"})
_PHASE = "sigma_kin"
_MOST_CONSTANTS = 1 << 26  # of all the single points of a scan; they take 512 MiB
_OPERATIONS_PER_WEIGHT = 8  # on a CPU the combination uses no vector lanes


class ParameterSteps:
    """Builds one pipeline. Kernels write to slots, and `combine` turns the latest into results."""

    def __init__(self, code: LoadedCode, point: LoadedPoint, recipe: Recipe) -> None:
        self._code, self._recipe = code, recipe
        self.pipeline, self._rows = validated(code, point, recipe)
        self._strong_squared = point.strong_squared
        self._slots = "terms"  # the name of the buffer
        if "helicity" in recipe.columns:
            self.pipeline.declare("chosen_helicity", np.int32)
            self._set("choose_helicity", {"helicity_numbers": code.helicity_numbers()})

    def expand(self, expansion: Expansion, programs: Sequence[LoadedProgram]) -> None:
        self._declare("expansion_slots", max(own.program.slots for own in programs))
        values = []
        for variants, (program, _, _) in zip(expansion.variants, programs, strict=True):
            by_subprocess = {number: own.values for own in variants for number in own.subprocesses}
            columns = zip(*(by_subprocess[number] for number in sorted(by_subprocess)), strict=True)
            own = SymbolValues(*(np.stack(arrays, axis=-1) for arrays in columns))
            values.append(np.vstack([own.bases, *(symbol.values(own) for symbol in program.derived_symbols)]))
        self._evaluate(programs, values, 0)

    def evaluate_singly(
        self, points: Mapping[int, ParameterPoint], programs: Sequence[LoadedProgram], shape: tuple[int, ...]
    ) -> None:
        """Fill these entries of `me`, with programs that write one slot."""
        structure = self._code.structure
        self._declare("point_slots", len(points))
        each = sum(len(own.program.constants) for own in programs) * len(structure.subprocesses)
        if each * len(points) > _MOST_CONSTANTS:
            raise ComplexityError(
                f"{len(points)} points of the scan need a matrix element each, and the constants of only "
                f"{_MOST_CONSTANTS // each} fit the memory; scan fewer at once"
            )
        for slot, point in enumerate(points.values()):
            strong_squared = 4 * math.pi * point.alpha_s
            if strong_squared != self._strong_squared and self._recipe.columns.isdisjoint(COUPLING_COLUMNS):
                self._set("set_strong_coupling", {"value": self._upload(np.array([strong_squared]))})
                self._strong_squared = strong_squared
            self._evaluate(programs, symbol_values(structure, point), slot)
        # The kernel of a family whose amplitudes vanish may write nothing.
        written = [
            n for n, own in enumerate(structure.subprocesses) if points and programs[own.family].program.slots
        ]
        tiles = [([entry], [slot], np.ones(1)) for slot, entry in enumerate(points)]
        self.combine("me", shape, [Sums(written, tiles)])

    def combine(self, column: str, shape: tuple[int, ...], sums: Sequence[Sums], tile: int = 1) -> None:
        """Fill entries of the result of that name. Those that no call fills are 0."""
        buffer, pipeline = f"result_{column}", self.pipeline
        if clears := buffer not in pipeline.buffers:
            pipeline.declare(buffer, (np.float64, shape), Role.RESULT, column)
        tables = encode(sums, len(self._code.structure.subprocesses), math.prod(shape))
        weights = max((sum(matrix.size for _, _, matrix in own.tiles) for own in sums), default=0)
        operations = _OPERATIONS_PER_WEIGHT * (weights + math.prod(shape))
        kernel = load_module(self._code.backend, combination, tile, clears).kernel("combine", operations)
        bindings = {name: self._upload(table) for name, table in tables.items()}
        pipeline.add(_PHASE, kernel, Header.ROWS, {**bindings, "terms": self._slots, "result": buffer})
        pipeline.operations += operations

    def _declare(self, buffer: str, slots: int) -> None:
        self.pipeline.declare(buffer, (np.float64, (max(slots, 1),)))
        self._slots = buffer

    def _evaluate(self, programs: Sequence[LoadedProgram], values: Sequence[np.ndarray], slot: int) -> None:
        constants = constant_tables(self._code, programs, values)
        for (_, kernel, numbers), own, (count, rows) in zip(programs, constants, self._rows, strict=True):
            bindings = {"constants": own, "numbers": numbers, "rows": rows, "out": Stripe(self._slots, slot)}
            self.pipeline.add(_PHASE, kernel, count, bindings)
        self.pipeline.operations += max(own.program.operations for own in programs)

    def _set(self, kernel: str, tables: Mapping[str, Table]) -> None:
        self.pipeline.add(
            _PHASE, load_module(self._code.backend, event_settings).kernel(kernel, 4), own=tables
        )

    def _upload(self, array: np.ndarray) -> Table:
        return Table.upload(array, self._code.backend)
