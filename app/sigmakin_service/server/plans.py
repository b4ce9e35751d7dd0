"""The plans of recent calls of `scan`, `polynomial` and `gradient`. Workers repeat their names and points."""

import asyncio
import functools
import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from sigmakin.parameters.plans import ParameterPlan, computes_widths, make_plan
from sigmakin_service.server.bridges import Bridges
from sigmakin_service.server.queries import parse_points
from sigmakin_service.server.schemas import parse_bridge

_MOST_PLANS = 64


@dataclass
class PlanOrder:
    """As the request gives it."""

    bridge_id: str
    creation: bytes | None  # the bridge's JSON, if the batch carries it
    verb: str
    names: Sequence[str]
    points: bytes  # JSON

    @functools.cached_property
    def key(self) -> Hashable:
        digests = (text and hashlib.sha256(text).digest() for text in (self.creation, self.points))
        return self.bridge_id, self.verb, self.names, *digests


class Plans:
    """Used on the event loop only."""

    def __init__(self, bridges: Bridges) -> None:
        self._bridges = bridges
        self._known: LRUCache[Hashable, ParameterPlan] = LRUCache(_MOST_PLANS)

    async def get(self, order: PlanOrder) -> ParameterPlan:
        if order.creation is None:
            self._bridges.require_one_meaning(order.bridge_id)
        if (plan := self._known.get(key := order.key)) is None:
            plan = self._known[key] = await self._bridges.once(key, lambda: self._make(order))
        return plan

    async def _make(self, order: PlanOrder) -> ParameterPlan:
        bridges, points = self._bridges, await asyncio.to_thread(parse_points, order.points)
        if order.creation is None:
            resolved = (await bridges.get(order.bridge_id)).bridge.resolved
        else:
            resolved = await bridges.resolve_carried(order.bridge_id, parse_bridge(order.creation))
        work = functools.partial(make_plan, resolved, order.verb, order.names, points)
        if computes_widths(resolved, points):  # that can take seconds for each point
            return await bridges.compiler.run(f"computing the widths for {resolved.process!r}", work)
        return await bridges.in_thread(work)
