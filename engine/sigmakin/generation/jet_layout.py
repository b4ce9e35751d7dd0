"""Divides a final state into jets and a core, if the sampler of jets suits it.

The *jets* are the light coloured legs that come from no decay. All other legs form the *core*, which recoils
against them and then decays in a fixed cascade. That cascade must hold every peak in the masses of the legs.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sigmakin.generation.topology import Line, Topology, members
from sigmakin.generation.windows import Resonance

_LIGHT = 10.0  # GeV


class JetLayout(NamedTuple):
    """Sets of final legs are bit masks."""

    outgoing: int
    jets: tuple[int, ...]  # legs
    core: int
    decays: tuple[tuple[int, int], ...]  # the two daughters of each; daughters come before their parents


def jet_layout(topologies: Sequence[Topology], chains: Sequence[Sequence[Resonance]]) -> JetLayout | None:
    outgoing, everything = len(topologies[0].final), topologies[0].everything

    def in_all(has_it: Callable[[Line], bool]) -> int:
        return sum(1 << leg for leg in range(outgoing) if all(has_it(each.final[leg]) for each in topologies))

    light = in_all(lambda line: line.mass < _LIGHT)
    clusters = {resonance.legs for chain in chains for resonance in chain}
    jets = (
        in_all(lambda line: line.particle.color != 1) & light & ~functools.reduce(operator.or_, clusters, 0)
    )
    for topology in topologies:
        for legs, exchanged, pdg in topology.propagators:
            if not exchanged and legs not in clusters:
                line, is_light_pair = (
                    topology.lines[pdg],
                    legs.bit_count() == 2 and legs & light & ~jets == legs,
                )
                if (is_light_pair and line.mass < _LIGHT) or topology.can_resonate(line, legs):
                    clusters.add(legs)
    overlap = any(one & other not in (0, one, other) for one, other in itertools.combinations(clusters, 2))
    if overlap or any(cluster & jets for cluster in clusters):
        return None
    core = everything ^ jets or 1 << outgoing - 1  # among jets alone, the last takes the recoil

    def decays(legs: int) -> list[tuple[int, int]]:
        if legs.bit_count() == 1:
            return []
        inner = (cluster for cluster in clusters if cluster != legs and cluster & legs == cluster)
        second = max(
            inner, key=lambda cluster: (cluster.bit_count(), cluster), default=1 << legs.bit_length() - 1
        )
        return [*decays(legs ^ second), *decays(second), (legs ^ second, second)]

    return JetLayout(outgoing, tuple(members(everything ^ core)), core, tuple(decays(core)))
