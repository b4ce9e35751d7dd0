"""⟨M|T_i·T_j|M⟩ for each pair of legs, which soft gluons are radiated with (Catani and Seymour, 1997)."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.color.correlations import charge_products, component_ranges
from sigmakin.color.matrix import color_matrix
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Gram, GramSum
from sigmakin.numbering.tables import Numbering
from sigmakin.observables.observable import Axis, Observable, Output
from sigmakin.observables.orders import by_order_too


def _pair_index(tables: Numbering, label: tuple[object, int, int]) -> tuple[int]:
    i, j = sorted(tables.order[leg] for leg in label[1:])
    return (i + j * (j - 1) // 2,)


def _pairs(tables: Numbering) -> tuple[int]:
    return (math.comb(len(tables.order), 2),)


def _weights(
    matrix: np.ndarray, ranges: Sequence[range], pairs: Iterable[tuple[int, int]]
) -> dict[tuple[int, int], float]:
    """The entries of the matrix that lie between these pairs of amplitudes, on and above the diagonal."""
    kept = np.zeros_like(matrix)
    for s, t in pairs:
        block = np.ix_(ranges[s], ranges[t])
        kept[block] = matrix[block]
    upper = np.triu(kept) + np.tril(kept, -1).T
    return {(row, column): float(upper[row, column]) for row, column in np.argwhere(upper).tolist()}


def plan(output: str, by_order: bool, family: FamilyAmplitudes) -> Plan:
    """The label of an entry is its squared order, if any, and its two legs."""
    amplitudes, bases, pairs = family.interferences(by_order)
    matrices, ranges = charge_products(bases, len(family.legs)), component_ranges(bases)
    sums = [GramSum("me", None, _weights(color_matrix(bases), ranges, pairs[None]))]
    sums += [
        GramSum(output, (order, *legs), _weights(matrix, ranges, own))
        for order, own in pairs.items()
        if (order is not None) == by_order
        for legs, matrix in matrices.items()
    ]
    return Plan(amplitudes, Gram(None, sums), takes_spin_vector=True)


_OUTPUT = Output(
    "color_correlated",
    "⟨M|T_i·T_j|M⟩ for the legs i < j, at index i + j(j − 1)/2. 0 for a colourless leg.",
    Axis.of_array(_pairs, _pair_index),
)
OBSERVABLES = tuple(
    Observable(
        name, (output,), functools.partial(plan, output.name, by_order), gives_me=True, takes_spin_vector=True
    )
    for name, output, by_order in (
        ("color_correlations", _OUTPUT, False),
        ("color_correlations_by_order", by_order_too(_OUTPUT), True),
    )
)
