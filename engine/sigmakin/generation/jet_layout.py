"""Divides a final state into jets and a core, if the sampler of jets suits it.

The *jets* are the light coloured legs and the photons that come from no decay, and so a photon can be drawn
close to a quark. All other legs form the *core*, which recoils against them and then decays in a fixed
cascade. That cascade must hold every peak in the masses of the legs.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sigmakin.generation.topology import Line, Topology
from sigmakin.generation.windows import Resonance
from sigmakin.process.currents import members

_LIGHT = 10.0  # GeV


class JetLayout(NamedTuple):
    """Sets of final legs are bit masks."""

    outgoing: int
    jets: tuple[int, ...]  # legs
    core: int  # without one, the hardest jet takes the recoil
    decays: tuple[tuple[int, int], ...]  # the two daughters of each; daughters come before their parents


def jet_layout(topologies: Sequence[Topology], chains: Sequence[Sequence[Resonance]]) -> JetLayout | None:
    outgoing, everything = len(topologies[0].final), topologies[0].everything

    def in_all(has_it: Callable[[Line], bool]) -> int:
        return sum(1 << leg for leg in range(outgoing) if all(has_it(each.final[leg]) for each in topologies))

    light = in_all(lambda line: line.mass < _LIGHT)
    in_chains = {resonance.legs for chain in chains for resonance in chain}
    decay_products = functools.reduce(operator.or_, in_chains, 0)
    jets = in_all(lambda line: line.particle.color != 1) & light & ~decay_products
    peaks = {legs for topology in topologies for legs in _peaks(topology, light & ~jets)} - in_chains
    clusters = in_chains | peaks
    photons = in_all(lambda line: line.is_massless_boson and line.particle.color == 1)
    jets |= photons & ~functools.reduce(operator.or_, clusters, 0)
    overlap = any(one & other not in (0, one, other) for one, other in itertools.combinations(clusters, 2))
    if overlap or any(cluster & jets for cluster in clusters):
        return None
    if jets.bit_count() < _jets_needed(everything & ~jets & ~decay_products, in_chains, peaks):
        return None
    if jets == everything and outgoing > 2:
        return JetLayout(outgoing, tuple(members(jets)), 0, ())
    core = everything ^ jets or 1 << outgoing - 1  # of two jets alone, the second takes the recoil

    def decays(legs: int) -> list[tuple[int, int]]:
        if legs.bit_count() == 1:
            return []
        inner = (cluster for cluster in clusters if cluster != legs and cluster & legs == cluster)
        second = max(
            inner, key=lambda cluster: (cluster.bit_count(), cluster), default=1 << legs.bit_length() - 1
        )
        return [*decays(legs ^ second), *decays(second), (legs ^ second, second)]

    return JetLayout(outgoing, tuple(members(everything ^ core)), core, tuple(decays(core)))


def _jets_needed(stable: int, in_chains: set[int], peaks: set[int]) -> int:
    """A core of three particles or more has rival cascades, so the diagrams do better unless jets are many.

    That holds all the more if one peak lies within another, as in Z → 4 leptons.
    """
    outermost = [legs for legs in in_chains if not any(legs & other == legs != other for other in in_chains)]
    if any(inner & outer == inner for inner, outer in itertools.permutations(peaks, 2)):
        return 3
    return 2 if stable.bit_count() + len(outermost) > 2 else 0


def _peaks(topology: Topology, light: int) -> Iterator[int]:
    """The sets of legs that a resonance decays into, and the pairs of `light` legs from a light particle."""
    for legs, exchanged, pdg in topology.propagators:
        line = topology.lines[pdg]
        is_light_pair = legs.bit_count() == 2 and legs & light == legs and line.mass < _LIGHT
        if not exchanged and (is_light_pair or topology.can_resonate(line, legs)):
            yield legs
