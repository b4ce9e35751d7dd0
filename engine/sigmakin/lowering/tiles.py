"""Chooses the helicities that one task covers. A loaded operand then serves several results."""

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


class Placed(NamedTuple):
    term: int
    order: tuple[int, ...]  # of its operands, which a symmetry of the vertex may have changed
    sign: int


class Tiling(NamedTuple):
    """Input k of task t is value number `offsets[t, k]` of source `sources[k]`.

    The sources are, for each placed term, its operands, momenta and coefficients; then those of the pole.
    """

    formula: VertexSum
    placed: tuple[Placed, ...]
    sources: np.ndarray
    offsets: np.ndarray
    outputs: np.ndarray  # offsets into the current's own states


_shared = functools.lru_cache(maxsize=1 << 12)(VertexSum)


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
    """Of all equally good choices this takes the first in an order that ignores the legs' names."""
    sizes = dict(axes)
    _, chosen, placed = min(
        _arrangement(terms, order, sizes)
        for legs in _cheapest(terms, sizes, most_states)
        for order in _orders(terms, legs, sizes)
    )
    others = [leg for leg in sizes if leg not in chosen]
    if neighbour_axes:
        others = _sharing_last(terms, placed, chosen, others, sizes, neighbour_axes)

    def offsets(legs: int) -> np.ndarray:
        own = [leg for leg in sizes if legs >> leg & 1]
        numbers = np.arange(math.prod(sizes[leg] for leg in own)).reshape(
            [sizes[leg] if leg in own else 1 for leg in sizes]
        )
        ordered = numbers.transpose([list(sizes).index(leg) for leg in (*others, *chosen)])
        spread = np.broadcast_to(ordered, [sizes[leg] for leg in others] + list(ordered.shape[len(others) :]))
        return spread.reshape(math.prod(sizes[leg] for leg in others), -1)

    columns, kinds, single = [], [], offsets(0)
    for number, order, _ in placed:
        kind, parts = terms[number]
        kind = kind._replace(sparsities=tuple(kind.sparsities[n] for n in order))
        kinds.append((kind, tuple(_own_axes(parts[n], chosen) for n in order)))
        columns += [offsets(parts[n]) for n, own in zip(order, kind.sparsities, strict=True) if own != ONE]
        columns += [single] * (len(kind.contraction.momenta) + sum(scale.parts > 0 for scale in kind.scales))
    columns += [single] * (2 if pole else 0)
    formula = _shared(spin, sparsity, tuple(kinds), tuple(sizes[leg] for leg in chosen), pole)
    sources = np.repeat(np.arange(len(columns)), [column.shape[1] for column in columns])
    return Tiling(formula, placed, sources, np.hstack([single[:, :0], *columns]), offsets(-1))


def _sharing_last(
    terms: TileTerms,
    placed: tuple[Placed, ...],
    chosen: tuple[int, ...],
    others: list[int],
    sizes: dict[int, int],
    count: int,
) -> list[int]:
    """Let the legs that vary fastest from task to task be those that the fewest loads depend on."""
    operands = [
        (terms[number][0].sparsities[n], terms[number][1][n]) for number, order, _ in placed for n in order
    ]
    loads = [
        sum(sparsity) * math.prod(sizes[leg] for leg in chosen if legs >> leg & 1)
        for sparsity, legs in operands
    ]

    def cost(fastest: tuple[int, ...]) -> tuple[object, ...]:
        holds = [[legs >> leg & 1 for leg in fastest] for _, legs in operands]
        unshared = [
            sum(load for load, bits in zip(loads, holds, strict=True) if all(bits[-n:])) for n in (count, 1)
        ]
        return unshared, holds

    binary = [leg for leg in others if sizes[leg] == 2]
    fastest = min(itertools.permutations(binary, min(count, len(binary))), key=cost)
    return [leg for leg in others if leg not in fastest] + list(fastest)


def _own_axes(legs: int, chosen: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis, leg in enumerate(chosen) if legs >> leg & 1)


def _cheapest(terms: TileTerms, sizes: dict[int, int], most_states: int) -> list[tuple[int, ...]]:
    """The sets of legs that need the fewest loads for each result."""
    operands = [
        (sum(sparsity) + 1, legs)
        for kind, parts in terms
        for sparsity, legs in zip(kind.sparsities, parts, strict=True)
    ]
    shared = 8 + sum(4 * len(kind.contraction.momenta) for kind, _ in terms)
    states: dict[int, int] = {0: 1}
    for leg, size in sizes.items():
        states |= {
            mask | 1 << leg: count * size for mask, count in states.items() if count * size <= most_states
        }
    loads = {
        mask: (shared + sum(width * states[mask & legs] for width, legs in operands)) / count
        for mask, count in states.items()
    }
    fewest = min(loads.values())
    return [tuple(leg for leg in sizes if mask >> leg & 1) for mask in loads if loads[mask] == fewest]


def _orders(terms: TileTerms, legs: tuple[int, ...], sizes: dict[int, int]) -> Iterator[tuple[int, ...]]:
    """Sort the legs by the part they play, and try every order of those that play the same."""
    mask = sum(1 << leg for leg in legs)

    def role(leg: int) -> object:
        holders = [
            (k.contraction.rank, p, (own & mask).bit_count())
            for k, parts in terms
            for p, own in zip(k.sparsities, parts, strict=True)
            if own >> leg & 1
        ]
        return sizes[leg], sorted(holders)

    roles = {leg: role(leg) for leg in legs}
    groups = [list(group) for _, group in itertools.groupby(sorted(legs, key=roles.get), key=roles.get)]  # type: ignore[arg-type]
    for choice in itertools.product(*map(itertools.permutations, groups)):
        yield tuple(itertools.chain(*choice))


def _arrangement(
    terms: TileTerms, chosen: tuple[int, ...], sizes: dict[int, int]
) -> tuple[object, tuple[int, ...], tuple[Placed, ...]]:
    ranked = []
    for number, ((contraction, scales, sparsities), parts) in enumerate(terms):
        operands = [
            (sparsity, _own_axes(legs, chosen)) for sparsity, legs in zip(sparsities, parts, strict=True)
        ]
        best, order, sign = min(
            ([operands[n] for n in order], order, sign) for order, sign in contraction.symmetries
        )
        ranked.append(((contraction.rank, scales, best), Placed(number, order, sign)))
    ranked.sort()
    return (
        ([sizes[leg] for leg in chosen], [rank for rank, _ in ranked]),
        chosen,
        tuple(placed for _, placed in ranked),
    )
