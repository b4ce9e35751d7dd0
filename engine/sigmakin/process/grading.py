"""Splits amplitudes by their coupling orders, and lists the squared orders that their products have.

The recursion merges the diagrams of different orders wherever a process allows it. So this works on the
finished graph of currents, decays included, and splits only the currents that hold several orders.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sigmakin.model.model import Interactions, Vertex
from sigmakin.process.currents import Current, Join
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.selection import OrderPowers

SquaredOrder = tuple[tuple[str, int], ...]  # the power of each coupling order in a product of two amplitudes
_ALWAYS_TOLD_APART = ("QCD", "QED")


def order_names(interactions: Interactions, definition: ProcessDefinition) -> tuple[str, ...]:
    """The coupling orders that are told apart: QCD, QED, and any other that the process names.

    Some models have an order for each of hundreds of coefficients, whose combinations are too many to list.
    """
    named = dict.fromkeys([*_ALWAYS_TOLD_APART, *sorted(_named(definition))])
    return tuple(name for name in named if name in interactions.orders)


def _named(definition: ProcessDefinition) -> set[str]:
    own = {limit.name for limit in (*definition.amplitude_orders, *definition.squared_orders)}
    return own.union(*map(_named, definition.decays))


class Grading:
    """Splits currents by the powers of the coupling orders `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._split = functools.cache(self._split_anew)

    def of_vertex(self, vertex: Vertex) -> OrderPowers:
        return tuple(dict(vertex.orders).get(name, 0) for name in self._names)

    def split(self, current: Current) -> dict[OrderPowers, Current]:
        """Currents of one order each, which add up to this one."""
        return self._split(current)

    def squared(self, first: OrderPowers, second: OrderPowers) -> SquaredOrder:
        return tuple(zip(self._names, _total(first, second), strict=True))

    def squared_orders(
        self, groups: Sequence[Sequence[Join]], interferes: Sequence[Sequence[bool]]
    ) -> frozenset[SquaredOrder]:
        """Those of a subprocess, whose diagrams are in groups as `Trees` has them."""
        powers = [{own for join in group for own, _ in self._split_join(join)} for group in groups]
        return frozenset(
            self.squared(first, second)
            for g, h in itertools.product(range(len(groups)), repeat=2)
            if interferes[g][h]
            for first, second in itertools.product(powers[g], powers[h])
        )

    def _split_anew(self, current: Current) -> dict[OrderPowers, Current]:
        if not current.joins:
            return {(0,) * len(self._names): current}
        joins: dict[OrderPowers, list[Join]] = defaultdict(list)
        for whole in current.joins:
            for powers, join in self._split_join(whole):
                joins[powers].append(join)
        if len(joins) == 1:  # then its parts have one order each, too
            return dict.fromkeys(joins, current)
        return {powers: replace(current, joins=joins[powers]) for powers in sorted(joins)}

    def _split_join(self, join: Join) -> Iterator[tuple[OrderPowers, Join]]:
        own = self.of_vertex(join.vertex)
        for choice in itertools.product(*(self.split(part).items() for part in join.parts)):
            powers, parts = zip(*choice, strict=True)
            yield _total(own, *powers), join._replace(parts=parts)


def _total(*powers: OrderPowers) -> OrderPowers:
    return tuple(map(sum, zip(*powers, strict=True)))
