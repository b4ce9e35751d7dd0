"""Adds the tasks that weight the products of a `Gram` and write its sums."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sigmakin.lowering.partials import FAN_IN, Partials
from sigmakin.lowering.sums import GramSum, OutputEntry
from sigmakin.process.rules import Coefficient
from sigmakin.tasks.graph import Layout, TaskGraph
from sigmakin.tasks.products import WeightedTotals, table_immediates
from sigmakin.tasks.spin_vectors import POLARIZATION_PAIRS, TENSOR_COMPONENTS, WriteSpinTensor
from sigmakin.tasks.squares import Write

# A leg and two factors, the lower first. Without a leg, the factors are amplitudes. With one, they are the
# amplitudes for that leg's polarisations: factor 2s is amplitude s for x, and 2s + 1 is the same for y.
Product = tuple[int | None, int, int]
Part = tuple[int, int]  # the number of a sum, and for an open leg that of one of the POLARIZATION_PAIRS

_FEW_PRODUCTS = 600  # so many running totals take little of the scratch
_ROWS, _COLUMNS, _COLUMN_STEP = 4, 32, 4  # of one task's weights; padded, so that few routines are needed


class Weights:
    """Knows which products the sums need, and with what weights."""

    def __init__(self, graph: TaskGraph, sums: Sequence[GramSum], layout: Layout) -> None:
        self._graph, self._sums, self._layout = graph, sums, layout
        # If some leg is open, the plain sums are taken from its products, too.
        spare_leg = next((each.open_leg for each in sums if each.open_leg is not None), None)
        self._parts = [list(_parts(each, spare_leg)) for each in sums]
        needed = {product for parts in self._parts for part in parts for product in part}
        self.pairs: dict[int | None, list[tuple[int, int]]] = defaultdict(list)  # the factors, by leg
        for leg, a, b in sorted(needed):
            self.pairs[leg].append((a, b))
        # If so, each stage's products should be weighted at once, and not be kept until the end.
        self.has_many_products = len(needed) > max(_FEW_PRODUCTS, 2 * len(sums))
        # A sum whose weights are all alike only needs its normalisation changed.
        self._common = {
            number: weights.pop()
            for number, parts in enumerate(self._parts)
            if len(weights := {weight for part in parts for weight in part.values()}) == 1
            and max(map(len, parts)) <= 2
            and not self.has_many_products
        }
        self._uses: dict[Product, list[tuple[Part, float]]] = defaultdict(list)
        for number, parts in enumerate(self._parts):
            for pair, part in enumerate(parts if number not in self._common else ()):
                for product, weight in part.items():
                    self._uses[product].append(((number, pair), weight))
        self._totals: Partials[Part] = Partials(graph)
        self._table = functools.cache(lambda numbers: graph.table(np.frombuffer(numbers).tolist()))

    def apply(self, products: Partials[Product]) -> None:
        """Add these products, with their weights, to the sums."""
        products.finish_as_one()
        rows: dict[Part, dict[Product, float]] = defaultdict(dict)
        for product in products:
            for part, weight in self._uses.get(product, ()):
                rows[part][product] = weight
        parts = sorted(rows)
        for start in range(0, len(parts), _ROWS):
            together = {part: rows[part] for part in parts[start : start + _ROWS]}
            columns = len(set().union(*together.values()))
            is_dense = 2 * sum(map(len, together.values())) > columns * len(together)
            for own in [together] if is_dense else [{part: row} for part, row in together.items()]:
                self._add_rows(products, own)

    def _add_rows(self, products: Partials[Product], rows: Mapping[Part, Mapping[Product, float]]) -> None:
        columns = list(dict.fromkeys(product for row in rows.values() for product in row))
        tasks = math.ceil(len(columns) / _COLUMNS)
        width = math.ceil(len(columns) / tasks / _COLUMN_STEP) * _COLUMN_STEP
        tasks = math.ceil(len(columns) / width)
        weights = np.zeros((tasks * width, len(rows)))
        weights[: len(columns)] = [[row.get(product, 0) for row in rows.values()] for product in columns]
        inputs = np.pad(
            [products[product][0] for product in columns], (0, len(weights) - len(columns)), "edge"
        )
        tables = [table_immediates(self._table(own.tobytes())) for own in np.split(weights, tasks)]
        outputs = self._graph.values(len(rows) * tasks, 1).reshape(len(rows), tasks)
        stage = max(map(products.ready, columns))
        self._graph.add(stage, WeightedTotals(len(rows)), inputs.reshape(tasks, width), outputs.T, tables)
        for part, partials in zip(rows, outputs.tolist(), strict=True):
            self._totals.add(part, partials, stage + 1)

    def condense(self) -> None:
        self._totals.condense()

    def write(
        self, products: Partials[Product], formula: Write, factor: Coefficient, scale: float
    ) -> list[OutputEntry]:
        """Apply the weights to the last products, and write each sum times `scale` × |`factor`|²."""
        if self._uses:
            self.apply(products)
        else:
            products.finish(FAN_IN // 2)
        self._totals.finish()
        entries: list[OutputEntry] = []
        slot = 0
        for number, (output, label, _, leg) in enumerate(self._sums):
            partials, stage = self._partials_of(number, products)
            inputs = [value for own in partials for value in own]
            constant = self._graph.normalisation(factor, scale * self._common.get(number, 1), averaged=True)
            if leg is None:
                self._graph.add(stage, formula, inputs, (), (slot, constant))
                entries.append(OutputEntry(output, label, slot))
                slot += 1
                continue
            tensor = WriteSpinTensor(formula.dimension, formula.power, tuple(map(len, partials)))
            self._graph.add(stage, tensor, inputs, (), (slot, constant, self._layout.name_of(leg)))
            for mu, nu in TENSOR_COMPONENTS:
                both = dict.fromkeys([(mu, nu), (nu, mu)])
                entries += [OutputEntry(output, (label, leg, *indices), slot) for indices in both]
                slot += 1
        return entries

    def _partials_of(self, number: int, products: Partials[Product]) -> tuple[list[list[int]], int]:
        """The last partial sums of each part of a sum, and the first stage that may read them all."""
        parts = self._parts[number]
        if number in self._common:
            partials = [[value for product in part for value in products[product]] for part in parts]
            return partials, max(products.ready(product) for part in parts for product in part)
        keys = [(number, pair) for pair in range(len(parts))]
        return [self._totals[key] for key in keys], max(map(self._totals.ready, keys))


def _parts(gram_sum: GramSum, spare_leg: int | None) -> Iterator[dict[Product, float]]:
    """The weights of the products in a plain sum, or in each of the three that make up a spin tensor."""
    leg = spare_leg if gram_sum.open_leg is None else gram_sum.open_leg
    if leg is None:
        wanted = [[(0, 0, 1.0)]]
    elif gram_sum.open_leg is None:
        wanted = [[(0, 0, 1.0), (1, 1, 1.0)]]
    else:
        wanted = [[(p, q, 0.5), (q, p, 0.5)] for p, q in POLARIZATION_PAIRS]
    step = 1 if leg is None else 2
    for polarizations in wanted:
        part: dict[Product, float] = defaultdict(float)
        for (s, t), weight in gram_sum.weights.items():
            for p, q, share in polarizations:
                a, b = sorted((step * s + p, step * t + q))
                part[leg, a, b] += share * weight
        yield {product: weight for product, weight in part.items() if weight}
