"""Single Feynman diagrams, for the weights that generators use to steer their sampling.

This takes the graph of currents and unfolds it. A diagram is a `Join` below which each current has one join.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from sigmakin.color import flows as color_flows
from sigmakin.errors import ComplexityError
from sigmakin.process.currents import Current, Join, below
from sigmakin.process.rules import RuleBook

MAX_DIAGRAMS = 20_000  # each is compiled and evaluated on its own
MAX_LISTED_CHANNELS = 1_000_000  # of all subprocesses together; each takes 2 KB as dictionaries


def count_channels(joins: Sequence[Join]) -> int:
    """The number of `channel_diagrams`, without listing them."""
    return _largest_vertex(joins)[1]


def check_channel_count(count: int) -> None:
    if count > MAX_DIAGRAMS:
        raise ComplexityError(f"the process has {count} diagrams; channels are limited to {MAX_DIAGRAMS}")


def _largest_vertex(joins: Sequence[Join]) -> tuple[int, int]:
    """The fewest legs that the largest vertex of a diagram can have, and the number of such diagrams."""

    @functools.cache
    def count(current: Current, largest: int) -> int:
        return total(current.joins, largest) if current.joins else 1

    def total(options: Sequence[Join], largest: int) -> int:
        small = (join for join in options if len(join.vertex.particles) <= largest)
        return sum(math.prod(count(part, largest) for part in join.parts) for join in small)

    return next((largest, found) for largest in itertools.count(3) if (found := total(joins, largest)))


def channel_diagrams(joins: Sequence[Join], origins: dict[Current, Current] | None = None) -> list[Join]:
    """The diagrams that MadEvent gives a channel: those whose largest vertex is as small as possible.

    `origins` is filled with the current of `joins` that each of the diagrams' propagators is a term of.
    """
    largest, count = _largest_vertex(joins)
    check_channel_count(count)

    @functools.cache
    def single_currents(current: Current) -> list[Current]:
        terms = [replace(current, joins=[join]) for join in single_joins(current.joins)]
        if origins is not None:
            origins.update(dict.fromkeys(terms, current))
        return terms if current.joins else [current]

    def single_joins(options: Sequence[Join]) -> list[Join]:
        small = (join for join in options if len(join.vertex.particles) <= largest)
        return [
            join._replace(parts=parts)
            for join in small
            for parts in itertools.product(*map(single_currents, join.parts))
        ]

    return single_joins(joins)


def propagators(diagram: Join) -> list[Current]:
    """The currents of a diagram that are not external legs."""
    return [current for current in below([diagram]) if current.joins]


class LeadingFlows:
    """The colour flows that trees reach without any 1/N term."""

    def __init__(self, rules: RuleBook) -> None:
        self._rules = rules
        self._known: dict[Current, set[color_flows.Flow]] = {}

    def __call__(self, joins: Sequence[Join]) -> set[color_flows.Flow]:
        return {
            flow
            for join in joins
            for parts in itertools.product(*map(self._of_current, join.parts))
            for tensor in self._rules[join.vertex][0].color_tensors
            for flow, _ in color_flows.join(tensor, join.vertex_legs, parts, True)
        }

    def _of_current(self, current: Current) -> set[color_flows.Flow]:
        if current not in self._known:
            own = color_flows.external(current.legs.bit_length() - 1, current.particle.color)
            self._known[current] = self(current.joins) if current.joins else {own[0][0]}
        return self._known[current]
