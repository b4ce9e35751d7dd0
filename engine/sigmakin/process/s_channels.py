"""The s-channel propagators of a subprocess that have a width, from which an event's resonances are chosen.

They are read from the recursion over currents, so no diagram is enumerated. Sets of legs are bit masks.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.process.currents import Current, Join, below, members
from sigmakin.process.trees import Trees

Line = tuple[int, int]  # the final legs that a propagator decays into, and its PDG code
_PHOTON, _Z = 22, 23
_PHOTON_OR_Z = 0  # stands for either in a `Line`; no particle has this code


class SChannels(NamedTuple):
    lines: frozenset[Line]
    in_every_diagram: frozenset[Line]
    from_photon_or_z: frozenset[int]  # the sets of legs that come from one of the two in every diagram

    def reordered(self, order: Sequence[int]) -> "SChannels":
        """With leg n at the position `order[n]`."""

        def moved(legs: int) -> int:
            return sum(1 << order[leg] for leg in members(legs))

        return SChannels(
            frozenset((moved(legs), pdg) for legs, pdg in self.lines),
            frozenset((moved(legs), pdg) for legs, pdg in self.in_every_diagram),
            frozenset(map(moved, self.from_photon_or_z)),
        )


def final_side(side: int, incoming: int, legs: int) -> int:
    """The side of a propagator that holds no incoming leg, or 0 if it is exchanged in the t-channel."""
    initial = (1 << incoming) - 1
    if side & initial == initial:
        return side ^ ((1 << legs) - 1)
    return 0 if side & initial else side


def s_channels(trees: Trees) -> SChannels:
    incoming = sum(leg.incoming for leg in trees.legs)
    lines: set[Line] = set()
    always: dict[Current, set[Line]] = {}

    def in_all(joins: Sequence[Join]) -> set[Line]:
        common: set[Line] | None = None
        for join in joins:
            own = set().union(*(always[part] for part in join.parts))
            if not (common := own if common is None else common & own):
                break
        return common or set()

    for current in below(trees.joins):
        always[current], particle = in_all(current.joins), current.particle
        if current.joins and (legs := final_side(current.legs, incoming, len(trees.legs))):
            if particle.width:
                line = legs, particle.pdg if legs == current.legs else particle.anti
                lines.add(line)
                always[current].add(line)
            if particle.pdg in (_PHOTON, _Z):
                always[current].add((legs, _PHOTON_OR_Z))
    everywhere = in_all(trees.joins)
    return SChannels(
        frozenset(lines),
        frozenset(everywhere & lines),
        frozenset(legs for legs, pdg in everywhere if pdg == _PHOTON_OR_Z),
    )
