"""Plans the tasks that sum amplitudes over colours and helicities."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigmakin.amplitude.helicity_currents import Configuration, HelicityAxes
from sigmakin.color.matrix import Butterfly, QuadraticForm, Square
from sigmakin.fields.algebra import Sparsity
from sigmakin.kernel.schedule import Machine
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

_FAN_IN = 16  # partial sums that one task adds
_CODE_LIMIT = 600  # multiply-adds in one task of the colour sum
Helicities = tuple[int, ...]


@dataclass(frozen=True)
class Outputs:
    """What a kernel writes: the colour sum, whole or for each helicity, and then the shares."""

    color: QuadraticForm | None
    by_helicity: bool = False
    shares: Sequence[tuple[Square, ...]] = ()  # each summed over helicities: colour flows, or diagrams


class Reduction:
    def __init__(self, graph: TaskGraph, axes: HelicityAxes, outputs: Outputs, machine: Machine) -> None:
        self._graph, self._axes, self._outputs, self._machine = graph, axes, outputs, machine
        self._free = axes.of(axes.everything)
        self._linear = [leg for leg in self._free if "x" in axes.states[leg] and outputs.by_helicity]
        self._pieces = functools.cache(self._split_blocks)
        self._partials: dict[Helicities | int, list[int]] = defaultdict(list)
        self._ready: dict[Helicities | int, int] = {}  # the first stage that may read a key's partials
        self.helicities: list[Helicities] = []  # of the outputs that come before the shares

    @property
    def excess(self) -> int:
        """The factor by which the change to helicities inflates every output."""
        return 2 ** len(self._linear)

    def add(
        self, stage: int, configuration: Configuration, values: np.ndarray, sparsities: list[Sparsity]
    ) -> None:
        """Take the amplitudes `values[component, state]` of one configuration, which `stage` may read."""
        if self._linear:
            stage, values, sparsities = self._to_helicities(stage, values, sparsities)
        for number, squares in enumerate(self._outputs.shares):
            self._square(stage, values, sparsities, (), squares, [number])
        if (color := self._outputs.color) is None:
            return
        keys = self._helicities(configuration) if self._outputs.by_helicity else [()]
        if 2 * len(values) <= self._machine.accumulators * 3 and len(values) <= 24:
            self._square(
                stage, values, sparsities, color.butterflies, tuple(itertools.chain(*color.blocks)), keys
            )
            return
        if color.butterflies:
            stage, (values, sparsities) = stage + 1, self._butterflies(stage, values, sparsities, color)
        for formula, members, immediates in self._pieces(tuple(sparsities)):
            self._add_squares(stage, formula, values[members], keys, immediates)

    def _split_blocks(self, sparsities: tuple[Sparsity, ...]) -> list[tuple[Formula, list[int], list[int]]]:
        """The formula, inputs and immediates of each task that squares a block, or some rows of one."""
        assert self._outputs.color is not None
        blocks, pieces = self._outputs.color.blocks, []
        is_tabled = sum(len(row) for block in blocks for _, row in block) > self._machine.tabled_colors
        for block in blocks:
            used = {sparsities[number] for _, row in block for number, _ in row}
            if (
                is_tabled
                and len(used) == 1
                and ABSENT not in used
                and all(sign > 0 for sign, _ in block)
                and _is_triangular(block)
            ):
                pieces += [
                    self._tabled(block[n : n + TABLED_ROWS], *used) for n in range(0, len(block), TABLED_ROWS)
                ]
                continue
            count = math.ceil(sum(len(row) for _, row in block) / max(_CODE_LIMIT, 12 * len(block)))
            pieces += [
                (*self._literal(sparsities, (), block[n::count], self._outputs.by_helicity), [])
                for n in range(count)
            ]
        return pieces

    def _tabled(
        self, squares: tuple[Square, ...], sparsity: Sparsity
    ) -> tuple[Formula, list[int], list[int]]:
        last = _last_rows(squares)
        columns = sorted(last, key=last.__getitem__)
        width = len(columns) + -len(columns) % TABLED_ROWS
        matrix = np.zeros((TABLED_ROWS, width))
        for line, (_, row) in zip(matrix, squares, strict=False):
            line[[columns.index(number) for number, _ in row]] = [weight for _, weight in row]
        immediate = self._graph.table(matrix.T[np.tril_indices(width, m=TABLED_ROWS)].tolist())
        return TabledSquareSum(sparsity), columns + columns[-1:] * (width - len(columns)), [immediate]

    def _helicities(self, configuration: Configuration) -> list[Helicities]:
        names = {"x": -1, "y": 1}
        states = [
            own if leg in self._free else own[n : n + 1]
            for leg, (own, n) in enumerate(zip(self._axes.states, configuration, strict=True))
        ]
        return list(
            itertools.product(*([names[s] if isinstance(s, str) else s for s in own] for own in states))
        )

    def _to_helicities(
        self, stage: int, values: np.ndarray, sparsities: list[Sparsity]
    ) -> tuple[int, np.ndarray, list[Sparsity]]:
        sizes = {leg: len(self._axes.states[leg]) for leg in self._free}
        remaining = list(self._linear)
        while remaining:
            legs = [remaining.pop()]
            while remaining and math.prod(sizes[leg] for leg in (*legs, remaining[-1])) <= max(
                self._machine.accumulators, 9
            ):
                legs.append(remaining.pop())
            order = [
                self._free.index(leg)
                for leg in sorted(self._free, key=lambda leg: legs.index(leg) if leg in legs else -1)
            ]
            tiles = np.arange(values.shape[1]).reshape(list(sizes.values())).transpose(order)
            tiles = tiles.reshape(-1, math.prod(sizes[leg] for leg in legs))
            axes = tuple((sizes[leg], self._axes.legs[leg].incoming) for leg in legs)
            turned = self._graph.values(values.size, 2).reshape(values.shape)
            for sparsity in sorted(set(sparsities) - {ABSENT}):
                rows = [number for number, own in enumerate(sparsities) if own == sparsity]
                ports = (array[rows][:, tiles].reshape(-1, tiles.shape[1]) for array in (values, turned))
                self._graph.add(stage, ToHelicities(sparsity, axes), *ports)
            stage, values, sparsities = (
                stage + 1,
                turned,
                [ABSENT if own == ABSENT else COMPLEX for own in sparsities],
            )
        return stage, values, sparsities

    def _butterflies(
        self, stage: int, values: np.ndarray, sparsities: list[Sparsity], color: QuadraticForm
    ) -> tuple[np.ndarray, list[Sparsity]]:
        values, sparsities = values.copy(), list(sparsities)
        for orbit in color.orbits:
            present = [number for number in orbit if sparsities[number] != ABSENT]
            if len(orbit) > 1 and present:
                result = tuple(map(any, zip(*(sparsities[number] for number in present), strict=True)))
                local = tuple((orbit.index(i), orbit.index(j)) for i, j in color.butterflies if i in orbit)
                outputs = self._graph.values(values[orbit].size, sum(result)).reshape(len(orbit), -1)
                formula = Butterflies(tuple(sparsities[number] for number in orbit), local, result)
                self._graph.add(stage, formula, values[present].T, outputs.T)
                values[orbit] = outputs
                for number in orbit:
                    sparsities[number] = result
        return values, sparsities

    def _square(
        self,
        stage: int,
        values: np.ndarray,
        sparsities: Sequence[Sparsity],
        butterflies: tuple[Butterfly, ...],
        squares: tuple[Square, ...],
        keys: Sequence[Helicities | int],
    ) -> None:
        formula, members = self._literal(tuple(sparsities), butterflies, squares, len(keys) > 1)
        self._add_squares(stage, formula, values[members], keys, [])

    def _literal(
        self,
        sparsities: tuple[Sparsity, ...],
        butterflies: tuple[Butterfly, ...],
        squares: tuple[Square, ...],
        apart: bool,
    ) -> tuple[Formula, list[int]]:
        used = sorted({n for _, row in squares for n, _ in row}.union(*butterflies))
        local, total = (
            {number: position for position, number in enumerate(used)},
            self._axes.size(self._axes.everything),
        )
        formula = SquareSum(
            tuple(sparsities[number] for number in used),
            tuple((local[i], local[j]) for i, j in butterflies),
            tuple(Square(sign, tuple((local[n], weight) for n, weight in row)) for sign, row in squares),
            max(n for n in range(1, _FAN_IN + 1) if total % n == 0 and (n == 1 or n * len(used) <= _FAN_IN)),
            apart,
        )
        return formula, [number for number in used if sparsities[number] != ABSENT]

    def _add_squares(
        self,
        stage: int,
        formula: Formula,
        values: np.ndarray,
        keys: Sequence[Helicities | int],
        immediates: list[int],
    ) -> None:
        """With a key for each state, the states stay apart; with one key, they are summed."""
        if not len(values):
            return
        # Neighbouring tasks take neighbouring states, whose values tend to lie in different banks.
        tiles = (
            np.arange(values.shape[1]).reshape(formula.states if isinstance(formula, SquareSum) else 1, -1).T
        )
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

    def finish(self, formula: Write, color_constant: int, share_constant: int) -> None:
        self.condense(2 * _FAN_IN)
        self.helicities = [key for key in self._partials if isinstance(key, tuple)] or [()] * bool(
            self._outputs.color and not self._outputs.by_helicity
        )
        keys: list[Helicities | int] = [*self.helicities, *range(len(self._outputs.shares))]
        for number, key in enumerate(keys):
            constant = color_constant if isinstance(key, tuple) else share_constant
            self._graph.add(self._ready.get(key, 0), formula, self._partials[key], (), (number, constant))


def _last_rows(squares: Sequence[Square]) -> dict[int, int]:
    """The last row that reads each column."""
    return {number: position for position, (_, row) in enumerate(squares) for number, _ in row}


def _is_triangular(squares: Sequence[Square]) -> bool:
    """Whether each row has a column that no later row reads."""
    return len(set(_last_rows(squares).values())) == len(squares)
