"""Adds the tasks of a `Gram`: the products of pairs of amplitudes, and the weighted sums of those.

Each product is summed over spin states and colour rows before any weight is applied. So the cost for each
state does not depend on the number of sums, of which the colour correlations have one for each pair of legs.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.helicity_currents import HelicityAxes
from sigmakin.fields.algebra import Sparsity
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.gram_weights import Product, Weights
from sigmakin.lowering.helicities import AmplitudeTable
from sigmakin.lowering.partials import Partials
from sigmakin.lowering.projections import NO_VALUE, Projections, VectorTable, as_they_are
from sigmakin.lowering.sums import Gram, OutputEntry
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import Layout, TaskGraph
from sigmakin.tasks.products import Products, Zero
from sigmakin.tasks.squares import ABSENT, Write

_ACCUMULATORS = 16  # the products of one task, where the machine does not say
# The amplitudes that one task loads. Few make more tasks for the threads, and many leave fewer partial sums.
_FEW_INPUTS, _MANY_INPUTS = 16, 64
_TASKS_TO_GO_ROUND = 64
_SCRATCH_FOR_PARTIALS = 0.3  # of the whole, for the tasks of one stage


class _Tile(NamedTuple):
    """Products that one task takes together. Its pairs count within `factors`."""

    factors: list[int]
    pairs: tuple[tuple[int, int], ...]


class _TileTasks(NamedTuple):
    """The tasks of one tile, each for some of the rows and spin states."""

    formula: Products
    inputs: np.ndarray
    products: list[Product]


class GramSums:
    def __init__(
        self, graph: TaskGraph, axes: HelicityAxes, gram: Gram, layout: Layout, machine: Machine
    ) -> None:
        assert gram.vectors or not gram.one_helicity
        self._graph, self._gram, self._machine = graph, gram, machine
        self._project = (
            Projections(graph, axes, gram.vectors, machine, gram.one_helicity)
            if gram.vectors
            else as_they_are
        )
        self._weights = Weights(graph, gram.sums, layout)
        self._products: Partials[Product] = Partials(graph)
        # The two polarisations of a looped leg meet only after the last pass.
        self._waits = any(leg is not None and axes.fixed >> leg & 1 for leg in self._weights.pairs)
        self._tables: list[VectorTable] = []
        self._tiles = functools.cache(self._find_tiles)
        self._zero = functools.cache(self._add_zero)
        self._mirrored = False
        self._free = 0  # the first stage after those that are full of partial sums

    def add(self, table: AmplitudeTable) -> None:
        self._mirrored = table.mirrored
        self._tables.append(vectors := self._project(table))
        if self._waits and self._machine.has_slow_memory:
            self._graph.park(vectors.values[vectors.values != NO_VALUE])

    def flush(self, condense: bool) -> int:
        return 0 if self._waits else self._multiply(condense)

    def finish(self, formula: Write, factor: Coefficient, inflation: int) -> list[OutputEntry]:
        self._multiply(condense=False)
        scale = self._gram.vectors.scale if self._gram.vectors else 1.0
        scale *= (1 + (self._mirrored and not self._gram.one_helicity)) / inflation
        return self._weights.write(self._products, formula, factor, scale)

    def _multiply(self, condense: bool) -> int:
        """Add the products of all tables so far, in as many stages as their partial sums need for room."""
        tables, self._tables = self._tables, []
        if not tables:
            return 0
        tasks = [each for table in _joined(tables) for each in self._tasks(table)]
        first = max(self._free, *(table.stage for table in tables))
        waves = list(_waves(tasks, _SCRATCH_FOR_PARTIALS * self._machine.scratch_reals / self._machine.cell))
        for stage, wave in enumerate(waves, first):
            for formula, inputs, products in wave:
                outputs = self._graph.values(len(inputs) * len(products), 1).reshape(len(products), -1)
                self._graph.add(stage, formula, inputs, outputs.T)
                for product, partials in zip(products, outputs.tolist(), strict=True):
                    self._products.add(product, partials, stage + 1)
            if self._weights.has_many_products:
                self._weights.apply(self._products)
                self._products = Partials(self._graph)
            if condense or len(waves) > 1:
                self._products.condense()
                self._weights.condense()
        self._free = first + len(waves)
        # The amplitudes keep their scratch until the last of these stages, which the next pass may share.
        return self._free - 1 if len(waves) > 1 else 0

    def _tasks(self, table: VectorTable) -> list[_TileTasks]:
        found = []
        for leg in self._weights.pairs:
            values, sparsities = _factors(table, leg)
            for factors, pairs in self._tiles(leg, sparsities):
                own = values[factors]
                is_present = own != NO_VALUE
                firsts, seconds = map(list, zip(*pairs, strict=True))
                terms = own[:, (is_present[firsts] & is_present[seconds]).any(axis=0)]
                formula = Products(tuple(sparsities[n] for n in factors), pairs)
                if terms.size:
                    found.append((formula, terms, [(leg, factors[a], factors[b]) for a, b in pairs]))
        loads = sum(terms.size for _, terms, _ in found)
        is_short = self._machine.parallel_reals and loads < _TASKS_TO_GO_ROUND * _MANY_INPUTS
        most_inputs = _FEW_INPUTS if is_short else _MANY_INPUTS
        return [
            _TileTasks(formula, self._divided(terms, formula.sparsities, most_inputs), products)
            for formula, terms, products in found
        ]

    def _divided(self, terms: np.ndarray, sparsities: Sequence[Sparsity], most_inputs: int) -> np.ndarray:
        """The inputs of each task. `terms` has a row for each factor, and is padded with zeros."""
        factors, count = terms.shape
        tasks = math.ceil(count / max(most_inputs // factors, 1))
        padded = np.pad(terms, ((0, 0), (0, -count % tasks)), constant_values=NO_VALUE)
        for row, sparsity in zip(padded, sparsities, strict=True):
            if (is_zero := row == NO_VALUE).any():
                row[is_zero] = self._zero(sum(sparsity))
        # Neighbouring tasks take neighbouring states, whose values tend to lie in different banks.
        return padded.reshape(factors, -1, tasks).T.reshape(tasks, -1)

    def _add_zero(self, length: int) -> int:
        value = self._graph.values(1, length)
        self._graph.add(0, Zero(length), (), value)
        return value[0]

    def _find_tiles(self, leg: int | None, sparsities: tuple[Sparsity, ...]) -> list[_Tile]:
        """Cover the products that do not vanish with rectangles, and with triangles on the diagonal."""
        partners: dict[int, set[int]] = defaultdict(set)
        for a, b in self._weights.pairs[leg]:
            if ABSENT not in (sparsities[a], sparsities[b]):
                partners[a].add(b)
        most = self._machine.accumulators or _ACCUMULATORS
        tiles = []
        for firsts in _evenly(sorted(partners), math.isqrt(most)):
            seconds = set().union(*(partners[a] for a in firsts))
            if not seconds.isdisjoint(firsts):
                triangle = itertools.combinations_with_replacement(range(len(firsts)), 2)
                tiles.append(_Tile(firsts, tuple(triangle)))
            for others in _evenly(sorted(seconds - set(firsts)), most // len(firsts)):
                factors = firsts + others
                rectangle = itertools.product(range(len(firsts)), range(len(firsts), len(factors)))
                tiles.append(_Tile(factors, tuple(rectangle)))
        return tiles


def _factors(table: VectorTable, open_leg: int | None) -> tuple[np.ndarray, tuple[Sparsity, ...]]:
    """The values to multiply, with a row for each factor; see `gram_weights.Product`."""
    if open_leg is None:
        return table.values.reshape(len(table.values), -1), table.sparsities
    others = np.delete(table.states, open_leg, axis=1)
    order = np.lexsort([*others.T[::-1], table.states[:, open_leg]])
    amplitudes, rows, _ = table.values.shape
    values = table.values[:, :, order].reshape(amplitudes, rows, 2, -1).swapaxes(1, 2)
    return values.reshape(2 * amplitudes, -1), tuple(own for own in table.sparsities for _ in range(2))


def _joined(tables: Sequence[VectorTable]) -> list[VectorTable]:
    """Tables that can run the same code, as one with the spin states of all."""
    alike: dict[tuple[Sparsity, ...], list[VectorTable]] = defaultdict(list)
    for table in tables:
        alike[table.sparsities].append(table)
    return [
        own[0]._replace(
            values=np.concatenate([table.values for table in own], axis=2),
            states=np.vstack([table.states for table in own]),
        )
        for own in alike.values()
    ]


def _waves(tasks: Sequence[_TileTasks], room: float) -> Iterator[list[_TileTasks]]:
    """Divide the tasks into sets that each leave about `room` partial sums at most."""
    wave: list[_TileTasks] = []
    taken = 0
    for each in tasks:
        size = len(each.inputs) * len(each.products)
        if wave and taken + size > room:
            yield wave
            wave, taken = [], 0
        wave.append(each)
        taken += size
    yield wave


def _evenly(items: list[int], most: int) -> list[list[int]]:
    count = math.ceil(len(items) / most)
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]
