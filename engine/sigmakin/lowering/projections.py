"""Adds the tasks that turn the colour components of amplitudes into the rows of their colour vectors."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.color.correlations import ColorVectors
from sigmakin.color.matrix import SparseRow
from sigmakin.fields.algebra import Sparsity
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.forms import with_butterflies
from sigmakin.lowering.helicities import AmplitudeTable
from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.products import Projection, table_immediates
from sigmakin.tasks.squares import ABSENT, TABLED_ROWS, joined_sparsity

NO_VALUE = -1  # in place of a value that is zero
_COMPONENTS_PER_ACCUMULATOR = 3 / 4  # so many complex components fit the registers of one task
_FEWEST_COMPONENTS = 6


class VectorTable(NamedTuple):
    """The values that hold some amplitudes' colour vectors, by amplitude, row and spin state."""

    stage: int  # the first that may read them
    values: np.ndarray
    sparsities: tuple[Sparsity, ...]  # of each amplitude
    states: np.ndarray  # as in an `AmplitudeTable`


class _Task(NamedTuple):
    formula: Projection
    components: list[int]  # that it reads
    amplitude: int
    rows: list[int]  # that it writes
    immediates: tuple[int, ...]


def as_they_are(table: AmplitudeTable) -> VectorTable:
    """Each colour component as a vector of one row."""
    values = np.full_like(table.values, NO_VALUE)
    values[table.present] = table.values[table.present]
    return VectorTable(table.stage, values[:, None], table.sparsities, table.states)


class Projections:
    """With `one_helicity`, the vectors of the helicities that an event has not chosen become zero."""

    def __init__(
        self,
        graph: TaskGraph,
        axes: HelicityAxes,
        vectors: ColorVectors,
        machine: Machine,
        one_helicity: bool,
    ) -> None:
        self._graph, self._axes, self._vectors, self._machine = graph, axes, vectors, machine
        self._one_helicity = one_helicity
        self._tasks = functools.cache(self._find_tasks)
        self._orbit_of = {member: orbit for orbit in vectors.orbits for member in orbit}
        most = max(machine.accumulators * _COMPONENTS_PER_ACCUMULATOR, _FEWEST_COMPONENTS)
        # A small amplitude is one task, which does its own butterflies.
        self._is_small = all(len(self._mixed(rows)) <= most for rows in vectors.rows)

    def __call__(self, table: AmplitudeTable) -> VectorTable:
        graph, vectors = self._graph, self._vectors
        if not self._is_small:
            table = with_butterflies(graph, table, vectors.butterflies, vectors.orbits)
        states = len(table.states)
        values = np.full((len(vectors.rows), max(map(len, vectors.rows), default=0), states), NO_VALUE)
        sparsities = [ABSENT] * len(values)
        helicities = self._helicity_numbers(table) if self._one_helicity else np.zeros((states, 0), int)
        for formula, components, amplitude, rows, immediates in self._tasks(table.sparsities, table.mirrored):
            outputs = graph.values(len(rows) * states, sum(formula.result)).reshape(len(rows), states)
            numbers = np.hstack([np.tile(np.array(immediates, int), (states, 1)), helicities])
            graph.add(table.stage, formula, table.values[components].T, outputs.T, numbers)
            values[amplitude, rows], sparsities[amplitude] = outputs, formula.result
        return VectorTable(table.stage + 1, values, tuple(sparsities), table.states)

    def _helicity_numbers(self, table: AmplitudeTable) -> np.ndarray:
        """For each state, the numbers of its helicity combination and of the reverse one."""
        combinations = itertools.product(*(leg.helicities for leg in self._axes.legs))
        number = {helicities: n for n, helicities in enumerate(combinations)}
        return np.array(
            [
                (number[own], number[tuple(-helicity for helicity in own) if table.mirrored else own])
                for own in table.helicities(self._axes)
            ]
        )

    def _mixed(self, rows: Sequence[SparseRow]) -> list[int]:
        """The components that these rows depend on before the butterflies."""
        return sorted({n for row in rows for number, _ in row for n in self._orbit_of.get(number, [number])})

    def _find_tasks(self, sparsities: tuple[Sparsity, ...], mirrored: bool) -> list[_Task]:
        tasks = []
        for amplitude, all_rows in enumerate(self._vectors.rows):
            rows = {n: kept for n, row in enumerate(all_rows) if (kept := self._present(row, sparsities))}
            result = joined_sparsity([sparsities[n] for n in self._read(list(rows.values()))])
            is_tabled = sum(map(len, rows.values())) > self._machine.tabled_colors
            numbers, step = list(rows), max(len(rows), 1) if self._is_small else TABLED_ROWS
            for start in range(0, len(numbers), step):
                own = [rows[n] for n in numbers[start : start + step]]
                local = {number: place for place, number in enumerate(self._read(own))}
                weights = tuple(tuple((local[n], weight) for n, weight in row) for row in own)
                butterflies = self._vectors.butterflies if self._is_small else ()
                formula = Projection(
                    tuple(sparsities[n] for n in local),
                    tuple((local[i], local[j]) for i, j in butterflies if i in local),
                    len(own) if is_tabled else weights,
                    result,
                    self._one_helicity,
                    mirrored and self._one_helicity,
                )
                immediates = self._table(weights, len(local)) if is_tabled else ()
                components = [n for n in local if sparsities[n] != ABSENT]
                tasks.append(_Task(formula, components, amplitude, numbers[start : start + step], immediates))
        return tasks

    def _read(self, rows: Sequence[SparseRow]) -> list[int]:
        """The components that a task takes for these rows."""
        return self._mixed(rows) if self._is_small else sorted({n for row in rows for n, _ in row})

    def _present(self, row: SparseRow, sparsities: tuple[Sparsity, ...]) -> SparseRow:
        return tuple(entry for entry in row if any(sparsities[n] != ABSENT for n in self._read([(entry,)])))

    def _table(self, rows: Sequence[SparseRow], columns: int) -> tuple[int, int]:
        matrix = np.zeros((columns, len(rows)))
        for number, row in enumerate(rows):
            for column, weight in row:
                matrix[column, number] = weight
        return table_immediates(self._graph.table(matrix.ravel().tolist()))
