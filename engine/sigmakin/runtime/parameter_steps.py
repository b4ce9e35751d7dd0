"""The steps of the pipelines of `polynomial`, `gradient` and `scan`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sigmakin.amplitude.derived_symbols import SymbolValues
from sigmakin.backends.library import load_module
from sigmakin.errors import ComplexityError
from sigmakin.parameters.expansion import ParameterExpansion
from sigmakin.parameters.scans import ScanPlan
from sigmakin.runtime.code import LoadedCode, LoadedProgram
from sigmakin.runtime.kernels.combination import EntrySums, combination, encode, event_settings
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.pipeline import Role, Stripe, Table
from sigmakin.runtime.point import LoadedPoint, constant_table
from sigmakin.runtime.recipes import Recipe, validated

COUPLING_COLUMNS = frozenset({"alpha_s", "gs"})
_PHASE = "sigma_kin"
_MOST_NUMBERS = 1 << 26  # in the constants and weights of one pipeline; they take 512 MiB
_OPERATIONS_PER_WEIGHT = 8  # on a CPU the combination uses no vector lanes


class ParameterSteps:
    """Builds one pipeline. Kernels write to the slots of `terms`, and `combine` turns those into results."""

    def __init__(self, code: LoadedCode, point: LoadedPoint, recipe: Recipe) -> None:
        self._code, self._recipe = code, recipe
        self.pipeline, self._rows = validated(code, point, recipe)
        self.one_helicity = "helicity" in recipe.columns
        self._strong_squared = point.strong_squared
        self._numbers_left = _MOST_NUMBERS
        self.pipeline.declare("terms", (np.float64, (1,)))
        if self.one_helicity:
            self.pipeline.declare("chosen_helicity", np.int32)
            self._set("choose_helicity", {"helicity_numbers": code.helicity_numbers()})

    def expand(self, expansion: ParameterExpansion) -> None:
        programs = self._code.programs_of(expansion.part(self.one_helicity))
        values = []
        for variants, (program, _, _) in zip(expansion.variants, programs, strict=True):
            by_subprocess = {number: own.values for own in variants for number in own.subprocesses}
            columns = zip(*(by_subprocess[number] for number in sorted(by_subprocess)), strict=True)
            own = SymbolValues(*(np.stack(arrays, axis=-1) for arrays in columns))
            values.append(np.vstack([own.bases, *(symbol.values(own) for symbol in program.derived_symbols)]))
        self._evaluate(programs, values, expansion.alpha_s, 0)

    def evaluate_singly(self, plan: ScanPlan, part: str) -> list[EntrySums]:
        """The part's programs write one slot each. Returns the entries that the single points fill."""
        programs, subprocesses = self._code.programs_of(part), self._code.structure.subprocesses
        places = {symbol: place for place, symbol in enumerate(plan.symbols)}
        columns: list[list[list[int]]] = [[] for _ in programs]
        for own in subprocesses:
            columns[own.family].append([places[symbol] for symbol in own.symbols])
        tables = [np.array(own, int).T for own in columns]
        for slot, (values, alpha_s) in enumerate(plan.singles.values()):
            self._evaluate(programs, [values[table] for table in tables], alpha_s, slot)
        # The kernel of a family whose amplitudes vanish may write nothing.
        written = [number for number, own in enumerate(subprocesses) if programs[own.family].program.slots]
        return [
            EntrySums(written, [([entry], [slot], np.ones(1)) for slot, entry in enumerate(plan.singles)])
        ]

    def combine(self, column: str, shape: tuple[int, ...], sums: Sequence[EntrySums], tile: int = 1) -> None:
        """Fill entries of the result of that name. Those that no call fills are 0."""
        buffer, pipeline = f"result_{column}", self.pipeline
        if clears := buffer not in pipeline.buffers:
            pipeline.declare(buffer, (np.float64, shape), Role.RESULT, column)
        weights = [sum(matrix.size for _, _, matrix in own.tiles) for own in sums]
        self._spend(sum(weights))
        tables = encode(sums, len(self._code.structure.subprocesses), math.prod(shape))
        operations = _OPERATIONS_PER_WEIGHT * (max(weights, default=0) + clears * math.prod(shape))
        kernel = load_module(self._code.backend, combination, tile, clears).kernel("combine", operations)
        bindings = {name: self._upload(table) for name, table in tables.items()}
        pipeline.add(_PHASE, kernel, Header.ROWS, {**bindings, "result": buffer})
        pipeline.operations += operations

    def _evaluate(
        self, programs: Sequence[LoadedProgram], values: Sequence[np.ndarray], alpha_s: float, slot: int
    ) -> None:
        """Run each family's kernel, which writes from this slot on."""
        pipeline, strong_squared = self.pipeline, 4 * math.pi * alpha_s
        if strong_squared != self._strong_squared and COUPLING_COLUMNS.isdisjoint(self._recipe.columns):
            self._set("set_strong_coupling", {"value": self._upload(np.array([strong_squared]))})
            self._strong_squared = strong_squared
        terms = pipeline.buffers["terms"]
        slots = max(*terms.dtype.shape, *(slot + own.program.slots for own in programs), slot + 1)
        pipeline.buffers["terms"] = terms._replace(dtype=np.dtype((np.float64, (slots,))))
        constants = self._upload(constant_table(self._code, programs, values))
        self._spend(constants.array.size)
        for (_, kernel, numbers), (count, rows) in zip(programs, self._rows, strict=True):
            bindings = {
                "constants": constants,
                "numbers": numbers,
                "rows": rows,
                "out": Stripe("terms", slot),
            }
            pipeline.add(_PHASE, kernel, count, bindings)
        pipeline.operations += max(own.program.operations for own in programs)

    def _spend(self, numbers: int) -> None:
        self._numbers_left -= numbers
        if self._numbers_left < 0:
            raise ComplexityError(
                f"the constants of all subprocesses take more than {_MOST_NUMBERS >> 17} MiB; "
                "ask for fewer points or parameters at once"
            )

    def _set(self, kernel: str, tables: Mapping[str, Table]) -> None:
        self.pipeline.add(
            _PHASE, load_module(self._code.backend, event_settings).kernel(kernel, 4), own=tables
        )

    def _upload(self, array: np.ndarray) -> Table:
        return Table.upload(array, self._code.backend)
