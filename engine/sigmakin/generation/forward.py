"""Beam particles that scatter through a tiny angle, by emitting an almost real photon or gluon.

A beam of mass m that gives up the share x of its energy has |t| ≥ m² x² (Budnev et al., Phys. Rep. 15, 181).
Such a peak is finite, but in two-photon processes it lies twenty orders of magnitude below s.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sigmakin.generation.topology import Line, Propagator, Topology, members


class ForwardPeak(NamedTuple):
    beam: int
    leg: int  # the beam particle after it has scattered
    exchange: Propagator
    rest: int  # all other final legs, which the boson makes with the other beam
    threshold: float  # the mass of the rest from which the diagrams matter
    energy_share: float  # x at that threshold; 0 for elastic scattering
    least_transfer: float  # √|t| at that threshold
    charged_width: float  # the largest width of a propagator of the rest to which the boson could couple


def forward_peaks(topology: Topology) -> Iterator[ForwardPeak]:
    """Those of massive beams that the cuts leave in."""
    collision = topology.collision
    for exchange in topology.propagators:
        if not exchange.exchanged or topology.lines[exchange.pdg].mass:
            continue
        for beam, side in enumerate(topology.sides(exchange)):
            leg, mass = members(side)[0], collision.masses[beam]
            if side == 1 << leg and 0 < mass == topology.final[leg].mass and topology.can_follow_beam(leg):
                yield _peak(topology, exchange, beam, leg)


def _peak(topology: Topology, exchange: Propagator, beam: int, leg: int) -> ForwardPeak:
    collision, rest = topology.collision, topology.everything ^ 1 << leg
    trees = [tree for tree in topology.trees if exchange in tree]
    # Far below the mass of its heaviest propagator, a diagram is a contact interaction and dies out.
    heavy = min(max(topology.lines[propagator.pdg].mass for propagator in tree) for tree in trees)
    lightest = topology.lightest_along_beam(rest)
    threshold = lightest if rest.bit_count() == 1 else max(lightest, min(heavy, topology.heaviest(rest) / 2))
    share = abs(threshold**2 - collision.masses[1 - beam] ** 2) / collision.energy**2
    charged = (p for p in frozenset().union(*trees) if _may_be_charged(topology.lines[p.pdg]))
    width = max(map(topology.width, charged), default=0.0)
    return ForwardPeak(beam, leg, exchange, rest, threshold, share, share * collision.masses[beam], width)


def _may_be_charged(line: Line) -> bool:
    return line.particle.pdg != line.particle.anti or line.particle.color != 1
