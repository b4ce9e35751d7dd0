"""A flow is symmetric in the two indices of a sextet, and antisymmetric in the three of a junction.

So one flow can be written in several ways. This module lists them and picks a standard one. It also turns
a junction and an antijunction into plain colour lines.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from sigmakin.color.labels import SECOND, Links, junction_labels, junctions, renamed, sextets


def exchanges(firsts: Sequence[int]) -> Iterator[dict[int, int]]:
    """The renamings that exchange the two indices of some of these sextets, beginning with none."""
    for count in range(len(firsts) + 1):
        for chosen in itertools.combinations(firsts, count):
            yield {first: first + SECOND for first in chosen} | {first + SECOND: first for first in chosen}


def signed_orders(labels: Sequence[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each order of a junction's labels, with the sign that ε gives it."""
    return ((order, _sign(order)) for order in itertools.permutations(labels))


def symmetrised(links: Links) -> Iterator[tuple[Links, float]]:
    """Terms whose sum is symmetric in each sextet's indices, and antisymmetric in each junction's labels.

    If all these labels count as triplets, a flow's overlap with the sum is its true overlap with `links`.
    """
    labels = [*links, *links.values()]
    firsts, groups = sextets(labels), junctions(labels)
    for orders in itertools.product(*map(signed_orders, groups)):
        moved = dict(
            zip(itertools.chain(*groups), (new for order, _ in orders for new in order), strict=True)
        )
        weight = math.prod(sign for _, sign in orders) / 2 ** len(firsts)
        yield from ((renamed(links.items(), names | moved), weight) for names in exchanges(firsts))


def standard(links: Links) -> tuple[Links, int]:
    """The one way to write this flow, and its sign. That is 0 if the flow equals its own negative."""
    ways = [
        _with_ordered_junctions(renamed(links.items(), names))
        for names in exchanges(sextets([*links, *links.values()]))
    ]
    chosen, sign = min(ways, key=lambda way: sorted(way[0].items()))
    return chosen, 0 if (chosen, -sign) in ways else sign


def _with_ordered_junctions(links: Links) -> tuple[Links, int]:
    """Numbers the junctions, and the labels of each, in the order of the labels that they are linked to."""
    neighbour = links | {end: start for start, end in links.items()}
    groups = [sorted(group, key=neighbour.__getitem__) for group in junctions(neighbour)]
    groups.sort(key=lambda group: neighbour[group[0]])
    names = {
        old: new for n, group in enumerate(groups) for old, new in zip(group, junction_labels(n), strict=True)
    }
    return renamed(links.items(), names), math.prod(map(_sign, groups))


def junction_pairs(links: Links, linked: bool) -> list[tuple[range, range]]:
    """The pairs of a junction and an antijunction. If `linked`, only those that a bare line connects."""
    pairs = itertools.product(junctions(links.values()), junctions(links))
    return [(ends, starts) for ends, starts in pairs if not linked or any(links[s] in ends for s in starts)]


def determinant(ends: range, starts: range) -> Iterator[tuple[list[tuple[int, int]], int]]:
    """ε_ijk ε^lmn is the determinant of Kronecker deltas. Each term is its pairs of labels, and a sign."""
    return ((list(zip(starts, order, strict=True)), sign) for order, sign in signed_orders(ends))


def _sign(order: Sequence[int]) -> int:
    return -1 if sum(a > b for a, b in itertools.combinations(order, 2)) % 2 else 1
