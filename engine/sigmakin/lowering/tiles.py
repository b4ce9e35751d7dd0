"""Tiling: divides the spin states of a current among tasks.

A current is an array with an axis for each free leg. One task computes a tile of that array: all the states
of some legs, for one state of each other leg. An operand depends on only some of the tile's legs, so each
state of it that is loaded serves several results.

This takes the terms of a current and a limit on the size of a tile. It gives the formula that all the tasks
run, and says which states each task reads and writes.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sigmakin.fields.algebra import ONE, Sparsity
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.vertex_sum import TermKind, VertexSum

TileTerms = tuple[tuple[TermKind, tuple[int, ...]], ...]  # with the legs of each operand
AxisSizes = tuple[tuple[int, int], ...]  # a current's free legs with their numbers of states, slowest first


# The reals that a task is taken to load whatever its tile, chiefly the propagator's momentum and denominator.
# A higher figure favours large tiles over tiles whose operands are small.
_LOADS_PER_TASK = 8


class PlacedTerm(NamedTuple):
    """One of the current's terms, as the formula takes it."""

    term: int  # its number in the current
    order: tuple[int, ...]  # of its operands, which a symmetry of the vertex may have changed
    sign: int  # that this change of order brings


class Tiling(NamedTuple):
    """The tasks that compute one current.

    A source is a run of consecutive values, such as the states of an operand. For each placed term in turn,
    the sources are its operands, its momenta and its coefficients. The two outputs of the `Denominator` come
    last. Input k of task t is the value `offsets[t, k]` places after the start of source `sources[k]`.
    """

    formula: VertexSum
    placed: tuple[PlacedTerm, ...]
    sources: np.ndarray
    offsets: np.ndarray
    outputs: np.ndarray  # for each task, the states of the current that it writes


_interned_formula = functools.lru_cache(maxsize=1 << 12)(VertexSum)


@functools.lru_cache(maxsize=1 << 13)
def tile(
    spin: int,
    sparsity: Sparsity,
    pole: Denominator | None,
    terms: TileTerms,
    axes: AxisSizes,
    most_states: int,
    neighbour_axes: int,
) -> Tiling:
    """Choose the tile of at most `most_states` states that needs the fewest loads for each result.

    Of equally good tiles this takes the first in an order that ignores the legs' numbers, so that currents
    which differ only in their legs get the same formula. For `neighbour_axes`, see `Machine`.
    """
    sizes = dict(axes)
    _, chosen, placed = min(
        _arrangement(terms, order, sizes)
        for legs in _cheapest(terms, sizes, most_states)
        for order in _orders(terms, legs, sizes)
    )
    others = [leg for leg in sizes if leg not in chosen]
    if neighbour_axes:
        others = _order_for_neighbours(terms, placed, chosen, others, sizes, neighbour_axes)

    task_shape = [sizes[leg] for leg in others]

    def offsets(legs: int) -> np.ndarray:
        """For a current of those legs, a row for each task with the states that lie in its tile."""
        shape = [size if legs >> leg & 1 else 1 for leg, size in sizes.items()]
        states = np.arange(math.prod(shape)).reshape(shape)
        states = states.transpose([list(sizes).index(leg) for leg in (*others, *chosen)])
        states = np.broadcast_to(states, [*task_shape, *states.shape[len(others) :]])
        return states.reshape(math.prod(task_shape), -1)

    columns, kinds = [], []
    single = offsets(0)  # for a source of one value, which every task reads
    for number, order, _ in placed:
        kind, parts = terms[number]
        kind = kind._replace(sparsities=tuple(kind.sparsities[n] for n in order))
        kinds.append((kind, tuple(_own_axes(parts[n], chosen) for n in order)))
        columns += [offsets(parts[n]) for n, own in zip(order, kind.sparsities, strict=True) if own != ONE]
        columns += [single] * (
            len(kind.contraction.momenta)
            + sum(coefficient.parts > 0 for coefficient in kind.coefficient_kinds)
        )
    columns += [single] * (2 if pole else 0)
    formula = _interned_formula(spin, sparsity, tuple(kinds), tuple(sizes[leg] for leg in chosen), pole)
    sources = np.repeat(np.arange(len(columns)), [column.shape[1] for column in columns])
    inputs = np.hstack([single[:, :0], *columns])  # the empty array keeps the rows if there is no source
    all_legs = sum(1 << leg for leg in sizes)
    return Tiling(formula, placed, sources, inputs, offsets(all_legs))


def _order_for_neighbours(
    terms: TileTerms,
    placed: tuple[PlacedTerm, ...],
    chosen: tuple[int, ...],
    others: list[int],
    sizes: dict[int, int],
    count: int,
) -> list[int]:
    """Order the legs outside the tile so that neighbouring tasks load the same values where they can.

    The last legs vary fastest from task to task. So up to `count` legs of two states go last: those on which
    the fewest loads depend.
    """
    operand_legs, loads = [], []
    for number, order, _ in placed:
        kind, parts = terms[number]
        for n in order:
            states = math.prod(sizes[leg] for leg in chosen if parts[n] >> leg & 1)
            operand_legs.append(parts[n])
            loads.append(sum(kind.sparsities[n]) * states)

    def cost(fastest: tuple[int, ...]) -> tuple[object, ...]:
        """The loads that differ along all these legs, then those that differ along the last."""
        holds = [[legs >> leg & 1 for leg in fastest] for legs in operand_legs]
        differing = [
            sum(load for load, bits in zip(loads, holds, strict=True) if all(bits[-n:])) for n in (count, 1)
        ]
        return differing, holds

    binary = [leg for leg in others if sizes[leg] == 2]
    fastest = min(itertools.permutations(binary, min(count, len(binary))), key=cost)
    return [leg for leg in others if leg not in fastest] + list(fastest)


def _own_axes(legs: int, chosen: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of the tile on which an operand of those legs depends."""
    return tuple(axis for axis, leg in enumerate(chosen) if legs >> leg & 1)


def _cheapest(terms: TileTerms, sizes: dict[int, int], most_states: int) -> list[tuple[int, ...]]:
    """The sets of legs whose tiles need the fewest loads for each result."""
    operands = [
        (sum(sparsity) + 1, legs)  # the reals of one state, and its address
        for kind, parts in terms
        for sparsity, legs in zip(kind.sparsities, parts, strict=True)
    ]
    fixed_loads = _LOADS_PER_TASK + sum(4 * len(kind.contraction.momenta) for kind, _ in terms)
    states = {0: 1}  # of each set of legs, given as bits, that is small enough
    for leg, size in sizes.items():
        states |= {
            mask | 1 << leg: count * size for mask, count in states.items() if count * size <= most_states
        }
    loads = {
        mask: (fixed_loads + sum(length * states[mask & legs] for length, legs in operands)) / count
        for mask, count in states.items()
    }
    fewest = min(loads.values())
    return [tuple(leg for leg in sizes if mask >> leg & 1) for mask in loads if loads[mask] == fewest]


def _orders(terms: TileTerms, legs: tuple[int, ...], sizes: dict[int, int]) -> Iterator[tuple[int, ...]]:
    """The orders of a tile's legs that are worth comparing.

    The legs are sorted by their role, which is their size and the kinds of operand that hold them. Only legs
    of the same role are permuted.
    """
    mask = sum(1 << leg for leg in legs)

    def role(leg: int) -> tuple[int, list[tuple[bytes, Sparsity, int]]]:
        holders = [
            (kind.contraction.rank, sparsity, (own & mask).bit_count())
            for kind, parts in terms
            for sparsity, own in zip(kind.sparsities, parts, strict=True)
            if own >> leg & 1
        ]
        return sizes[leg], sorted(holders)

    roles = {leg: role(leg) for leg in legs}
    ordered = sorted(legs, key=roles.__getitem__)
    groups = [list(group) for _, group in itertools.groupby(ordered, key=roles.__getitem__)]
    for choice in itertools.product(*map(itertools.permutations, groups)):
        yield tuple(itertools.chain(*choice))


def _arrangement(
    terms: TileTerms, chosen: tuple[int, ...], sizes: dict[int, int]
) -> tuple[object, tuple[int, ...], tuple[PlacedTerm, ...]]:
    """Put the terms and their operands in a standard order, for a tile of the `chosen` legs.

    Returns a key that describes the formula without naming any leg, then `chosen`, then the terms.
    """
    ranked = []
    for number, ((contraction, coefficient_kinds, sparsities), parts) in enumerate(terms):
        operands = [
            (sparsity, _own_axes(legs, chosen)) for sparsity, legs in zip(sparsities, parts, strict=True)
        ]
        best, order, sign = min(
            ([operands[n] for n in order], order, sign) for order, sign in contraction.symmetries
        )
        ranked.append(((contraction.rank, coefficient_kinds, best), PlacedTerm(number, order, sign)))
    ranked.sort()
    key = [sizes[leg] for leg in chosen], [rank for rank, _ in ranked]
    return key, chosen, tuple(placed for _, placed in ranked)
