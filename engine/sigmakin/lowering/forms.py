"""Divides a quadratic form, such as the colour sum, into the tasks that evaluate it for one spin state."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.color.matrix import Butterfly, QuadraticForm, Square
from sigmakin.fields.algebra import Sparsity
from sigmakin.kernel.schedule import MATRIX_ROWS, Machine
from sigmakin.lowering.helicities import AmplitudeTable
from sigmakin.tasks.graph import Formula, TaskGraph
from sigmakin.tasks.squares import (
    ABSENT,
    TABLED_ROWS,
    Butterflies,
    MatrixSquareSum,
    SquareSum,
    TabledSquareSum,
    joined_sparsity,
    matrix_table,
)

# The multiply-adds in one task of the colour sum. Smaller tasks divide better among threads, but each loads
# the amplitudes again.
_MOST_OPERATIONS_OF_ONE_TASK = 600
# A quadratic form is one task if its complex components fit the registers: half of them are live at a time.
_MOST_COMPONENTS_OF_ONE_TASK = 24
_COMPONENTS_PER_ACCUMULATOR = 3 / 2  # the same limit, for a device with fewer registers
# A task that does fewer operations with each amplitude that it loads is not worth splitting off.
_OPERATIONS_PER_LOAD = 12
_WIDE_STEP = 64  # wide matrices are padded to a multiple of this, since zeros cost matrix units little


class FormTask(NamedTuple):
    formula: Formula
    components: list[int]  # that it reads
    immediates: tuple[int, ...] = ()
    states: int = 1  # that it takes at once


class Forms:
    """Finds the tasks of each form once, for all passes."""

    def __init__(self, graph: TaskGraph, machine: Machine, most_inputs: int) -> None:
        self._graph, self._machine, self._most_inputs = graph, machine, most_inputs
        self.tasks = functools.cache(self._tasks)
        self._table = functools.cache(lambda numbers: graph.table(list(numbers)))

    def _is_one_task(self, form: QuadraticForm, components: int) -> bool:
        most = min(self._machine.accumulators * _COMPONENTS_PER_ACCUMULATOR, _MOST_COMPONENTS_OF_ONE_TASK)
        return components <= most or not form.orbits

    def transformed(self, table: AmplitudeTable, form: QuadraticForm) -> AmplitudeTable:
        """The amplitudes on which the form's `tasks` act. A large form first has a stage of butterflies."""
        if self._is_one_task(form, len(table.values)):
            return table
        return with_butterflies(self._graph, table, form.butterflies, form.orbits)

    def _tasks(
        self, form: QuadraticForm, sparsities: tuple[Sparsity, ...], states: int, apart: bool
    ) -> list[FormTask]:
        """A small form is one task. A large one has tasks for each block, or for some rows of one."""
        square_sum = functools.partial(self._square_sum, sparsities, states, apart)
        if self._is_one_task(form, len(sparsities)):
            return [square_sum(form.butterflies, tuple(itertools.chain(*form.blocks)))]
        tasks = []
        weights = [sum(len(row) for _, row in block) for block in form.blocks]
        # One dense block spills registers as code, so matrix units take it at half the size.
        is_dense = self._machine.matrix_units and 2 * max(weights, default=0) > self._machine.tabled_colors
        is_tabled = is_dense or sum(weights) > self._machine.tabled_colors
        for_matrices: dict[Sparsity, list[tuple[Square, ...]]] = defaultdict(list)
        for block in form.blocks:
            used = {sparsities[number] for _, row in block for number, _ in row} - {ABSENT}
            is_whole = all(sparsities[number] != ABSENT for _, row in block for number, _ in row)
            is_uniform = len(used) == 1 and all(sign > 0 for sign, _ in block)
            if is_tabled and is_uniform and self._machine.matrix_units:
                starts = range(0, len(block), MATRIX_ROWS)
                for_matrices[used.pop()] += [block[n : n + MATRIX_ROWS] for n in starts]
            elif is_tabled and is_uniform and is_whole and _is_triangular(block):
                starts = range(0, len(block), TABLED_ROWS)
                tasks += [self._tabled(block[n : n + TABLED_ROWS], *used) for n in starts]
            else:
                operations = sum(len(row) for _, row in block)
                per_task = max(_MOST_OPERATIONS_OF_ONE_TASK, _OPERATIONS_PER_LOAD * len(block))
                count = math.ceil(operations / per_task)
                tasks += [square_sum((), block[n::count]) for n in range(count)]
        for sparsity, pieces in for_matrices.items():
            tasks += [self._matrix(squares, sparsities, sparsity) for squares in _packed(pieces)]
        return tasks

    def _tabled(self, squares: tuple[Square, ...], sparsity: Sparsity) -> FormTask:
        """A task that reads the triangular weights of `squares` from a table."""
        last = _last_rows(squares)
        columns, matrix = _padded(squares, sorted(last, key=last.__getitem__), TABLED_ROWS, TABLED_ROWS)
        table = self._table(tuple(matrix.T[np.tril_indices(len(columns), m=TABLED_ROWS)].tolist()))
        return FormTask(TabledSquareSum(sparsity), columns, (table,))

    def _matrix(
        self, squares: tuple[Square, ...], sparsities: tuple[Sparsity, ...], sparsity: Sparsity
    ) -> FormTask:
        """A task for the device's matrix units."""
        present = sorted(number for number in _last_rows(squares) if sparsities[number] != ABSENT)
        step = _WIDE_STEP if len(present) > _WIDE_STEP else MATRIX_ROWS
        columns, matrix = _padded(squares, present, MATRIX_ROWS, step)
        return FormTask(MatrixSquareSum(sparsity), columns, (self._table(matrix_table(matrix)),))

    def _square_sum(
        self,
        sparsities: tuple[Sparsity, ...],
        states: int,
        apart: bool,
        butterflies: tuple[Butterfly, ...],
        squares: tuple[Square, ...],
    ) -> FormTask:
        """A task with the weights of `squares` in its code."""
        used = sorted({n for _, row in squares for n, _ in row}.union(*butterflies))
        if len(squares) == 1 and not butterflies:  # rows with the same weights then run the same code
            row = sorted((-weight, sparsities[n], n) for n, weight in squares[0].row)
            used = [n for _, sparsity, n in row if sparsity != ABSENT]
            squares = (squares[0]._replace(row=tuple((n, -w) for w, _, n in row if n in used)),)
        local = {number: position for position, number in enumerate(used)}
        # One task takes as many spin states as divide them evenly and keep its inputs few.
        most = max(self._most_inputs // max(len(used), 1), 1)
        together = max(n for n in range(1, most + 1) if states % n == 0)
        formula = SquareSum(
            tuple(sparsities[number] for number in used),
            tuple((local[i], local[j]) for i, j in butterflies),
            tuple(Square(sign, tuple((local[n], weight) for n, weight in row)) for sign, row in squares),
            together,
            apart,
        )
        return FormTask(formula, [number for number in used if sparsities[number] != ABSENT], (), together)


def with_butterflies(
    graph: TaskGraph, table: AmplitudeTable, butterflies: Sequence[Butterfly], orbits: list[list[int]]
) -> AmplitudeTable:
    """Add a stage that applies the butterflies, if there are any."""
    if not butterflies:
        return table
    values, sparsities = table.values.copy(), list(table.sparsities)
    for orbit in orbits:
        present = [number for number in orbit if sparsities[number] != ABSENT]
        if len(orbit) > 1 and present:
            result = joined_sparsity([sparsities[number] for number in present])
            local = tuple((orbit.index(i), orbit.index(j)) for i, j in butterflies if i in orbit)
            outputs = graph.values(values[orbit].size, sum(result)).reshape(len(orbit), -1)
            formula = Butterflies(tuple(sparsities[number] for number in orbit), local, result)
            graph.add(table.stage, formula, values[present].T, outputs.T)
            values[orbit] = outputs
            for number in orbit:
                sparsities[number] = result
    return table._replace(stage=table.stage + 1, values=values, sparsities=tuple(sparsities))


def _packed(pieces: list[tuple[Square, ...]]) -> list[tuple[Square, ...]]:
    """Join small blocks, so that they fill the rows of one matrix."""
    matrices: list[tuple[Square, ...]] = []
    for piece in sorted(pieces, key=len, reverse=True):
        for number, matrix in enumerate(matrices):
            if len(matrix) + len(piece) <= MATRIX_ROWS:
                matrices[number] += piece
                break
        else:
            matrices.append(piece)
    return matrices


def _padded(
    squares: Sequence[Square], columns: list[int], rows: int, step: int
) -> tuple[list[int], np.ndarray]:
    """The columns and the weights of `squares` in them, padded with zeros so that few routines are needed."""
    width = math.ceil(len(columns) / step) * step
    position = {number: place for place, number in enumerate(columns)}
    matrix = np.zeros((rows, width))
    for line, (_, row) in zip(matrix, squares, strict=False):
        for number, weight in row:
            if number in position:
                line[position[number]] = weight
    return columns + columns[-1:] * (width - len(columns)), matrix


def _last_rows(squares: Sequence[Square]) -> dict[int, int]:
    """The last row that reads each column."""
    return {number: position for position, (_, row) in enumerate(squares) for number, _ in row}


def _is_triangular(squares: Sequence[Square]) -> bool:
    """Whether each row has a column that no later row reads."""
    return len(set(_last_rows(squares).values())) == len(squares)
