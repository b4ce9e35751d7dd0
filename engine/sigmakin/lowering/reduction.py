"""Adds the tasks that square the amplitudes and sum them over colours and helicities.

This takes the values that hold the amplitudes, one configuration at a time, and the sums that an observable
asks for. Each task gives a partial sum. These are added in a fixed order, so that a result does not depend on
how the tasks are spread over threads.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sigmakin.amplitude.helicity_currents import Configuration, HelicityAxes
from sigmakin.color.matrix import Butterfly, QuadraticForm, Square
from sigmakin.fields.algebra import Sparsity
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.sums import OutputEntry, Sum
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import Formula, TaskGraph
from sigmakin.tasks.squares import (
    ABSENT,
    COMPLEX,
    TABLED_ROWS,
    Butterflies,
    SquareSum,
    TabledSquareSum,
    ToHelicities,
    Total,
    Write,
)

# The values that one task adds or squares. More make fewer tasks, but longer ones that hold up their stage.
_FAN_IN = 16
# The multiply-adds in one task of the colour sum. Smaller tasks divide better among threads, but each loads
# the amplitudes again.
_MOST_OPERATIONS_OF_ONE_TASK = 600
# A quadratic form is one task if its complex components fit the registers: half of them are live at a time.
_MOST_COMPONENTS_OF_ONE_TASK = 24
_COMPONENTS_PER_ACCUMULATOR = 3 / 2  # the same limit, for a device with fewer registers
# A task that does fewer operations with each amplitude that it loads is not worth splitting off.
_OPERATIONS_PER_LOAD = 12
_FEWEST_STATES_TO_ROTATE = 9  # a `ToHelicities` task can always take two massive vectors, which saves a stage

Helicities = tuple[int, ...]
SumKey = tuple[int, Helicities | None]  # the number of a sum, and the helicities if it keeps them apart


class Reduction:
    """Collects the partial sums of each output, as the passes deliver their amplitudes."""

    def __init__(self, graph: TaskGraph, axes: HelicityAxes, sums: Sequence[Sum], machine: Machine) -> None:
        self._graph = graph
        self._axes = axes
        self._sums = sums
        self._machine = machine
        self.by_helicity = any(each.by_helicity for each in sums)
        self._free = axes.of(axes.everything)
        self._linear = [leg for leg in self._free if "x" in axes.states[leg] and self.by_helicity]
        self._block_tasks = functools.cache(self._split_blocks)
        self._partials: dict[SumKey, list[int]] = defaultdict(list)
        self._ready: dict[SumKey, int] = {}  # the first stage that may read a key's partial sums

    def add(
        self, stage: int, configuration: Configuration, values: np.ndarray, sparsities: list[Sparsity]
    ) -> None:
        """Add the tasks that square the amplitudes of one configuration.

        `values[component, state]` is the value that holds an amplitude, and `stage` is the first that may
        read it.
        """
        if self._linear:
            stage, values, sparsities = self._to_helicities(stage, values, sparsities)
        for number, each in enumerate(self._sums):
            labels = self._helicities(configuration) if each.by_helicity else [None]
            self._add_form(stage, values, sparsities, each.form, [(number, label) for label in labels])

    def _add_form(
        self,
        stage: int,
        values: np.ndarray,
        sparsities: list[Sparsity],
        form: QuadraticForm,
        keys: list[SumKey],
    ) -> None:
        """A small form is one task. A large one has a stage of butterflies, then tasks for each block."""
        most = min(self._machine.accumulators * _COMPONENTS_PER_ACCUMULATOR, _MOST_COMPONENTS_OF_ONE_TASK)
        is_small = len(values) <= most
        if is_small or not form.orbits:
            squares = tuple(itertools.chain(*form.blocks))
            formula, members = self._square_sum(tuple(sparsities), form.butterflies, squares, len(keys) > 1)
            self._add_squares(stage, formula, values[members], keys, [])
            return
        if form.butterflies:
            values, sparsities = self._butterflies(stage, values, sparsities, form)
            stage += 1
        _, helicities = keys[0]
        apart = helicities is not None
        for formula, members, immediates in self._block_tasks(form, tuple(sparsities), apart):
            self._add_squares(stage, formula, values[members], keys, immediates)

    def _split_blocks(
        self, form: QuadraticForm, sparsities: tuple[Sparsity, ...], apart: bool
    ) -> list[tuple[Formula, list[int], list[int]]]:
        """The formula, inputs and immediates of each task that squares a block, or some rows of one."""
        tasks = []
        is_tabled = sum(len(row) for block in form.blocks for _, row in block) > self._machine.tabled_colors
        for block in form.blocks:
            used = {sparsities[number] for _, row in block for number, _ in row}
            is_uniform = len(used) == 1 and ABSENT not in used and all(sign > 0 for sign, _ in block)
            if is_tabled and is_uniform and _is_triangular(block):
                starts = range(0, len(block), TABLED_ROWS)
                tasks += [self._tabled(block[n : n + TABLED_ROWS], *used) for n in starts]
                continue
            operations = sum(len(row) for _, row in block)
            per_task = max(_MOST_OPERATIONS_OF_ONE_TASK, _OPERATIONS_PER_LOAD * len(block))
            count = math.ceil(operations / per_task)
            tasks += [(*self._square_sum(sparsities, (), block[n::count], apart), []) for n in range(count)]
        return tasks

    def _tabled(
        self, squares: tuple[Square, ...], sparsity: Sparsity
    ) -> tuple[Formula, list[int], list[int]]:
        """The formula, inputs and immediates of a task that reads the weights of `squares` from a table.

        The inputs are padded to a multiple of TABLED_ROWS, with zero weights, so that few routines are
        needed.
        """
        last = _last_rows(squares)
        columns = sorted(last, key=last.__getitem__)
        padded = math.ceil(len(columns) / TABLED_ROWS) * TABLED_ROWS
        matrix = np.zeros((TABLED_ROWS, padded))
        for line, (_, row) in zip(matrix, squares, strict=False):
            line[[columns.index(number) for number, _ in row]] = [weight for _, weight in row]
        immediate = self._graph.table(matrix.T[np.tril_indices(padded, m=TABLED_ROWS)].tolist())
        return TabledSquareSum(sparsity), columns + columns[-1:] * (padded - len(columns)), [immediate]

    def _helicities(self, configuration: Configuration) -> list[Helicities]:
        """The helicities of each spin state of a configuration, once `_to_helicities` has rotated them."""
        rotated = {"x": -1, "y": 1}
        choices = []
        for leg, (states, fixed) in enumerate(zip(self._axes.states, configuration, strict=True)):
            own = states if leg in self._free else [states[fixed]]
            choices.append([rotated[state] if isinstance(state, str) else state for state in own])
        return list(itertools.product(*choices))

    def _to_helicities(
        self, stage: int, values: np.ndarray, sparsities: list[Sparsity]
    ) -> tuple[int, np.ndarray, list[Sparsity]]:
        """Rotate linear polarisations into helicities, for a few legs in each stage.

        Returns the three arguments as they are after that.
        """
        sizes = {leg: len(self._axes.states[leg]) for leg in self._free}
        most_states = max(self._machine.accumulators, _FEWEST_STATES_TO_ROTATE)
        remaining = list(self._linear)
        while remaining:
            legs = [remaining.pop()]
            while remaining and math.prod(sizes[leg] for leg in (*legs, remaining[-1])) <= most_states:
                legs.append(remaining.pop())
            others = [leg for leg in self._free if leg not in legs]
            order = [self._free.index(leg) for leg in (*others, *legs)]
            tiles = np.arange(values.shape[1]).reshape(list(sizes.values())).transpose(order)
            tiles = tiles.reshape(-1, math.prod(sizes[leg] for leg in legs))
            axes = tuple((sizes[leg], self._axes.legs[leg].incoming) for leg in legs)
            turned = self._graph.values(values.size, 2).reshape(values.shape)
            for sparsity in sorted(set(sparsities) - {ABSENT}):
                rows = [number for number, own in enumerate(sparsities) if own == sparsity]
                ports = (array[rows][:, tiles].reshape(-1, tiles.shape[1]) for array in (values, turned))
                self._graph.add(stage, ToHelicities(sparsity, axes), *ports)
            stage += 1
            values = turned
            sparsities = [ABSENT if own == ABSENT else COMPLEX for own in sparsities]
        return stage, values, sparsities

    def _butterflies(
        self, stage: int, values: np.ndarray, sparsities: list[Sparsity], form: QuadraticForm
    ) -> tuple[np.ndarray, list[Sparsity]]:
        """Add a task for each orbit and spin state, and return the new values and their sparsities."""
        values, sparsities = values.copy(), list(sparsities)
        for orbit in form.orbits:
            present = [number for number in orbit if sparsities[number] != ABSENT]
            if len(orbit) > 1 and present:
                result = tuple(map(any, zip(*(sparsities[number] for number in present), strict=True)))
                local = tuple((orbit.index(i), orbit.index(j)) for i, j in form.butterflies if i in orbit)
                outputs = self._graph.values(values[orbit].size, sum(result)).reshape(len(orbit), -1)
                formula = Butterflies(tuple(sparsities[number] for number in orbit), local, result)
                self._graph.add(stage, formula, values[present].T, outputs.T)
                values[orbit] = outputs
                for number in orbit:
                    sparsities[number] = result
        return values, sparsities

    def _square_sum(
        self,
        sparsities: tuple[Sparsity, ...],
        butterflies: tuple[Butterfly, ...],
        squares: tuple[Square, ...],
        apart: bool,
    ) -> tuple[Formula, list[int]]:
        """A formula with the weights of `squares` in its code, and the components that it reads."""
        used = sorted({n for _, row in squares for n, _ in row}.union(*butterflies))
        local = {number: position for position, number in enumerate(used)}
        # One task takes as many spin states as divide them evenly and keep its inputs within _FAN_IN.
        total = self._axes.size(self._axes.everything)
        states = max(
            n for n in range(1, _FAN_IN + 1) if total % n == 0 and (n == 1 or n * len(used) <= _FAN_IN)
        )
        formula = SquareSum(
            tuple(sparsities[number] for number in used),
            tuple((local[i], local[j]) for i, j in butterflies),
            tuple(Square(sign, tuple((local[n], weight) for n, weight in row)) for sign, row in squares),
            states,
            apart,
        )
        return formula, [number for number in used if sparsities[number] != ABSENT]

    def _add_squares(
        self,
        stage: int,
        formula: Formula,
        values: np.ndarray,
        keys: Sequence[SumKey],
        immediates: list[int],
    ) -> None:
        """Add tasks of `formula` for all spin states, and note their partial sums under the keys.

        With a key for each state, the states stay apart. With one key, they are summed.
        """
        if not len(values):
            return
        # Neighbouring tasks take neighbouring states, whose values tend to lie in different banks.
        states_per_task = formula.states if isinstance(formula, SquareSum) else 1
        tiles = np.arange(values.shape[1]).reshape(states_per_task, -1).T
        partials = self._graph.values(tiles.size if len(keys) > 1 else len(tiles), 1)
        outputs = partials[tiles] if len(keys) > 1 else partials[:, None]
        self._graph.add(stage, formula, values.T[tiles].reshape(len(tiles), -1), outputs, immediates)
        for key, own in zip(keys, partials.reshape(len(keys), -1).tolist(), strict=True):
            self._partials[key] += own
            self._ready[key] = max(self._ready.get(key, 0), stage + 1)

    def condense(self, most: int) -> None:
        """Add partial sums up, in a fixed order, until no output has more than `most`."""
        for key, partials in self._partials.items():
            while len(partials) > most:
                fan_in = min(_FAN_IN, len(partials))
                if len(partials) <= _FAN_IN**2 and most > 1:
                    # Two short stages finish sooner than a long one.
                    fan_in = math.isqrt(len(partials) - 1) + 1
                whole = len(partials) - len(partials) % fan_in
                totals = self._graph.values(whole // fan_in, 1)
                self._graph.add(
                    self._ready[key], Total(), np.reshape(partials[:whole], (fan_in, -1)).T, totals[:, None]
                )
                partials[:whole] = totals.tolist()
                self._ready[key] += 1

    def finish(self, formula: Write, factor: Coefficient, mirrored: bool) -> list[OutputEntry]:
        """Write every sum, times the squared modulus of the `factor` that the amplitudes have left out.

        If they are `mirrored`, each helicity combination also stands for its reverse.
        """
        self.condense(2 * _FAN_IN)
        keys = [key for key in self._partials if key[1] is not None]  # those of single helicities
        keys += [(number, None) for number, each in enumerate(self._sums) if not each.by_helicity]
        inflation = 2 ** len(self._linear)  # `ToHelicities` leaves out a factor 1/√2 for each leg
        entries = []
        for slot, key in enumerate(keys):
            number, helicities = key
            output, form, label, by_helicity, averaged = self._sums[number]
            scale = form.scale * (1 if by_helicity else 1 + mirrored) / inflation
            constant = self._graph.normalisation(factor, scale, averaged)
            self._graph.add(self._ready.get(key, 0), formula, self._partials[key], (), (slot, constant))
            entries.append(OutputEntry(output, label if helicities is None else helicities, slot))
            if helicities is not None and mirrored:
                entries.append(OutputEntry(output, tuple(-helicity for helicity in helicities), slot))
        return entries


def _last_rows(squares: Sequence[Square]) -> dict[int, int]:
    """The last row that reads each column."""
    return {number: position for position, (_, row) in enumerate(squares) for number, _ in row}


def _is_triangular(squares: Sequence[Square]) -> bool:
    """Whether each row has a column that no later row reads."""
    return len(set(_last_rows(squares).values())) == len(squares)
