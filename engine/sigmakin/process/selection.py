"""Says which diagrams a process keeps, by their coupling orders and their forbidden or required propagators.

The recursion never sees whole diagrams. So each current carries a `Tag`, and currents whose tags differ are
kept apart until the trees are closed.
"""

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from sigmakin.model.model import Interactions, Particle, Vertex
from sigmakin.process.definition import OrderLimit, ProcessDefinition

WEIGHTED = "WEIGHTED"
_RELATIONS = {"<=": operator.le, "==": operator.eq, ">": operator.gt}
Tree = TypeVar("Tree")
OrderPowers = tuple[int, ...]  # of each coupling order in `Selection.names`


class Tag(NamedTuple):
    """What the selection must remember of a current's diagrams."""

    orders: OrderPowers
    required_seen: frozenset[int]


class Selection:
    """The conditions of one process, or of one of its decays.

    `incoming` has a bit for each incoming leg, and `lowest` keeps only the diagrams of the lowest weighted
    order. Each order that is counted multiplies the currents, so `tracked` can restrict which are.
    """

    def __init__(
        self,
        interactions: Interactions,
        definition: ProcessDefinition,
        incoming: int,
        lowest: bool,
        tracked: Collection[str] | None = None,
    ) -> None:
        limits = [*definition.amplitude_orders]
        limits += [
            OrderLimit(name, "<=", o.limit) for name, o in interactions.orders.items() if o.limit is not None
        ]
        named = (
            {limit.name for limit in (*limits, *definition.squared_orders)}
            if tracked is None
            else set(tracked)
        )
        self.names = sorted(
            named | {WEIGHTED} if lowest else named, key=lambda name: (name != WEIGHTED, name)
        )
        self.binding: set[str] = {WEIGHTED} if lowest else set()  # the orders that have made a difference
        self.blank = Tag((0,) * len(self.names), frozenset())
        self._interactions, self._definition = interactions, definition
        self._incoming, self._lowest = incoming, lowest
        self._limits = [limit for limit in limits if limit.name in self.names]
        self._squared = [limit for limit in definition.squared_orders if limit.name in self.names]
        self._required = frozenset().union(*definition.required_s_channels)
        self._vertex_orders: dict[int, OrderPowers] = {}
        # Orders only grow along a tree, unless the model has negative ones.
        growing = all(value >= 0 for vertex in interactions.vertices for _, value in vertex.orders)
        self._ceilings = [
            limit._replace(relation="<=") for limit in self._limits if growing and limit.relation != ">"
        ]

    def combine(self, vertex: Vertex, tags: Iterable[Tag]) -> Tag | None:
        """The tag of the currents with these tags once a vertex joins them, or None if it exceeds a limit."""
        if id(vertex) not in self._vertex_orders:
            values = dict(vertex.orders)
            values[WEIGHTED] = sum(self._interactions.orders[name].hierarchy * n for name, n in vertex.orders)
            self._vertex_orders[id(vertex)] = tuple(values.get(name, 0) for name in self.names)
        orders = self._vertex_orders[id(vertex)]
        seen = self.blank.required_seen
        for tag in tags:
            orders = tuple(map(operator.add, orders, tag.orders))
            seen = seen | tag.required_seen if tag.required_seen else seen
        return Tag(orders, seen) if not self._ceilings or self._holds(self._ceilings, orders) else None

    def propagate(self, tag: Tag, legs: int, particle: Particle) -> Tag | None:
        """The tag after a propagator, or None if the process forbids that propagator."""
        if particle.pdg in self._definition.forbidden:
            return None
        if legs & self._incoming not in (0, self._incoming):  # a t-channel
            return tag
        flowing_out = particle.anti if legs & self._incoming else particle.pdg
        if flowing_out in self._definition.forbidden_s_channels:
            return None
        if flowing_out in self._required:
            return tag._replace(required_seen=tag.required_seen | {flowing_out})
        return tag

    def promising(self, tags: Collection[Tag]) -> Collection[Tag]:
        """The tags of one current that can be part of a diagram that is kept.

        A diagram of the lowest weighted order holds only currents that are of their own lowest order.
        """
        if not self._lowest or len(tags) == 1:
            return tags
        best = {
            (tag.orders[1:], tag.required_seen): tag
            for tag in sorted(tags, key=lambda t: t.orders, reverse=True)
        }
        return best.values()

    def accept(self, trees: Sequence[tuple[Tag, Tree]]) -> dict[OrderPowers, list[Tree]]:
        """The trees that are kept, by their orders."""
        alternatives = self._definition.required_s_channels or ((),)
        kept: dict[OrderPowers, list[Tree]] = {}
        for tag, tree in trees:
            if any(map(tag.required_seen.issuperset, alternatives)) and self._holds(self._limits, tag.orders):
                kept.setdefault(tag.orders, []).append(tree)
        if self._lowest:
            kept = {orders: kept[orders] for orders in kept if orders[0] == min(kept)[0]}
        # Every pair is tried, since each that fails may show that an order is binding.
        used = {orders for orders in kept for other in kept if self.interfere(orders, other)}
        return {orders: kept[orders] for orders in kept if orders in used}

    def interfere(self, first: OrderPowers, second: OrderPowers) -> bool:
        """Whether the product of amplitudes of these orders meets the limits on squared orders."""
        return self._holds(self._squared, tuple(map(operator.add, first, second)))

    def _holds(self, limits: Sequence[OrderLimit], orders: OrderPowers) -> bool:
        broken = {
            name
            for name, relation, value in limits
            if not _RELATIONS[relation](orders[self.names.index(name)], value)
        }
        self.binding |= broken
        return not broken
